"""Time and memory of every method on a synthetic atlas, through two workers of 2 GB.

    python -m benchmarks.atlas FOLDER [--cells 100000 1000000] [--only mapping knn ...]
                               [--rounds 1]

FOLDER needs about 25 GB at a million cells. The atlases are kept there for the next run. Each round
runs every job once, so that a slow spell of the machine hits all alike. Times are medians.
"""

import argparse
import os
import time
from collections import defaultdict
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median

import numpy as np
import zarr
from scipy import sparse

import cellsieve as cs
from benchmarks.common import measure
from cellsieve.compute import Location, return_freed_memory, row_blocks
from cellsieve.matrix import dense
from cellsieve.store import open_cells
from cellsieve_scale import connect

N_GENES = 2000
NEIGHBOURS = 15
# A virtual machine can write several times faster into memory that was freed a moment ago, which
# would favour whichever job writes soonest after the last result was deleted.
SETTLE_SECONDS = 10


def copy_block(source, array, block):
    array[block.rows] = dense(source.read(block)).astype(np.float32, copy=False)


def read_and_write(store, cluster):
    """The floor for any filter: read X, and write a dense uncompressed layer of its size."""
    source = open_cells(store).matrix()
    blocks = row_blocks(source.shape[0], 4 * N_GENES, cluster)
    path = Location.of(store.with_name("floor.zarr"))
    chunks = (len(blocks[0]), N_GENES)
    array = zarr.create_array(
        path.url, shape=source.shape, chunks=chunks, dtype="f4", compressors=None, overwrite=True
    )
    list(cluster.map(partial(copy_block, source, array), blocks, label="Copying"))
    return path.remove


def random_graph(n_cells):
    """The worst case for gathering: every cell's neighbours are anywhere in the store."""
    rng = np.random.default_rng(0)
    columns = rng.integers(n_cells, size=NEIGHBOURS * n_cells, dtype=np.int32)
    starts = np.arange(0, len(columns) + 1, NEIGHBOURS, dtype=np.int32)
    weights = rng.random(len(columns), dtype=np.float32) + 0.1
    return sparse.csr_array((weights, columns, starts), shape=(n_cells, n_cells))


def sift(make_kernel, store, cluster, **options):
    cs.sift(store, make_kernel(open_cells(store).n_obs), executor=cluster, **options)
    return partial(cs.remove, store, "sift")


def lazy_components(store, cluster):
    remove_filter = sift(lambda _: cs.kernels.Mapping("phase"), store, cluster, lazy=True)
    cs.pca(store, layer="sift", executor=cluster)
    return lambda: (cs.remove(store, "X_pca_sift"), remove_filter())


def hidden(store, cluster, groupby="cell_type"):
    design = {"control": "healthy", "sample_key": "donor", "groupby": groupby}
    cs.hidden(store, "condition", **design, executor=cluster)


def markers(store, cluster, **options):
    cs.markers(store, executor=cluster, **options)


def streamed_distance(store, cluster):
    """4,000 sources against all cells, since all against all is quadratic."""
    source = np.arange(open_cells(store).n_obs) < 4000
    return sift(lambda _: cs.kernels.Distance("X_cov"), store, cluster, source=source)


JOBS = {
    "floor": read_and_write,
    "mapping": partial(sift, lambda _: cs.kernels.Mapping("phase")),
    "lazy-pca": lazy_components,
    "precomputed": partial(sift, lambda n: cs.kernels.Precomputed(random_graph(n))),
    "knn": partial(sift, lambda _: cs.kernels.Knn("X_pca")),
    "distance-1d": partial(sift, lambda _: cs.kernels.Distance("pseudotime")),
    "distance-10d": streamed_distance,
    "hidden-one-type": partial(hidden, groupby=None),
    "hidden": hidden,
    "markers": markers,
    "markers-wilcoxon": partial(markers, method="wilcoxon"),
}


def run_job(name, store, cluster):
    workers = set(cluster.on_workers(os.getpid).values())
    with cs.Monitor(lambda _: None, lambda _: None), measure() as cost:
        tidy = JOBS[name](store, cluster)
    restarted = len(workers - set(cluster.on_workers(os.getpid).values()))
    record = open_cells(store).own_record("sift") or {}
    search = record.get("neighbor_seconds", 0.0)
    if tidy:
        tidy()
    return cost, search, restarted


def report(runs, names, sizes):
    times = {job: [cost.seconds - search for cost, search, _ in runs[job]] for job in runs}
    print(
        "| Job | Cells | Time, s | Against the first size | Search, s | Client, GB | Worker, GB "
        "| Restarts |"
    )
    print("|---|--:|--:|--:|--:|--:|--:|--:|")
    for name, n_cells in product(names, sizes):
        costs, searches, restarts = zip(*runs[name, n_cells], strict=True)
        seconds, first = (median(times[name, n]) for n in (n_cells, sizes[0]))
        print(
            f"| {name} | {n_cells:,} | {seconds:.1f} | {seconds / first:.1f} "
            f"| {median(searches):.1f} | {max(cost.peak_bytes for cost in costs) / 1e9:.2f} "
            f"| {max(cost.peak_child_bytes for cost in costs) / 1e9:.2f} | {sum(restarts)} |"
        )
    for n_cells in sizes if {"floor", "mapping"} <= set(names) else ():
        ratios = np.divide(times["mapping", n_cells], times["floor", n_cells])
        print(
            f"Mapping against the floor, {n_cells:,} cells: {median(ratios):.2f} "
            f"({ratios.min():.2f} to {ratios.max():.2f})"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--rounds", type=int, default=1)
    options = parser.parse_args()

    warm_up = 12_000  # Imports and compiling would otherwise flatter the ratio of the two sizes.
    stores = {n: options.folder / f"atlas-{n}.zarr" for n in (warm_up, *options.cells)}
    for n_cells, store in stores.items():
        if not store.exists():
            cs.datasets.atlas(store, n_cells, N_GENES)

    runs = defaultdict(list)
    with connect(n_workers=2, memory_limit="2GB") as cluster:
        for name in options.only:
            run_job(name, stores[warm_up], cluster)
        for n_cells, _, name in product(options.cells, range(options.rounds), options.only):
            return_freed_memory()  # What one job left behind would count against the next.
            time.sleep(SETTLE_SECONDS)
            runs[name, n_cells].append(run_job(name, stores[n_cells], cluster))
    report(runs, options.only, options.cells)


if __name__ == "__main__":
    main()
