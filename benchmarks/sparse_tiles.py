"""Exact `Distance` on 10 covariates and sparse values, beside a dense float32 matrix product.

    python -m benchmarks.sparse_tiles [--cells 30000] [--genes 2000] [--density 0.1]
    python -m benchmarks.sparse_tiles --cells 486134 --genes 4000 --source-share 0.1

The second is the SiFT paper's benchmark. With a share, only the first rows are filtered. What they
take beyond a run on one row, which checks the input and writes a whole result too, is scaled up.
The product is timed on 2,000 rows against at most 30,000 cells, and scaled up too.
`--cpu-time` uses one thread, for a busy machine; set OPENBLAS_NUM_THREADS=1 with it. Unset
OPENBLAS_CORETYPE to let the product use the widest instructions.
"""

import argparse
import tempfile
import time

import numpy as np
from anndata import AnnData
from scipy import sparse

import cellsieve as cs

_ROWS = 10_000


def make_cells(n_cells, n_genes, density):
    rng = np.random.default_rng(0)
    shapes = [(min(_ROWS, n_cells - start), n_genes) for start in range(0, n_cells, _ROWS)]
    parts = [sparse.csr_array(rng.random(shape, np.float32) < density) for shape in shapes]
    values = sparse.vstack(parts, format="csr", dtype=np.float32)
    values.data = np.log1p(rng.exponential(2, values.nnz).astype(np.float32))
    return AnnData(values, obsm={"X_cov": rng.normal(size=(n_cells, 10)).astype(np.float32)})


def product_seconds(adata, clock):
    values = adata.X[:30_000].toarray()
    left = np.random.default_rng(0).random((2000, len(values)), dtype=np.float32)
    started = clock()
    left @ values
    return (clock() - started) * adata.n_obs**2 / left.size


def filter_seconds(adata, share, clock, executor):
    kernel = cs.kernels.Distance("X_cov", length_scale=1)
    options = {"precision": "full", "device": "cpu", "executor": executor}
    source = np.arange(adata.n_obs) < share * adata.n_obs
    with tempfile.TemporaryDirectory() as folder:
        # A part of a large result is still large, with its rows of NaN, so it goes to disk.
        where = {} if source.all() else {"source": source, "out": f"{folder}/out.zarr"}
        started = clock()
        cs.sift(adata, kernel, **where, **options)
        return clock() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=30_000)
    parser.add_argument("--genes", type=int, default=2000)
    parser.add_argument("--density", type=float, default=0.1)
    parser.add_argument("--source-share", type=float, default=1)
    parser.add_argument("--cpu-time", action="store_true")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    executor = cs.Threads(1 if options.cpu_time else None)

    with cs.Monitor(lambda _: None, lambda _: None):
        filter_seconds(make_cells(4000, 2000, 0.1), 1, clock, executor)  # Compiles, off the clock.
        adata = make_cells(options.cells, options.genes, options.density)
        bare = product_seconds(adata, clock)
        ours = filter_seconds(adata, options.source_share, clock, executor)
        if options.source_share < 1:
            floor = filter_seconds(adata, 0.5 / adata.n_obs, clock, executor)
            ours = floor + (ours - floor) / options.source_share
    print("| Cells × genes | Non-zero | Dense product, s | cellsieve, s | Gain |")
    print("|---|--:|--:|--:|--:|")
    size = f"{options.cells:,} × {options.genes:,}"
    print(f"| {size} | {options.density:.0%} | {bare:.1f} | {ours:.1f} | {bare / ours:.1f} |")


if __name__ == "__main__":
    main()
