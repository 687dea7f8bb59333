"""Manhattan distance on one dimension, by running sums, equals the formula."""

import numpy as np
import pytest
from scipy import sparse

import cellsieve as cs
from cellsieve.kernels import Distance
from tests.filtering import formulas as f
from tests.filtering.cases import assert_close
from tests.filtering.stores import write_store
from tests.filtering.test_operators import assert_products, operator_of

SIDES = {"source": "chosen", "target": "healthy"}


@pytest.fixture(autouse=True)
def _on_few_cells(monkeypatch):
    monkeypatch.setattr("cellsieve.filtering.operators.line._MIN_TARGETS", 0)
    monkeypatch.setattr("cellsieve.filtering.operators.line._BIN_SIZE", 7)


@pytest.fixture
def adata(adata):
    """Ties that span bins, and cells far beyond both ends."""
    adata.obs["at"] = np.r_[1e7, -50, np.zeros(20), adata.obs["time"][22:]]
    adata.X = sparse.csr_matrix(adata.X)
    return adata


@pytest.mark.parametrize("length_scale", [1e-4, 0.05, 30])
@pytest.mark.parametrize("sides", [{}, SIDES])
def test_the_formula(adata, length_scale, sides):
    ignore_self = length_scale < 0.01
    kernel = Distance("at", metric="manhattan", length_scale=length_scale, ignore_self=ignore_self)
    cs.sift(adata, kernel, **sides)
    assert adata.uns["sift"]["form"] == "line"
    source, target = (adata.obs[name] if sides else None for name in SIDES.values())
    options = {"target": target, "ignore_self": ignore_self}
    weights = f.distance(adata.obs["at"], length_scale, "manhattan", **options)
    assert_close(adata.layers["sift"], f.residuals(f.log_normalized(adata), weights, source))
    assert_products(*operator_of(adata, kernel, exact=True, **sides), weights, 1e-4)


def test_a_lazy_result_in_a_store(adata, tmp_path):
    store = write_store(adata, tmp_path)
    cs.sift(store, Distance("at", metric="manhattan", length_scale=0.1), lazy=True)
    right = f.residuals(f.log_normalized(adata), f.distance(adata.obs["at"], 0.1, "manhattan"))
    assert_close(cs.residuals(store).to_numpy(), right)
