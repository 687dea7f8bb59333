"""Each form of `K`, and its transpose, times a narrow matrix."""

import numpy as np
import pytest

from cellsieve.filtering.binding import FilterProblem
from cellsieve.filtering.settings import checked_weights
from cellsieve.kernels import Distance, Inputs
from cellsieve.matrix import Context
from cellsieve.store import cell_mask, open_cells
from tests.filtering import formulas as f
from tests.filtering.cases import CASES, FORMS, assert_close, weights
from tests.filtering.test_grid import make


def operator_of(adata, kernel, *, exact, source=None, target=None):
    cells = open_cells(adata)
    masks = {"source": cell_mask(cells, source, ""), "target": cell_mask(cells, target, "")}
    inputs = Inputs(cells, **masks, layer=None, normalize="auto", exact=exact, context=Context())
    problem = FilterProblem(inputs, None, None, adata.n_vars, lambda _: None)
    return problem.bind(checked_weights(kernel, inputs)).operator, inputs


def assert_products(operator, inputs, whole, tolerance):
    part = whole[inputs.source][:, inputs.target]
    part = part / part.sum(axis=1, keepdims=True)
    rng = np.random.default_rng(0)
    for product, matrix in ((operator.times, part), (operator.transposed_times, part.T)):
        narrow = rng.normal(size=(matrix.shape[1], 3)).astype(np.float32)
        assert_close(product(narrow, Context()), matrix @ narrow, tolerance)


@pytest.mark.parametrize("name", [*FORMS, "manhattan"])
def test_exact_forms(adata, name):
    found = operator_of(adata, CASES[name].kernel, exact=True, **CASES[name].options)
    assert_products(*found, weights(name), 1e-4)


def test_the_grid(monkeypatch):
    monkeypatch.setattr("cellsieve.filtering.operators.grid._MIN_GAIN", 0)
    adata, scale = make("heavy tails")
    source, target = np.arange(adata.n_obs) % 3 > 0, np.arange(adata.n_obs) % 7 > 0
    kernel = Distance("at", length_scale=scale)
    operator, inputs = operator_of(adata, kernel, exact=False, source=source, target=target)
    assert operator.form == "grid"
    assert_products(operator, inputs, f.distance(adata.obsm["at"], scale, target=target), 2e-3)
