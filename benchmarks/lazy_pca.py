"""A lazy `Mapping` and its components from a store, beside the dense layer and scanpy's PCA.

    python -m benchmarks.lazy_pca FOLDER [--cells 50000] [--threads 2] [--cpu-time]

The cells are those of the reference interferon study, drawn again and thinned, on all 14,053 genes.
The dense road is in memory, and needs about 9 GB for 50,000 cells.
"""

import argparse
import tempfile
import time
from pathlib import Path

import anndata as ad
import numpy as np
import scanpy as sc

import cellsieve as cs
from benchmarks.common import reference_data

N_COMPS = 50


def real_shaped(n_cells):
    """Return real cells, each a fresh binomial draw of 85 % of one cell's counts."""
    rng = np.random.default_rng(0)
    study = ad.read_h5ad(reference_data() / "kang_ifnb.h5ad")
    rows = rng.integers(study.n_obs, size=n_cells)
    counts = study.X[rows]
    counts.data = rng.binomial(counts.data, 0.85).astype(np.float32)
    counts.eliminate_zeros()
    obs = study.obs.iloc[rows].reset_index(drop=True).rename(index=str)
    return ad.AnnData(counts, obs=obs, var=study.var)


def size_of(store):
    return sum(path.stat().st_size for path in Path(store).rglob("*") if path.is_file())


def lazy_road(data, executor):
    cs.sift(data, cs.kernels.Mapping("donor"), lazy=True, executor=executor)
    cs.pca(data, layer="sift", n_comps=N_COMPS, executor=executor)


def dense_road(adata, executor):
    cs.sift(adata, cs.kernels.Mapping("donor"), executor=executor)
    sc.pp.pca(adata, n_comps=N_COMPS, layer="sift", svd_solver="randomized")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--cells", type=int, default=50_000)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--cpu-time", action="store_true", help="For a busy machine.")
    options = parser.parse_args()
    clock = time.process_time if options.cpu_time else time.perf_counter
    adata, executor = real_shaped(options.cells), cs.Threads(options.threads)

    with tempfile.TemporaryDirectory(dir=options.folder) as folder, cs.Monitor(lambda _: None):
        store = f"{folder}/cells.zarr"
        cs.convert(adata, store)
        before = size_of(store)
        # Both roads import and compile off the clock.
        cs.convert(adata[:1500].copy(), f"{folder}/small.zarr")
        lazy_road(f"{folder}/small.zarr", executor)
        dense_road(adata[:200].copy(), executor)
        started = clock()
        lazy_road(store, executor)
        lazy_seconds, grown = clock() - started, size_of(store) / before
        found = ad.read_zarr(store).uns["X_pca_sift"]["variance"].sum()

    started = clock()
    dense_road(adata, executor)
    dense_seconds = clock() - started
    share = found / adata.uns["pca"]["variance"].sum()
    print("| Cells | Dense, s | Lazy, s | Gain | Variance, of scanpy's | Store, times its size |")
    print("|--:|--:|--:|--:|--:|--:|")
    print(
        f"| {adata.n_obs:,} | {dense_seconds:.1f} | {lazy_seconds:.1f} "
        f"| {dense_seconds / lazy_seconds:.1f} | {share:.1%} | {grown:.2f} |"
    )


if __name__ == "__main__":
    main()
