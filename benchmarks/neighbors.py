"""The approximate search for 15 neighbours on 30 components: time, recall and memory.

    python -m benchmarks.neighbors FOLDER [--cells 100000 1000000] [--workers 2]

With `--workers 0` it runs on one thread and reports CPU time, for a busy machine. Recall is
measured here, on 200 cells, against SciPy's distances.
"""

import argparse
import tempfile
import time
from contextlib import nullcontext

import numpy as np
from scipy.spatial.distance import cdist

import cellsieve as cs
from benchmarks.common import measure
from cellsieve.compute import Location, Threads
from cellsieve.matrix import Context, Scratch
from cellsieve.neighbors import find_neighbors
from cellsieve.store import open_cells
from cellsieve_scale import connect

K = 15


def search(points, ctx):
    rows, rng = np.arange(len(points)), np.random.default_rng(0)
    return find_neighbors(points, rows, [rows], K, ctx, counts_itself=True, exact=False, rng=rng)


def recall(points, found):
    shares = []
    for row in np.linspace(0, len(points) - 1, 200).astype(int):
        parts = np.array_split(points, 20)
        true = np.argpartition(np.hstack([cdist(points[[row]], part)[0] for part in parts]), K)[:K]
        shares.append(np.isin(found.indices[row, : K - 1], true).mean())
    return np.mean(shares)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder")
    parser.add_argument("--cells", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--store", help="An atlas made before, which keeps its memory out.")
    options = parser.parse_args()

    workers = options.workers
    pool = connect(n_workers=workers, memory_limit="2GB") if workers else nullcontext(Threads(1))
    quiet = cs.Monitor(lambda _: None, lambda _: None)
    with tempfile.TemporaryDirectory(dir=options.folder) as folder, pool as executor, quiet:
        if (store := options.store) is None:
            cs.datasets.atlas(store := f"{folder}/atlas.zarr", max(options.cells))
        points = open_cells(store).obsm("X_pca")
        ctx = Context(executor, scratch=Scratch(Location.of(folder)))
        search(points[:35_000], ctx)  # Imports and compiles, off the clock.
        print("| Cells | Time, s | Recall | Peak of this process, GB |\n|--:|--:|--:|--:|")
        for n_cells in options.cells:
            started = time.process_time()
            with measure() as cost:
                found = search(points[:n_cells], ctx)
            seconds = cost.seconds if workers else time.process_time() - started
            share = recall(points[:n_cells], found)
            print(f"| {n_cells:,} | {seconds:.1f} | {share:.3f} | {cost.peak_bytes / 1e9:.2f} |")


if __name__ == "__main__":
    main()
