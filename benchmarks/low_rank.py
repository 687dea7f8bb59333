"""`Distance` on one to three dimensions: the grid beside tiles, with its error.

    python -m benchmarks.low_rank [--cells 100000] [--genes 2000] [--error-rows 10000]

Tiles take the same time in every space, so they run in full once, in the first. There the
error is over all cells, and elsewhere over `--error-rows` evenly spread ones.
The grid's time is the median of three runs.
"""

import argparse
from statistics import median

import numpy as np

import cellsieve as cs
from benchmarks.common import measure


def filter_cells(adata, kernel, **options):
    with cs.Monitor(lambda _: None, lambda _: None), measure() as cost:
        cs.sift(adata, kernel, device="cpu", **options)
    return adata.layers.pop("sift"), adata.uns.pop("sift"), cost


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=100_000)
    parser.add_argument("--genes", type=int, default=2000)
    parser.add_argument("--error-rows", type=int, default=10_000)
    options = parser.parse_args()

    adata = cs.datasets.example(options.cells, n_genes=options.genes)
    angle = 2 * np.pi * adata.obs["pseudotime"].to_numpy()
    adata.obsm["circle"] = np.column_stack([np.cos(angle), np.sin(angle)])
    adata.obsm["plane"], adata.obsm["cloud"] = (adata.obsm["X_cov"][:, :n] for n in (2, 3))
    spaces = {
        "3 covariates": cs.kernels.Distance("cloud"),
        "3 covariates, l = 1": cs.kernels.Distance("cloud", length_scale=1),
        "2 covariates": cs.kernels.Distance("plane"),
        "circle": cs.kernels.Distance("circle"),
        "pseudotime": cs.kernels.Distance("pseudotime"),
    }
    sample = np.arange(adata.n_obs) % max(1, adata.n_obs // options.error_rows) == 0

    print(
        "| Space | Length scale | Form | Exact rows | Time, s | Tiles, s | Gain | Largest error |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    tile_seconds = None
    for name, kernel in spaces.items():
        times = [filter_cells(adata, kernel)[2].seconds for _ in range(2)]
        result, record, cost = filter_cells(adata, kernel)
        seconds = median([*times, cost.seconds])
        rows = sample if tile_seconds else np.ones(adata.n_obs, bool)
        same = cs.kernels.Distance(kernel.on, length_scale=record["length_scale"])
        exact, _, tiles = filter_cells(adata, same, source=rows, precision="full")
        tile_seconds = tile_seconds or tiles.seconds
        print(
            f"| {name} | {record['length_scale']:.3g} | {record['form']} "
            f"| {record.get('n_exact_rows', adata.n_obs):,} | {seconds:.1f} "
            f"| {tile_seconds:.0f} | {tile_seconds / seconds:.1f} "
            f"| {abs(result[rows] - exact[rows]).max():.1e} |",
            flush=True,
        )
        del result, exact


if __name__ == "__main__":
    main()
