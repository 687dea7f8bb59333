"""The search for nearest points: by tree, by tiles, or over the clusters near each query."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..compute import Device, Executor, even_blocks, gpu_works
from ..gpu import keops, racing
from ..matrix import Context
from .exact import QUERIES, closest

_LABEL = "Finding neighbours"
_TREE_DIMENSIONS = 6
_GPU_QUERIES = 1 << 15
# Fewer pairs of cells are compared before a cluster has been told about them.
_MIN_PAIRS_FOR_WORKERS = 1e9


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
    search: Callable[[Any], Any]
    if targets.shape[1] <= _TREE_DIMENSIONS:
        search = partial(_in_tree, KDTree(targets), k)
        return _by_runs(search, queries, k, 64 * QUERIES, ctx.threads), None
    # This search runs in this process, which may have no card where a cluster's workers do.
    if ctx.device == "gpu" and gpu_works():
        search = _gpu_search(queries, targets, k)
        return _by_runs(search, queries, k, _GPU_QUERIES, ctx.threads, "gpu"), None
    if exact or len(targets) < 16 * max(k, QUERIES):
        if len(queries) * len(targets) < _MIN_PAIRS_FOR_WORKERS:
            ctx = Context(ctx.threads)
        search = partial(closest, targets=ctx.scratch.put(targets), k=k, device="cpu")
        return _by_runs(search, queries, k, 8 * QUERIES, ctx.executor), None

    from .inverted_file import approximate_knn

    return approximate_knn(queries, targets, k, ctx, rng, label=_LABEL)


def _by_runs(
    search: Callable[[Any], Any],
    queries: NDArray[Any],
    k: int,
    size: int,
    executor: Executor,
    device: Device = "cpu",
) -> NDArray[np.int32]:
    found, runs = np.empty((len(queries), k), np.int32), even_blocks(len(queries), size)
    parts = executor.map(search, [queries[run.rows] for run in runs], label=_LABEL, device=device)
    for run, positions in zip(runs, parts, strict=True):
        found[run.rows] = positions
    return found


def _in_tree(tree: KDTree, k: int, queries: NDArray[Any]) -> Any:
    return tree.query(queries, k=range(1, k + 1))[1]


def _gpu_search(queries: NDArray[Any], targets: NDArray[Any], k: int) -> Callable[[Any], Any]:
    """Return the quicker exact search on this card: by tiles, or by KeOps."""
    tiles = partial(closest, targets=targets, k=k, device="gpu")
    by_keops = partial(keops.nearest, targets=targets, k=k, backend="GPU")
    race = len(queries) * len(targets) >= racing.PAIRS_WORTH_A_RACE and keops.installed()
    wins = race and racing.second_wins(tiles, by_keops, (queries[:_GPU_QUERIES],))
    return by_keops if wins else tiles
