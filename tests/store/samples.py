"""A small store, and a small method that writes every kind of field through the real commit."""

import warnings
from functools import partial

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

from cellsieve.compute import Threads
from cellsieve.matrix import Context, dense
from cellsieve.store import MatrixRef, open_cells, start_run


def make_adata(n_cells=120, n_genes=30):
    rng = np.random.default_rng(0)
    counts = rng.poisson(0.8, (n_cells, n_genes)).astype(np.float32)
    obs = pd.DataFrame(
        {"phase": pd.Categorical(rng.choice(["G1", "S", "G2M"], n_cells)), "mine": counts[:, 0]},
        index=[f"cell{i}" for i in range(n_cells)],
    )
    var = pd.DataFrame(index=[f"gene{i}" for i in range(n_genes)])
    adata = ad.AnnData(sparse.csr_matrix(counts), obs=obs, var=var, uns={"note": "mine"})
    adata.layers["counts"] = counts
    adata.obsm["X_pca"] = rng.normal(size=(n_cells, 3))
    return adata


def write_store(adata, path, zarr_format=3):
    with ad.settings.override(zarr_write_format=zarr_format, auto_shard_zarr_v3=False):
        adata.write_zarr(str(path))
    return str(path)


def read_store(path):
    """Read as a user would. zarr remarks on the plain folder of an unfinished run."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        return ad.read_zarr(str(path))


def contents(data):
    return data if isinstance(data, ad.AnnData) else ad.read_zarr(data)


def assert_users_data_kept(found, original):
    np.testing.assert_array_equal(dense(found.X), dense(original.X))
    np.testing.assert_array_equal(found.layers["counts"], original.layers["counts"])
    np.testing.assert_array_equal(found.obsm["X_pca"], original.obsm["X_pca"])
    assert list(found.obs_names) == list(original.obs_names)
    for column in original.obs:
        assert list(found.obs[column]) == list(original.obs[column])
    assert found.uns["note"] == "mine"


def _shifted(values, by, block):
    return dense(values.read(block)) + by


def shift(data, by, *, key="shift", out=None, executor=None, column=True, genes=None):
    """Write `X + by` as a layer, and `by` as a categorical column."""
    cells, executor = open_cells(data), executor or Threads(1)
    matrix = "X" if out else f"layers/{key}"
    fields = {f"obs/{key}_label": pd.Categorical([str(by)] * cells.n_obs)} if column else {}
    with start_run(
        cells,
        method="shift",
        key=key,
        params={"by": by},
        fields=[matrix, *fields],
        context=Context(executor),
        out=out,
        out_genes=genes,
    ) as run:
        values = MatrixRef(normalize=False).open(cells, run.context)
        values = values.select(columns=genes)
        sink = run.stage("result", values.shape, 40)
        sink.fill(partial(_shifted, values, by), label="Shifting")
        run.commit({matrix: sink, **fields}, {})


def shifts_seen(found, original):
    """Return the shift that each visible part of the result shows, having checked it is whole."""
    seen = {}
    if "shift" in found.layers:
        (seen["layer"],) = np.unique(found.layers["shift"] - dense(original.X))
    if "shift_label" in found.obs:
        (seen["column"],) = found.obs["shift_label"].astype(int).unique()
    if "shift" in found.uns:
        seen["record"] = found.uns["shift"]["params"]["by"]
    return seen
