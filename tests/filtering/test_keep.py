"""`keep=`: `X − K·X + the level's mean`, with `K` inside each level."""

import anndata as ad
import numpy as np
import pytest

import cellsieve as cs
from cellsieve.filtering import kernel_sample
from cellsieve.kernels import Distance, Knn, Mapping
from tests.filtering import formulas as f
from tests.filtering.cases import CASES, assert_close
from tests.filtering.stores import write_store

NAMES = [
    *("labels", "labels to targets", "mixed states", "knn", "knn to targets", "knn by batch"),
    *("distance", "manhattan", "distance to targets", "within", "sparse matrix", "dense matrix"),
]


def within_levels(adata, name):
    """Apply the kernel's formula to each level by itself."""
    values, options = f.log_normalized(adata), CASES[name].options
    result = np.empty_like(values)
    for rows in adata.obs.groupby("batch", observed=True).indices.values():
        level = adata[rows].copy()
        source = level.obs[options["source"]] if "source" in options else None
        target = level.obs[options["target"]].to_numpy() if "target" in options else slice(None)
        result[rows] = f.residuals(values[rows], CASES[name].weights(level), source)
        result[rows] += values[rows][target].mean(axis=0)
    return result


@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("name", NAMES)
def test_the_formula(adata, name, lazy, device):
    executor = cs.Threads(2, block_bytes=37 * 4 * f.N_GENES)
    options = {"keep": "batch", "lazy": lazy, "executor": executor, **CASES[name].options}
    cs.sift(adata, CASES[name].kernel, device=device, precision="full", **options)
    assert_close(cs.residuals(adata).to_numpy(), within_levels(adata, name))


def test_a_store_on_a_cluster(adata, cluster, tmp_path):
    store, case = write_store(adata, tmp_path), CASES["distance to targets"]
    cs.sift(store, case.kernel, keep="batch", executor=cluster, **case.options)
    assert_close(ad.read_zarr(store).layers["sift"], within_levels(adata, "distance to targets"))


@pytest.mark.parametrize(
    "kernel", [Mapping("phase"), Knn("X_cov"), Distance("X_cov", ignore_self=True)]
)
def test_a_level_of_one_cell_is_left_as_it_is(adata, kernel):
    adata.obs["type"] = np.where(np.arange(adata.n_obs) == 4, "rare", "common")
    cs.sift(adata, kernel, keep="type")
    assert_close(adata.layers["sift"][4], f.log_normalized(adata)[4])


def test_the_kernel_is_drawn_within_levels(adata):
    cs.sift(adata, Distance("X_cov"), keep="batch")
    weights = f.distance(adata.obsm["X_cov"], adata.uns["sift"]["length_scale"])
    weights *= f.mapping(f.one_hot(adata.obs["batch"])) > 0
    right = weights / weights.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(kernel_sample(adata, "sift").matrix, right, atol=1e-5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"keep": "btach"}, "Did you mean 'batch'"),
        ({"keep": "phase"}, "is the signal to remove"),
        ({"keep": "time"}, "needs groups of cells"),
        ({"keep": ["batch", "phase"]}, "one obs column"),
        ({"keep": "gaps"}, r"obs\['gaps'\] is missing"),
        ({"keep": "healthy", "target": "healthy"}, "No target cell shares"),
    ],
)
def test_bad_input_is_explained(adata, options, message):
    adata.obs["gaps"] = adata.obs["batch"].where(adata.obs["chosen"])
    with pytest.raises(cs.InputError, match=message):
        cs.sift(adata, Mapping("phase"), **options)
