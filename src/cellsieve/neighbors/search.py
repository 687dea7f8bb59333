"""The search for nearest points: by tree, by tiles, or by tiles over nearby clusters."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.spatial import KDTree

from ..compute import Device, Executor, array_module, check_cancelled, gpu_works, to_device, to_host
from ..gpu import keops, racing
from ..matrix import Context

LABEL = "Finding neighbours"

_TREE_DIMENSIONS = 6
_QUERIES = 128
_TARGETS = 1 << 15
_GPU_QUERIES = 1 << 15
_RECALL = 0.97
_PROBES = 512
_FAR = 1e30


def knn(
    queries: NDArray[Any],
    targets: NDArray[Any],
    k: int,
    ctx: Context,
    *,
    exact: bool,
    rng: np.random.Generator,
) -> tuple[NDArray[np.int32], float | None]:
    """Find each query's `k` nearest targets.

    Returns
    -------
    Their positions in `targets`, queries × k in no particular order, and the share of true
    neighbours found for a sample of queries, which is `None` when the search was exact.
    """
    found = np.empty((len(queries), k), np.int32)
    recall = None
    # The search runs in this process, which may have no card where a cluster's workers do.
    device: Device = "gpu" if ctx.device == "gpu" and gpu_works() else "cpu"
    executor = ctx.threads
    if targets.shape[1] <= _TREE_DIMENSIONS:
        tree = KDTree(targets)
        groups = _runs(len(queries), 64 * _QUERIES)

        def search(group: int) -> Any:
            return tree.query(queries[groups[group]], k=range(1, k + 1))[1]

    elif device == "gpu":
        groups = _runs(len(queries), _GPU_QUERIES)
        on_gpu = _gpu_search(queries, targets, k)

        def search(group: int) -> Any:
            return on_gpu(queries[groups[group]])

    elif exact or len(targets) < 16 * max(k, _QUERIES):
        groups = _runs(len(queries), 8 * _QUERIES)

        def search(group: int) -> Any:
            return closest(queries[groups[group]], targets, k, device, np.float64)

    else:
        index = _Clusters(targets, rng, device, executor)
        homes = index.labels if queries is targets else index.assign(queries)
        groups = _members(homes, len(index.centers))
        n_searched = index.needed(queries, k, rng)
        recall = index.recall(queries, k, n_searched, rng)

        def search(group: int) -> Any:
            return index.search(queries[groups[group]], group, n_searched, k)

    filled = [group for group, rows in enumerate(groups) if len(rows)]
    results = executor.map(search, filled, label=LABEL, device=device)
    for group, positions in zip(filled, results, strict=True):
        found[groups[group]] = positions
    return found, recall


def _gpu_search(queries: NDArray[Any], targets: NDArray[Any], k: int) -> Callable[[Any], Any]:
    """Return the quicker exact search on this card: by tiles, or by KeOps."""
    tiles = partial(closest, targets=targets, k=k, device="gpu", dtype=np.float64)
    by_keops = partial(keops.nearest, targets=targets, k=k, backend="GPU")
    race = len(queries) * len(targets) >= racing.PAIRS_WORTH_A_RACE and keops.installed()
    wins = race and racing.second_wins(tiles, by_keops, (queries[:_GPU_QUERIES],))
    return by_keops if wins else tiles


def closest(
    queries: NDArray[Any], targets: NDArray[Any], k: int, device: Device, dtype: Any = np.float32
) -> NDArray[Any]:
    """Compare every query with every target, in tiles; return the `k` nearest of each."""
    center = np.median(queries, axis=0).astype(dtype)
    left = to_device(np.column_stack([center - queries, np.ones(len(queries), dtype)]), device)
    xp = array_module(left)
    left = left.astype(dtype, copy=False)
    scores = xp.full((len(queries), 2 * k), np.inf, dtype)
    places = xp.zeros((len(queries), 2 * k), np.intp)
    for start in range(0, len(targets), _TARGETS):
        check_cancelled()
        tile = to_device(targets[start : start + _TARGETS], device)
        # |t|²/2 − q·t orders targets as distance does. Padding fills the last of equal folds.
        folds = max(1, int(np.sqrt(len(tile) / k / 2)))
        right = xp.zeros((max(k, -(-len(tile) // folds)) * folds, left.shape[1]), dtype)
        shifted = xp.subtract(tile, to_device(center, device), out=right[: len(tile), :-1])
        right[: len(tile), -1] = xp.einsum("ij,ij->i", shifted, shifted) / 2
        right[len(tile) :, -1] = _FAR
        for first in range(0, len(queries), _QUERIES):
            rows = slice(first, first + _QUERIES)
            scores[rows, k:], places[rows, k:] = _smallest(left[rows] @ right.T, k, folds)
        places[:, k:] += start
        scores[:, :k], places[:, :k] = _keep(scores, places, k)
    return np.asarray(to_host(places[:, :k]))


def _smallest(scores: Any, k: int, folds: int) -> tuple[Any, Any]:
    """Return each row's `k` smallest values and their columns.

    With the row folded, they lie in the `k` columns of smallest minima; and taking minima is many
    times quicker than partitioning the whole row.
    """
    xp = array_module(scores)
    if k == 1:
        columns = scores.argmin(axis=1)[:, None]
        return xp.take_along_axis(scores, columns, axis=1), columns
    minima = scores.reshape(len(scores), folds, -1).min(axis=1)
    best = xp.argpartition(minima, k - 1, axis=1)[:, :k]
    columns = (best[:, :, None] + xp.arange(folds) * minima.shape[1]).reshape(len(scores), -1)
    starts = xp.arange(len(scores))[:, None] * scores.shape[1]
    return _keep(scores.take(columns + starts), columns, k)


def _keep(scores: Any, places: Any, k: int) -> tuple[Any, Any]:
    xp = array_module(scores)
    best = xp.argpartition(scores, k - 1, axis=1)[:, :k]
    return xp.take_along_axis(scores, best, axis=1), xp.take_along_axis(places, best, axis=1)


class _Clusters:
    """Targets in k-means clusters. Queries of one cluster search the clusters nearest to it."""

    def __init__(
        self, targets: NDArray[Any], rng: np.random.Generator, device: Device, executor: Executor
    ) -> None:
        self.targets, self.device, self.executor = targets, device, executor
        n_clusters = int(min(3 * np.sqrt(len(targets)), len(targets) / 64))
        sample = targets[rng.choice(len(targets), 16 * n_clusters, replace=False)]
        self.centers = sample[:n_clusters].astype(np.float64)
        for _ in range(6):
            labels = self.assign(sample)
            sizes = np.bincount(labels, minlength=n_clusters)[:, None]
            cells = np.arange(len(sample))
            members = sparse.coo_array((np.ones(len(sample)), (labels, cells)))
            members.resize(n_clusters, len(sample))
            np.divide(members @ sample, sizes, out=self.centers, where=sizes > 0)
        self.labels = self.assign(targets)
        self.members = _members(self.labels, n_clusters)
        self.sizes = np.bincount(self.labels, minlength=n_clusters)

    def assign(self, points: NDArray[Any]) -> NDArray[Any]:
        parts = np.array_split(points, -(-len(points) // (32 * _QUERIES)))
        search = partial(closest, targets=self.centers, k=1, device=self.device)
        return np.concatenate(list(self.executor.map(search, parts, label="Grouping cells")))[:, 0]

    def needed(self, queries: NDArray[Any], k: int, rng: np.random.Generator) -> int:
        """Return how many clusters must be searched to find nearly all true neighbours."""
        return int(np.quantile(self._ranks(queries, k, rng), _RECALL)) + 1

    def recall(
        self, queries: NDArray[Any], k: int, n_searched: int, rng: np.random.Generator
    ) -> float:
        """Measure the share of true neighbours that is found, on a fresh sample."""
        return float((self._ranks(queries, k, rng) < n_searched).mean())

    def search(self, queries: NDArray[Any], home: int, n_searched: int, k: int) -> NDArray[Any]:
        order = self._by_distance(home)
        enough = max(n_searched, int(np.searchsorted(np.cumsum(self.sizes[order]), k)) + 1)
        candidates = np.concatenate([self.members[cluster] for cluster in order[:enough]])
        points = self.targets.take(candidates, axis=0)
        return np.asarray(candidates[closest(queries, points, k, self.device)])

    def _ranks(self, queries: NDArray[Any], k: int, rng: np.random.Generator) -> NDArray[Any]:
        """Say how far down the order of search the true neighbours of some queries lie."""
        probes = queries[rng.choice(len(queries), min(_PROBES, len(queries)), replace=False)]
        true = self.labels[closest(probes, self.targets, k, self.device, np.float64)]
        pairs = zip(self.assign(probes), true, strict=True)
        return np.array([np.argsort(self._by_distance(home))[found] for home, found in pairs])

    def _by_distance(self, home: int) -> NDArray[np.intp]:
        gaps = self.centers - self.centers[home]
        return np.argsort(np.einsum("ij,ij->i", gaps, gaps))


def _runs(n_rows: int, size: int) -> list[NDArray[np.intp]]:
    return np.array_split(np.arange(n_rows), -(-n_rows // size))


def _members(labels: NDArray[Any], n_groups: int) -> list[NDArray[np.intp]]:
    ends = np.cumsum(np.bincount(labels, minlength=n_groups))
    return np.split(np.argsort(labels, kind="stable"), ends[:-1])
