"""Values as other programs leave them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellsieve as cs
from cellsieve.cli.options import parse_cells
from cellsieve.kernels import Mapping
from cellsieve.matrix import Context
from cellsieve.store import MatrixRef, open_cells
from tests.store.samples import make_adata, read_store, write_store

R_NA = -(2**31)


@pytest.mark.parametrize("in_store", [False, True])
def test_rs_missing_values_are_missing(tmp_path, in_store):
    columns = {
        "text": ["a", "NA", "Na"],
        "levels": pd.Categorical(["a", "NA", "b"]),
        "numbered": pd.Categorical([1, R_NA, 2]),
        "whole": np.int32([1, R_NA, 2]),
        "nullable": pd.array([1, R_NA, 2], "Int32"),
        "real": np.float32([1, R_NA, 2]),
    }
    adata = ad.AnnData(obs=pd.DataFrame(columns | {"small": np.int8([0, 1, 2])}, list("xyz")))
    cells = open_cells(write_store(adata, tmp_path / "a.zarr") if in_store else adata)
    for name in columns:
        assert cells.obs(name).isna().tolist() == [False, True, False]
        assert cells.stored_obs(name).notna().all()
    assert list(cells.obs("levels").cat.categories) == ["a", "b"]
    assert cells.obs("small").dtype == np.int8
    for text in ("whole=2", "whole=2.0", "levels = b", "numbered=2,2"):
        assert parse_cells(cells, text).tolist() == [False, False, True]
    with pytest.raises(cs.InputError, match="no levels value 'NA'"):
        parse_cells(cells, "levels=NA")


def shallow_counts(depth):
    rng = np.random.default_rng(0)
    profile = rng.lognormal(0, 1, 600)
    return rng.poisson(depth * rng.lognormal(0, 0.3, (400, 1)) * profile / profile.sum())


def corrected(counts, lowest):
    return counts * np.random.default_rng(1).uniform(lowest, 1, counts.shape)


def scaled(counts, total):
    return counts / counts.sum(axis=1, keepdims=True) * total


def open_values(values, normalize="auto"):
    cells = open_cells(ad.AnnData(values.astype(np.float32)))
    return MatrixRef(normalize=normalize).open(cells, Context())


@pytest.mark.parametrize("depth", [40, 150])
@pytest.mark.parametrize(
    "make", [lambda x: corrected(x, 0.9), lambda x: corrected(x, 0.7), lambda x: scaled(x, 100)]
)
def test_small_fractions_that_are_not_logs_need_a_decision(make, depth):
    values = make(shallow_counts(depth))
    assert values.max() < 25
    with pytest.raises(cs.InputError, match="normalize=True"):
        open_values(values)
    assert open_values(values, True).normalize


@pytest.mark.parametrize("depth", [40, 500, 20_000])
@pytest.mark.parametrize("base", [2, np.e, 10])
def test_logs_of_any_usual_kind_are_used_as_stored(depth, base):
    whole = shallow_counts(depth)
    for counts in (whole, corrected(whole, 0.9)):
        for linear in (counts, *(scaled(counts, total) for total in (depth, 1e4, 1e6))):
            assert not open_values(np.log1p(linear) / np.log(base)).normalize


def test_a_backed_view_is_read_but_cannot_take_a_result(tmp_path):
    make_adata().write_h5ad(tmp_path / "a.h5ad")
    view, whole = ad.read_h5ad(tmp_path / "a.h5ad", backed="r")[10:90], make_adata()[10:90].copy()
    with pytest.raises(cs.InputError, match="to_memory"):
        cs.sift(view, Mapping("phase"))
    cs.sift(view, Mapping("phase"), out=tmp_path / "out.zarr")
    cs.sift(whole, Mapping("phase"))
    np.testing.assert_allclose(read_store(tmp_path / "out.zarr").X, whole.layers["sift"], atol=1e-5)


@pytest.mark.filterwarnings("ignore")  # anndata's remarks on its experimental reader.
def test_lazy_data_is_refused_with_the_way_out(tmp_path):
    pytest.importorskip("xarray")
    lazy = ad.experimental.read_lazy(write_store(make_adata(), tmp_path / "a.zarr"))
    with pytest.raises(cs.InputError, match="path of its zarr store"):
        cs.sift(lazy, Mapping("phase"))


def test_arrow_columns_read_as_plain_ones(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    adata, plain = make_adata(), make_adata()
    phases = arrow.array(list(plain.obs["phase"]))
    columns = {
        "text": phases,
        "coded": phases.dictionary_encode(),
        "numbers": arrow.array(plain.obs["phase"].cat.codes),
        "chosen": arrow.array([True] * 120),
        "gaps": arrow.array([None, *range(119)]),
    }
    for name, values in columns.items():
        adata.obs[name] = pd.arrays.ArrowExtensionArray(values)
    adata.obs["levels"] = adata.obs["text"].astype("category")
    cs.sift(plain, Mapping("phase"))
    for name in ("text", "coded", "numbers", "levels"):
        cs.sift(adata, Mapping(name), source="chosen", out=tmp_path / name)
        np.testing.assert_allclose(read_store(tmp_path / name).X, plain.layers["sift"], atol=1e-5)
