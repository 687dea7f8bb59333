"""The grid form of Distance stays within 2e-3 of the formula on every cell."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import cellsieve as cs
from cellsieve.filtering.operators.gather_kernels import add_to_rows
from cellsieve.kernels import Distance
from tests.filtering import formulas as f
from tests.filtering.cases import assert_close
from tests.filtering.stores import write_store

N_CELLS = 2500


def circle(rng):
    angle = rng.uniform(0, 2 * np.pi, N_CELLS)
    return np.column_stack([np.cos(angle), np.sin(angle)]), 0.3


def heap(rng):
    """Nearly all cells at one place, which outweighs the near neighbours of the few others."""
    return np.where(np.arange(N_CELLS) < 40, rng.uniform(0, 9, N_CELLS), 0)[:, None], 1


SHAPES = {
    "pseudotime": lambda rng: (rng.random((N_CELLS, 1)), 0.01),
    "heavy tails": lambda rng: (rng.standard_t(3, (N_CELLS, 1)), 0.4),
    "heap": heap,
    "circle": circle,
    "cloud": lambda rng: (rng.normal(size=(N_CELLS, 3)), 2.5),
}


def make(shape):
    """Cells whose genes are noise, a step along the signal, and a rare high value."""
    rng = np.random.default_rng(0)
    points, length_scale = SHAPES[shape](rng)
    points[:2] = [[1e9], [points.max() + 6 * length_scale]]
    values = rng.exponential(1, (N_CELLS, 60))
    values[:, 0] = 8 * (points[:, 0] > np.median(points[:, 0]))
    values[:, 1] = 8 * (rng.random(N_CELLS) < 0.02)
    return ad.AnnData(values, obsm={"at": points}), length_scale


@pytest.fixture(autouse=True)
def grid_even_where_tiles_are_quicker(monkeypatch):
    monkeypatch.setattr("cellsieve.filtering.operators.grid._MIN_GAIN", 0)


@pytest.mark.parametrize("ignore_self", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_cell_is_within_the_promise(shape, ignore_self):
    adata, scale = make(shape)
    cs.sift(adata, Distance("at", length_scale=scale, ignore_self=ignore_self))
    record = adata.uns["sift"]
    assert record["form"] == "grid"
    assert record["checked_error"] < 1e-3
    assert record["n_exact_rows"] < N_CELLS / 10
    weights = f.distance(adata.obsm["at"], scale, ignore_self=ignore_self)
    assert_close(adata.layers["sift"], f.residuals(adata.X, weights), 2e-3)


def test_sparse_counts_in_memory():
    adata, scale = make("cloud")
    adata.X = sparse.csr_matrix(adata.X.astype(np.int64))
    cs.sift(adata, Distance("at", length_scale=scale))
    assert adata.uns["sift"]["form"] == "grid"
    weights = f.distance(adata.obsm["at"], scale)
    assert_close(adata.layers["sift"], f.residuals(f.log_normalized(adata), weights), 2e-3)


@pytest.mark.slow
def test_sources_beyond_the_targets_on_a_cluster(cluster, tmp_path):
    adata, scale = make("pseudotime")
    values, adata.X = adata.X, sparse.csr_matrix(adata.X)
    source, target = np.arange(N_CELLS) % 3 > 0, adata.obsm["at"][:, 0] < 0.9
    store = write_store(adata, tmp_path)
    kernel = Distance("at", length_scale=scale)
    cs.sift(store, kernel, source=source, target=target, executor=cluster)
    result = ad.read_zarr(store)
    assert result.uns["sift"]["form"] == "grid"
    weights = f.distance(adata.obsm["at"], scale, target=target)
    assert_close(result.layers["sift"], f.residuals(values, weights, source), 2e-3)


@pytest.mark.parametrize(("unit", "tolerance"), [(1e-4, 2e-7), (1e4, 1)])
def test_values_in_other_units_keep_the_grid(unit, tolerance):
    adata, scale = make("circle")
    adata.X *= unit
    cs.sift(adata, Distance("at", length_scale=scale), normalize=False)
    assert adata.uns["sift"]["form"] == "grid"
    weights = f.distance(adata.obsm["at"], scale)
    assert_close(adata.layers["sift"], f.residuals(adata.X, weights), tolerance)


def test_a_table_in_several_panels():
    adata, scale = make("circle")
    tasks = {}
    with cs.Monitor(lambda progress: tasks.update({progress.label: progress.total})):
        cs.sift(adata, Distance("at", length_scale=scale), executor=cs.Threads(2, block_bytes=4000))
    assert tasks["Spreading onto the grid"] > 2  # Each worker has a task for each panel.
    assert adata.uns["sift"]["form"] == "grid"
    weights = f.distance(adata.obsm["at"], scale)
    assert_close(adata.layers["sift"], f.residuals(adata.X, weights), 2e-3)


def test_a_grid_that_fails_its_check_is_not_used(monkeypatch, messages):
    monkeypatch.setattr("cellsieve.filtering.operators.grid._LATTICES", {1: [(1.5, 5.0)]})
    monkeypatch.setattr("cellsieve.filtering.operators.survey._MAX_RIPPLE", 1)
    adata, scale = make("pseudotime")
    cs.sift(adata, Distance("at", length_scale=scale))
    assert adata.uns["sift"]["form"] == "tiles"
    assert "not accurate enough" in messages[-1]
    assert_close(adata.layers["sift"], f.residuals(adata.X, f.distance(adata.obsm["at"], scale)))


@pytest.mark.parametrize(("metric", "precision"), [("euclidean", "full"), ("manhattan", "auto")])
def test_what_the_grid_is_not_for(metric, precision):
    adata, scale = make("circle")
    cs.sift(adata, Distance("at", metric=metric, length_scale=scale), precision=precision)
    assert adata.uns["sift"]["form"] == "tiles"


@pytest.mark.parametrize("width", [3, 16, 45])
@pytest.mark.parametrize("n_rows", [1, 6, 20])
def test_collecting_skips_only_weights_that_are_not_needed(n_rows, width):
    rng = np.random.default_rng(0)
    is_needed = abs(np.arange(32) - np.linspace(0, 31, n_rows)[:, None]) < 4
    weights = rng.random((n_rows, 32), np.float32) * is_needed
    table, result = (rng.random((n, width), np.float32) for n in (32, 25))
    rows, expected = rng.permutation(25)[:n_rows], result.astype(np.float64)
    expected[rows] += weights.astype(np.float64) @ table
    add_to_rows(result, rows, weights, table, is_needed)
    np.testing.assert_allclose(result, expected, rtol=1e-6)
