"""The SiFT paper's benchmark on a GPU: 486,134 cells × 4,000 genes on 10 covariates.

    python -m benchmarks.gpu FOLDER [--cells 486134] [--genes 4000] [--peer PYTHON]

FOLDER needs 15 GB. PYTHON has sift-sc 0.1.0 with torch, set up as in benchmarks/distance.py; it is
given the first `--peer-cells` cells, and so is cellsieve beside it.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import softmax

import cellsieve as cs
from benchmarks.common import measure
from benchmarks.distance import run_peer
from cellsieve.gpu.cuda import CudaDevice
from cellsieve.gpu.encoding import Encoding, gene_ranges
from cellsieve.gpu.tiles import GpuTiles, near_rows
from cellsieve.matrix import MemorySource, dense
from cellsieve.matrix.expression import log_normalize
from cellsieve_scale import connect

KERNEL = cs.kernels.Distance("X_cov", length_scale=1)
SIDE = 8192


def seconds_to_filter(data, **options):
    with measure() as cost:
        cs.sift(data, KERNEL, device="gpu", **options)
    return cost.seconds


def largest_error(adata, n_rows=200):
    """Against float64, on random cells and on those farthest from the centre."""
    points = adata.obsm["X_cov"].astype(np.float64)
    far = np.argsort(np.linalg.norm(points, axis=1))[-10:]
    rows = np.r_[np.random.default_rng(0).choice(len(points), n_rows), far]
    weights = softmax(-cdist(points[rows], points, "sqeuclidean") / 2, axis=1)
    values = adata.X.astype(np.float64)
    return np.abs(adata.layers["sift"][rows] - (dense(values[rows]) - weights @ values)).max()


def loop_against_product(adata):
    """The tile loop with its targets on the card, over as many bare half-precision products."""
    encoding = Encoding.choose(gene_ranges(adata.X), exact=False)
    points = adata.obsm["X_cov"]
    tiles = GpuTiles(
        points,
        MemorySource(adata.X),
        encoding,
        center=np.zeros(points.shape[1]),
        length_scale=1,
        manhattan=False,
        max_columns=SIDE,
    )
    strip = points[:SIDE], np.full(len(points[:SIDE]), -1), near_rows(points[:SIDE], points)
    tiles.means(*strip)
    with measure() as loop:
        tiles.means(*strip)

    card, n_rows = CudaDevice(), len(strip[0])
    weights = card.xp.random.rand(n_rows, SIDE).astype(np.float16)
    values = card.xp.random.rand(SIDE, encoding.width).astype(np.float16)
    sums = card.xp.zeros((n_rows, encoding.width), np.float32)
    n_tiles = -(-len(points) // SIDE)
    card.wait()
    with measure() as bare:
        for _ in range(n_tiles):
            card.add_product(sums, weights, values)
        card.wait()
    return loop.seconds / (bare.seconds * len(points) / (n_tiles * SIDE))


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--cells", type=int, default=486_134)
    parser.add_argument("--genes", type=int, default=4000)
    parser.add_argument("--peer", metavar="PYTHON")
    parser.add_argument("--peer-cells", type=int, default=160_000)
    options = parser.parse_args()

    print("Card:", CudaDevice().xp.cuda.runtime.getDeviceProperties(0)["name"].decode())
    with tempfile.TemporaryDirectory(dir=options.folder) as folder:
        store = Path(folder) / "atlas.zarr"
        cs.datasets.atlas(store, options.cells, options.genes)
        adata = cs.read(store)
        log_normalize(adata.X)
        seconds_to_filter(adata[:2000].copy())  # Compiling is off the clock, as it is for the peer.
        for precision in ("full", "auto"):
            seconds = seconds_to_filter(adata, precision=precision)
            print(f"In memory, {precision}: {seconds:.1f} s, error {largest_error(adata):.1e}")
        print(f"Tile loop against a bare product: {loop_against_product(adata):.2f}")
        with connect(gpus=1) as cluster:
            print(
                f"Zarr to zarr, one GPU worker: {seconds_to_filter(store, executor=cluster):.1f} s"
            )

    if options.peer:
        del adata.layers["sift"], adata.uns["sift"]
        part = adata[: options.peer_cells].copy()
        part.X = dense(part.X)
        ours, theirs = seconds_to_filter(part), run_peer(options.peer, part)[1]
        print(f"{part.n_obs:,} cells: {ours:.1f} s, sift-sc {theirs:.1f} s, {theirs / ours:.0f}×")


if __name__ == "__main__":
    main()
