"""The GPU tile loop against float64: on a card where there is one, or on the stand-in."""

import ctypes
from importlib.metadata import PackageNotFoundError, files

import anndata as ad
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.spatial.distance import cdist
from scipy.special import softmax

import cellsieve as cs
from cellsieve.gpu.cuda import kernel_source
from cellsieve.gpu.planning import Shape, plan_tiles
from tests.gpu.stand_in import HAS_CARD

N_CELLS, N_GENES = 150, 21


def make_cells(form=np.asarray):
    """Log-normalised values over their whole range, and two cells far from all others."""
    rng = np.random.default_rng(0)
    values = rng.uniform(0, np.log1p(1e4), (N_CELLS, N_GENES)) * (
        rng.random((N_CELLS, N_GENES)) < 0.4
    )
    values[:, 3] = 0
    points = rng.normal(size=(N_CELLS, 5)) + 1000
    points[[7, 140]] += [[3000], [-500]]
    return ad.AnnData(form(values.astype(np.float32)), obsm={"place": points})


def largest_error(adata, length_scale, metric="euclidean", ignore_self=True, **options):
    kernel = cs.kernels.Distance(
        "place", metric=metric, length_scale=length_scale, ignore_self=ignore_self
    )
    executor = cs.Threads(2, block_bytes=1400)
    cs.sift(adata, kernel, normalize=False, device="gpu", executor=executor, **options)

    points = adata.obsm["place"] / length_scale
    if metric == "euclidean":
        logs = -cdist(points, points, "sqeuclidean") / 2
    else:
        logs = -cdist(points, points, "cityblock")
    if ignore_self:
        np.fill_diagonal(logs, -np.inf)
    values = sparse.csr_array(adata.X).toarray().astype(np.float64)
    assert adata.uns["sift"]["device"] == "gpu"
    return np.abs(adata.layers["sift"] - (values - softmax(logs, axis=1) @ values)).max()


@pytest.mark.parametrize("metric", ["euclidean", "manhattan"])
@pytest.mark.parametrize(("length_scale", "ignore_self"), [(1, False), (0.3, True), (1e-3, True)])
@pytest.mark.parametrize(("precision", "tolerance"), [("auto", 2e-3), ("full", 1e-4)])
def test_the_formula(gpu, metric, length_scale, ignore_self, precision, tolerance):
    adata = make_cells()
    assert largest_error(adata, length_scale, metric, ignore_self, precision=precision) < tolerance
    assert adata.uns["sift"]["half_precision"] == (precision == "auto")


def test_raw_values_beyond_half_precision_are_done_in_single(gpu):
    adata = make_cells()
    adata.X *= 1e5
    assert largest_error(adata, 1) < 1e-4 * 1e5
    assert not adata.uns["sift"]["half_precision"]


def test_a_large_offset_costs_half_precision_nothing(gpu):
    adata = make_cells()
    adata.X += 300
    assert largest_error(adata, 1) < 2e-3
    assert adata.uns["sift"]["half_precision"]


def test_many_small_weights_are_not_lost(gpu):
    """Each weight is below half precision's smallest number; together they are 1e-3 of the row."""
    n_far = 50_000
    values = np.r_[0, np.full(n_far, 9)].astype(np.float32)[:, None]
    points = np.zeros((n_far + 1, 4))
    points[1:, 0] = np.sqrt(-2 * np.log(2e-8))
    adata = ad.AnnData(values, obsm={"place": points})
    kernel = cs.kernels.Distance("place", length_scale=1)
    cs.sift(adata, kernel, source=np.arange(n_far + 1) < 2, normalize=False, device="gpu")
    assert adata.layers["sift"][0, 0] == pytest.approx(-9 * 1e-3 / (1 + 1e-3), rel=0.02)


def test_targets_travel_sparse_and_once_when_they_fit(stand_in):
    assert largest_error(make_cells(sparse.csr_matrix), 1) < 2e-3
    assert sum(stand_in.sparse_uploads) == N_CELLS
    assert len(stand_in.launches) > 9


def test_targets_stream_when_they_do_not_fit(stand_in):
    stand_in.capacity = 26_000
    assert largest_error(make_cells(sparse.csr_matrix), 1) < 2e-3
    assert sum(stand_in.sparse_uploads) > 2 * N_CELLS


def test_running_out_of_memory_means_smaller_tiles(stand_in):
    stand_in.largest_tile = 300
    assert largest_error(make_cells(), 1) < 2e-3
    assert len(stand_in.used_bytes) > 1
    assert max(stand_in.used_bytes) == 0  # The failed strip's arrays are not counted as taken.


def test_only_far_cells_get_distances_in_double_precision(stand_in):
    assert largest_error(make_cells(), 1, precision="full") < 1e-4
    pairs = {
        real: sum(rows * columns for own, rows, columns in stand_in.launches if own == real)
        for real in "fd"
    }
    assert pairs == {"f": (N_CELLS - 2) * N_CELLS, "d": 2 * N_CELLS}


def test_a_block_has_as_many_rows_as_a_tile_takes(stand_in):
    largest_error(make_cells(), 1)
    assert max(rows for _, rows, _ in stand_in.launches) >= N_CELLS // 2 - 1


def test_a_full_card_is_an_error_that_names_the_cpu(stand_in):
    stand_in.largest_tile = 0
    with pytest.raises(cs.ResourceError, match='device="cpu"'):
        largest_error(make_cells(), 1)


@given(
    st.integers(10**8, 10**11), st.integers(8, 40_000), st.integers(1, 100), st.integers(1, 9000)
)
def test_a_plan_fits_the_card(free, n_genes, n_dimensions, max_columns):
    shape = Shape(n_genes, n_dimensions, 2, max_columns)
    plan = plan_tiles(free, shape)
    kept = plan.n_resident * plan.columns * (2 * n_genes + 12 * n_dimensions)
    assert kept + plan.rows * (2 * plan.columns + 4 * n_genes) < free
    assert plan.columns % 8 == 0


def test_the_papers_benchmark_stays_on_a_24_gb_card():
    plan = plan_tiles(24 * 10**9, Shape(4000, 10, 2, 4096))
    assert plan.n_resident * plan.columns > 486_134


@pytest.mark.parametrize("architecture", ["sm_75", "sm_90"])
@pytest.mark.parametrize("real", ["float", "double"])
def test_the_cuda_source_compiles(architecture, real):
    try:
        (path,) = (f for f in files("nvidia-cuda-nvrtc-cu12") if f.name == "libnvrtc.so.12")
    except PackageNotFoundError:
        pytest.skip("NVRTC is not installed")
    nvrtc, program = ctypes.CDLL(str(path.locate())), ctypes.c_void_p()
    nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), kernel_source(real).encode(), b"k", 0, None, None
    )
    options = (ctypes.c_char_p * 1)(f"--gpu-architecture={architecture}".encode())
    status = nvrtc.nvrtcCompileProgram(program, 1, options)
    log = ctypes.create_string_buffer(100_000)
    nvrtc.nvrtcGetProgramLog(program, log)
    assert (status, log.value) == (0, b"")


@pytest.mark.skipif(HAS_CARD, reason="needs a machine without a GPU")
def test_asking_for_a_missing_gpu_is_an_error_and_auto_is_the_cpu():
    adata, kernel = make_cells(), cs.kernels.Distance("place")
    with pytest.raises(cs.ResourceError, match=r"no working GPU was found \(\w+Error: "):
        cs.sift(adata, kernel, device="gpu")
    cs.sift(adata, kernel)
    assert adata.uns["sift"]["device"] == "cpu"
