"""`Distance` on one to three dimensions: the grid beside tiles, with its error.

    python -m benchmarks.low_rank [--cells 100000] [--genes 2000] [--tile-rows 10000]

Tiles take the same time for every row, so they run on `--tile-rows` evenly spread cells and their
time is scaled up. That scales their fixed costs too, so keep the number large; the number of cells
runs them in full. The error is over those rows.
"""

import argparse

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
    parser.add_argument("--tile-rows", type=int, default=10_000)
    options = parser.parse_args()

    adata = cs.datasets.example(options.cells, n_genes=options.genes)
    angle = 2 * np.pi * adata.obs["pseudotime"].to_numpy()
    adata.obsm["circle"] = np.column_stack([np.cos(angle), np.sin(angle)])
    adata.obsm["plane"], adata.obsm["cloud"] = (adata.obsm["X_cov"][:, :n] for n in (2, 3))
    spaces = {
        "pseudotime": cs.kernels.Distance("pseudotime"),
        "circle": cs.kernels.Distance("circle"),
        "2 covariates": cs.kernels.Distance("plane"),
        "3 covariates": cs.kernels.Distance("cloud"),
        "3 covariates, l = 1": cs.kernels.Distance("cloud", length_scale=1),
    }
    sample = np.arange(adata.n_obs) % max(1, adata.n_obs // options.tile_rows) == 0

    print(
        "| Space | Length scale | Form | Exact rows | Time, s | Tiles, s | Gain | Largest error |"
    )
    print("|---|--:|---|--:|--:|--:|--:|--:|")
    for name, kernel in spaces.items():
        result, record, cost = filter_cells(adata, kernel)
        result = result[sample]
        same = cs.kernels.Distance(kernel.on, length_scale=record["length_scale"])
        exact, _, tiles = filter_cells(adata, same, source=sample, precision="full")
        tile_seconds = tiles.seconds / sample.mean()
        print(
            f"| {name} | {record['length_scale']:.3g} | {record['form']} "
            f"| {record.get('n_exact_rows', adata.n_obs):,} | {cost.seconds:.1f} "
            f"| {tile_seconds:.0f} | {tile_seconds / cost.seconds:.0f} "
            f"| {abs(result - exact[sample]).max():.1e} |",
            flush=True,
        )
        del result, exact


if __name__ == "__main__":
    main()
