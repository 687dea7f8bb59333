"""Time HiDDEN beside scanpy's preprocessing alone, and its "de" scan beside one Wilcoxon test.

    python -m benchmarks.hidden_speed [--cells 20000]

The cells are made from real monocytes and T cells with and without interferon, on all their
14,053 genes. Each piece of work runs in a fresh process after a small warm-up, so times leave out
imports and compiling, and peak memory is that of the whole process.
"""

import argparse
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import anndata as ad
import numpy as np

import cellsieve as cs
from benchmarks.common import measure, reference_data

WARM_UP_CELLS = 200
DESIGN = {"control": "ctrl", "sample_key": "donor", "groupby": None}


def make_cells(n_cells):
    """Give each new cell half the molecules of two real cells of one type, donor and arm."""
    real = ad.read_h5ad(reference_data() / "kang_ifnb.h5ad")
    rng = np.random.default_rng(0)
    kind = real.obs.groupby(["cell_type", "donor", "condition"], observed=True).ngroup().to_numpy()
    first = rng.integers(real.n_obs, size=n_cells)
    second = [rng.choice(np.flatnonzero(kind == kind[cell])) for cell in first]
    counts = real.X[first] + real.X[second]
    counts.data = rng.binomial(counts.data.astype(np.int64), 0.5).astype(np.float32)
    counts.eliminate_zeros()
    obs = real.obs.iloc[first].set_axis(np.arange(n_cells).astype(str))
    return ad.AnnData(counts, obs=obs, var=real.var)


def log_normalize(adata):
    import scanpy as sc

    sc.pp.filter_genes(adata, min_cells=1)
    sc.pp.normalize_total(adata, target_sum=1e4)
    sc.pp.log1p(adata)


def scanpy_pca(adata):
    import scanpy as sc

    log_normalize(adata)
    warnings.filterwarnings("ignore", "zero-centering a sparse")
    sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, n_comps=60)


def scanpy_wilcoxon(adata):
    import scanpy as sc

    sc.tl.rank_genes_groups(adata, "condition", groups=["stim"], method="wilcoxon")


def hidden_default(adata):
    cs.hidden(adata, "condition", **DESIGN)


def hidden_without_scan(adata):
    cs.hidden(adata, "condition", **DESIGN, binarize="kmeans", n_pcs=60)


def hidden_with_scan(adata):
    cs.hidden(adata, "condition", **DESIGN, binarize="kmeans", n_pcs="de")


def cost_of(work, path):
    adata = ad.read_h5ad(path)
    if work is scanpy_wilcoxon:
        log_normalize(adata)
    work(adata[:WARM_UP_CELLS].copy())
    with cs.Monitor(on_progress=lambda _: None), measure() as cost:
        work(adata)
    return cost


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=20_000)
    n_cells = parser.parse_args().cells
    works = [scanpy_pca, hidden_default, scanpy_wilcoxon, hidden_without_scan, hidden_with_scan]
    costs = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "cells.h5ad"
        adata = make_cells(n_cells)
        adata.write_h5ad(path)
        print(f"{adata.n_obs:,} cells × {adata.n_vars:,} genes, {adata.X.nnz:,} counts above zero")
        for work in works:
            with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
                costs.append(fresh.submit(cost_of, work, path).result())
            print(f"{work.__name__:<22}{costs[-1]}", flush=True)

    pca, hidden, wilcoxon, without_scan, with_scan = costs
    scan_seconds = with_scan.seconds - without_scan.seconds
    print(
        f"\nAll of hidden is {pca.seconds / hidden.seconds:.1f} times as fast as scanpy's "
        f"normalise, scale and PCA (target: 8), in {hidden.peak_bytes / pca.peak_bytes:.2f} of "
        "the memory (target: 0.20).\n"
        f'The "de" scan of 2 to 60 adds {scan_seconds:.1f} s, which is '
        f"{scan_seconds / wilcoxon.seconds:.2f} of one scanpy Wilcoxon test (target: at most 1)."
    )


if __name__ == "__main__":
    main()
