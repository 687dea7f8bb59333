"""Approximate search in an inverted file (IVF): a query scans the k-means clusters nearest to it.

The targets go to scratch in the order of their clusters. A task is a run of queries that lie
together, so it reads few of them. Only the workers scan, and so load numba.
"""

from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from ..compute import Executor, check_cancelled, even_blocks
from ..matrix import Context
from .scan_layout import LANES, as_tiles, empty_heaps

_RECALL = 0.97
_PROBES = 512
_MIN_CLUSTER_SIZE = 64
_TRAINING_POINTS_A_CLUSTER = 16
_TRAINING_ROUNDS = 6
_TARGETS_A_FILE = 1 << 13
_QUERIES_A_TASK = 1 << 13


def approximate_knn(
    queries: NDArray[Any],
    targets: NDArray[Any],
    k: int,
    ctx: Context,
    rng: np.random.Generator,
    *,
    label: str,
) -> tuple[NDArray[np.int32], float]:
    """Return what `knn` does. Enough clusters are scanned to find 97 % of a sample's neighbours."""
    centers = _train(targets, rng, ctx.executor)
    labels = centers.assign(targets, ctx.executor)
    sizes = np.bincount(labels, minlength=len(centers.points))
    labels = (np.cumsum(sizes > 0, dtype=np.int32) - 1)[labels]
    centers, sizes = _Centers(centers.points[sizes > 0]), sizes[sizes > 0]
    index, target_of_slot = _InvertedFile.write(targets, labels, centers, ctx)

    # One sample sets the number of clusters, and another measures what that finds.
    samples = [queries[rng.choice(len(queries), min(_PROBES, len(queries)), False)] for _ in "12"]
    true = ctx.executor.map(
        partial(index.search, k, len(sizes)), samples, label="Checking the search"
    )
    pairs = zip(samples, true, strict=True)
    ranks = [centers.ranks(sample, labels[target_of_slot[slots]]) for sample, slots in pairs]
    holding_k = int(np.searchsorted(np.cumsum(np.sort(sizes)), k))
    n_scanned = max(int(np.quantile(ranks[0], _RECALL)), holding_k) + 1

    homes = labels if queries is targets else centers.assign(queries, ctx.executor)
    order = np.argsort(homes, kind="stable")
    groups = [order[run.rows] for run in even_blocks(len(order), _QUERIES_A_TASK)]
    search, items = partial(index.search, k, n_scanned), (queries[rows] for rows in groups)
    found = np.empty((len(queries), k), np.int32)
    parts = ctx.executor.map(search, items, label=label, total=len(groups))
    for rows, slots in zip(groups, parts, strict=True):
        found[rows] = target_of_slot[slots]
    return found, float((ranks[1] < n_scanned).mean())


class _Centers:
    """The clusters' centres, laid out as the one cluster of a scan."""

    def __init__(self, points: NDArray[np.float64]) -> None:
        self.points = points
        self._origin = np.median(points, axis=0, keepdims=True)

    def nearest(self, count: int, queries: NDArray[Any]) -> NDArray[np.int32]:
        """Return the `count` centres nearest to each query, in no order."""
        from .scan import scan

        # With the likeliest first, few of the later ones displace another.
        order = np.argsort(((self.points - queries.mean(axis=0)) ** 2).sum(axis=1), kind="stable")
        tiles = _frozen(as_tiles(self.points[order] - self._origin))
        distances, slots = empty_heaps(len(queries), count)
        rows, row_starts = np.arange(len(queries), dtype=np.int32), np.array([0, len(queries)])
        places = _double(queries), rows, row_starts, self._origin
        scan(*places, tiles, np.array([0, len(tiles)]), distances, slots)
        return order.astype(np.int32)[slots]

    def assign(self, points: NDArray[Any], executor: Executor) -> NDArray[np.int32]:
        """Return each point's nearest centre."""
        parts = [points[run.rows] for run in even_blocks(len(points), 2 * _QUERIES_A_TASK)]
        found = executor.map(partial(self.nearest, 1), parts, label="Grouping cells")
        return np.concatenate(list(found))[:, 0]

    def ranks(self, queries: NDArray[Any], clusters: NDArray[Any]) -> NDArray[np.intp]:
        """Say how many centres lie nearer to each query than each of its `clusters` does."""
        offsets = self.points - self._origin
        scores = np.einsum("ij,ij->i", offsets, offsets) / 2 - (queries - self._origin) @ offsets.T
        pairs = zip(scores, clusters, strict=True)
        return np.array([np.searchsorted(np.sort(row), row[own]) for row, own in pairs])


def _train(targets: NDArray[Any], rng: np.random.Generator, executor: Executor) -> _Centers:
    """Run k-means on a sample, and number the clusters so that near ones are close in number."""
    n_clusters = int(min(3 * np.sqrt(len(targets)), len(targets) / _MIN_CLUSTER_SIZE))
    sample = targets[rng.choice(len(targets), _TRAINING_POINTS_A_CLUSTER * n_clusters, False)]
    points, cells = sample[:n_clusters].astype(np.float64), np.arange(len(sample))
    for _ in range(_TRAINING_ROUNDS):
        labels = _Centers(points).assign(sample, executor)
        members = sparse.coo_array(
            (np.ones(len(sample)), (labels, cells)), (n_clusters, len(cells))
        )
        sizes = np.bincount(labels, minlength=n_clusters)[:, None]
        np.divide(members @ sample, sizes, out=points, where=sizes > 0)
    return _Centers(points[KDTree(points).indices])


@dataclass(frozen=True, eq=False)
class _InvertedFile:
    """Cluster `c` has the tiles from `tile_starts[c]`; file `f` the clusters from `firsts[f]`."""

    centers: _Centers
    tile_starts: NDArray[np.int64]
    firsts: list[int]
    files: list[Any]

    @classmethod
    def write(
        cls, targets: NDArray[Any], labels: NDArray[np.int32], centers: _Centers, ctx: Context
    ) -> tuple["_InvertedFile", NDArray[np.int32]]:
        """Put the targets in scratch; return the index, and the target in each of its slots."""
        sizes = np.bincount(labels)
        members = np.split(np.argsort(labels, kind="stable"), np.cumsum(sizes)[:-1])
        tile_starts = np.concatenate([[0], np.cumsum(-(-sizes // LANES))])
        target_of_slot = np.zeros(tile_starts[-1] * LANES, np.int32)
        for rows, start in zip(members, tile_starts * LANES, strict=False):
            target_of_slot[start : start + len(rows)] = rows
        file_of_cluster = tile_starts[:-1] * LANES // _TARGETS_A_FILE
        firsts = [*np.flatnonzero(np.diff(file_of_cluster, prepend=-1)).tolist(), len(sizes)]
        files = []
        for first, stop in pairwise(firsts):
            check_cancelled()
            tiles = [as_tiles(targets[members[c]] - centers.points[c]) for c in range(first, stop)]
            files.append(ctx.scratch.put(np.concatenate(tiles)))
        return cls(centers, tile_starts, firsts, files), target_of_slot

    def search(self, k: int, n_scanned: int, queries: NDArray[Any]) -> NDArray[np.int32]:
        """Return the slots of each query's `k` nearest targets in its `n_scanned` clusters."""
        from .scan import scan

        queries = _double(queries)
        near = self.centers.nearest(n_scanned, queries).ravel()
        parts = np.ones(len(near), bool), near, np.arange(0, len(near) + 1, n_scanned)
        by_cluster = sparse.csr_array(parts, (len(queries), len(self.centers.points))).tocsc()
        rows, row_starts = by_cluster.indices.astype(np.int32), by_cluster.indptr.astype(np.int64)
        distances, slots = empty_heaps(len(queries), k)
        # The files that most queries need come first: they hold near targets, which spares updates.
        needs = np.diff(row_starts[self.firsts])
        for number in np.argsort(-needs, kind="stable")[: np.count_nonzero(needs)]:
            check_cancelled()
            first, stop = self.firsts[number : number + 2]
            places = queries, rows, row_starts[first : stop + 1], self.centers.points[first:stop]
            tiles = _frozen(self.files[number][:]), self.tile_starts[first : stop + 1]
            scan(*places, *tiles, distances, slots)
        return slots


def _double(points: NDArray[Any]) -> NDArray[np.float64]:
    return np.require(points, np.float64, ["C", "W"])


def _frozen(tiles: NDArray[np.float32]) -> NDArray[np.float32]:
    """Tiles read from a file are read-only, and the scan would be compiled again for others."""
    view = tiles.view()
    view.flags.writeable = False
    return view
