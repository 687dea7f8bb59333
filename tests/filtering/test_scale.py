"""What keeps SiFT linear and bounded on a large store, shown on small ones."""

import re
from collections import Counter
from dataclasses import dataclass

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import cellsieve as cs
from cellsieve.compute import Location
from cellsieve.kernels import Distance, Knn, Mapping, Precomputed
from cellsieve.matrix.sources import CsrSource, MemorySource
from cellsieve.store.zarr_cells import StoredArray
from tests.filtering import formulas as f
from tests.filtering.cases import assert_close, expected
from tests.filtering.stores import write_store

SMALL_BLOCKS = cs.Threads(1, block_bytes=20 * 4 * f.N_GENES)


SAMPLED = 8


@pytest.fixture(autouse=True)
def _a_fingerprint_in_proportion(monkeypatch):
    monkeypatch.setattr("cellsieve.results.fingerprint._N_CELLS", SAMPLED)


@pytest.fixture
def reads(monkeypatch):
    """The length of each stretch of rows that is read from a sparse matrix in a store."""
    lengths, read = [], CsrSource.read

    def counted(source, block):
        if isinstance(source.data, StoredArray):
            lengths.append(len(block))
        return read(source, block)

    monkeypatch.setattr(CsrSource, "read", counted)
    return lengths


def test_knn_reads_the_store_three_times_however_many_blocks(adata, reads, tmp_path):
    adata.X = sparse.csr_matrix(adata.X)
    store = write_store(adata, tmp_path)
    cs.sift(store, Knn("X_wide"), executor=SMALL_BLOCKS)
    assert len(reads) > 20
    assert sum(reads) == 3 * adata.n_obs + SAMPLED  # To check, to copy, to subtract.


@pytest.mark.parametrize("normalize", ["auto", True, False])
@pytest.mark.slow
def test_mapping_reads_the_store_twice(adata, reads, normalize, tmp_path):
    values = f.log_normalized(adata) if normalize else f.array(adata.X)
    adata.X = sparse.csr_matrix(adata.X)
    store = write_store(adata, tmp_path)
    options = {"normalize": normalize, "mask_var": f.MARKERS, "executor": SMALL_BLOCKS}
    cs.sift(store, Mapping("phase"), out=tmp_path / "out.zarr", **options)
    assert sum(reads) == 2 * adata.n_obs + SAMPLED  # To check and sum, to subtract.
    weights = f.mapping(f.one_hot(adata.obs["phase"]))
    assert_close(ad.read_zarr(tmp_path / "out.zarr").X, f.residuals(values[:, :8], weights))


@pytest.mark.parametrize("odd_one", [0.5, -1])
@pytest.mark.parametrize("layout", [np.array, sparse.csr_matrix])
def test_mapping_where_only_the_last_block_shows_that_these_are_no_counts(adata, odd_one, layout):
    values = np.minimum(f.array(adata.X), 9)
    values[-1, -1] = odd_one
    adata.X = layout(values)
    cs.sift(adata, Mapping("phase"), executor=SMALL_BLOCKS)
    weights = f.mapping(f.one_hot(adata.obs["phase"]))
    assert_close(adata.layers["sift"], f.residuals(values, weights))


@pytest.mark.parametrize("side", ["source", "target", "both"])
def test_mapping_on_some_cells_in_many_blocks(adata, side):
    chosen = adata.obs["chosen"].to_numpy()
    source, target = (chosen if side in (name, "both") else None for name in ("source", "target"))
    cs.sift(adata, Mapping("phase"), source=source, target=target, executor=SMALL_BLOCKS)
    weights = f.mapping(f.one_hot(adata.obs["phase"]), target)
    assert_close(adata.layers["sift"], f.residuals(f.log_normalized(adata), weights, source))


@pytest.mark.slow
def test_knn_fetches_its_scratch_from_an_object_store_once(adata, bucket, monkeypatch):
    fetched, read = Counter(), Location.read

    def counted(location, *span):
        fetched[location.url] += "/scratch/" in location.url and not span
        return read(location, *span)

    monkeypatch.setattr(Location, "read", counted)
    adata.X = sparse.csr_matrix(adata.X)
    small = ad.AnnData(adata.X, obsm={"X_wide": adata.obsm["X_wide"]})
    cs.sift(small, Knn("X_wide"), out=f"{bucket}/out.zarr", executor=SMALL_BLOCKS)
    assert len(+fetched) > 4
    assert max(fetched.values()) == 1
    assert_close(Location.of(f"{bucket}/out.zarr").open_group()["X"][:], expected("knn"))


@pytest.mark.parametrize("kernel", [Mapping("phase"), Distance("X_cov"), Precomputed("similarity")])
@pytest.mark.slow
def test_few_genes_of_many_do_not_make_large_reads(adata, reads, kernel, tmp_path):
    adata.X = sparse.csr_matrix(adata.X)
    store = write_store(adata, tmp_path)
    cs.sift(store, kernel, mask_var=["Gene0"], out=tmp_path / "out.zarr", executor=SMALL_BLOCKS)
    assert max(reads) * adata.X.nnz / adata.n_obs * 8 < 4 * SMALL_BLOCKS.block_bytes


@pytest.mark.parametrize("kernel", [Mapping("phase"), Distance("X_cov"), Precomputed("similarity")])
def test_few_genes_of_many_do_not_make_large_copies_in_memory(adata, kernel, monkeypatch):
    lengths, take = [], MemorySource.take

    def counted(source, rows):
        if source.is_sparse:
            lengths.append(len(rows))
        return take(source, rows)

    monkeypatch.setattr(MemorySource, "take", counted)
    adata.X = sparse.csr_matrix(adata.X)
    cs.sift(adata, kernel, mask_var=["Gene0"], executor=SMALL_BLOCKS)
    assert max(lengths) * adata.X.nnz / adata.n_obs * 8 < 4 * SMALL_BLOCKS.block_bytes


@pytest.mark.parametrize("in_store", [False, True])
def test_the_compiled_gather(adata, in_store, monkeypatch, tmp_path):
    monkeypatch.setattr("cellsieve.filtering.operators.gather._MIN_COMPILED_ENTRIES", 1)
    adata.X = sparse.csr_matrix(adata.X)
    data = write_store(adata, tmp_path) if in_store else adata
    cs.sift(data, Knn("X_wide"), executor=SMALL_BLOCKS)
    assert_close(cs.residuals(data).to_numpy(), expected("knn"))


def test_a_row_with_more_neighbours_than_a_block_holds(adata, tmp_path):
    weights = f.array(adata.obsp["graph"])
    weights[7] = 1
    adata.X = sparse.csr_matrix(adata.X)
    adata.X.data[: adata.X.indptr[1]] = 0  # A cell with no counts at all.
    adata.X.eliminate_zeros()
    values = f.array(adata.X)
    out = tmp_path / "out.zarr"
    kernel = Precomputed(sparse.csr_array(weights))
    cs.sift(adata, kernel, normalize=False, out=out, executor=SMALL_BLOCKS)
    assert_close(ad.read_zarr(out).X, f.residuals(values, weights))


def stop_after_three_blocks(store, kernel):
    def watch(progress):
        if progress.label == "Filtering" and progress.done == 3:
            monitor.cancel()

    with cs.Monitor(watch) as monitor, pytest.raises(cs.Cancelled):
        cs.sift(store, kernel, executor=SMALL_BLOCKS)


@pytest.mark.parametrize("changed", [False, True])
def test_a_stopped_run_resumes_unless_its_matrix_changed(adata, changed, tmp_path, messages):
    store = write_store(ad.AnnData(adata.X), tmp_path)
    graph = adata.obsp["graph"]
    stop_after_three_blocks(store, Precomputed(graph.T if changed else graph))
    cs.sift(store, Precomputed(graph), executor=SMALL_BLOCKS)
    assert any("Resuming" in message for message in messages) != changed
    assert_close(ad.read_zarr(store).layers["sift"], expected("sparse matrix"))


@dataclass(frozen=True)
class NeverAsked:
    def weights(self, inputs):
        pytest.fail("The work began.")


def test_a_result_that_cannot_fit_is_refused_before_any_work():
    adata = ad.AnnData(sparse.csr_matrix((3000, 3000)))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cellsieve.compute.resources.machine_memory", lambda: 10**7)
        with pytest.raises(cs.ResourceError, match=r"needs 36\.0 MB of memory.*out=.*lazy=True"):
            cs.sift(adata, NeverAsked())


def test_large_work_is_announced_before_it_starts():
    places = np.random.default_rng(0).random((60_000, 4))
    adata = ad.AnnData(sparse.csr_matrix((60_000, 2000)), obsm={"at": places})
    said = []

    def stop(message):
        said.append(message)
        monitor.cancel()

    with cs.Monitor(on_message=stop) as monitor, pytest.raises(cs.Cancelled):
        cs.sift(adata, Distance("at", length_scale=1), executor=cs.Threads(2))
    assert re.match(r"Filtering 60,000 cells .*: 480.0 MB of memory, on 2 workers", said[0])
