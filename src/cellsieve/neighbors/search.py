"""The search for nearest points: by tree, by tiles, or over the clusters near each query."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial import KDTree

from ..compute import Device, Executor, even_blocks
from ..gpu import keops
from ..matrix import Context
from .exact import QUERIES, closest, closest_on_gpu
from .inverted_file import approximate_knn

_LABEL = "Finding neighbours"
_TREE_DIMENSIONS = 6
_GPU_QUERIES = 1 << 15
# The card's search is quadratic, so beyond a million cells the clusters on the CPU catch up.
_MAX_GPU_PAIRS = 1e12
# KeOps keeps each query's best in registers.
_MAX_KEOPS_NEIGHBORS = 56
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
    method = search_method(len(queries), targets.shape, k, ctx, exact=exact)
    if method == "clusters":
        return approximate_knn(queries, targets, k, ctx, rng, label=_LABEL)
    if method == "tree":
        search = partial(_in_tree, KDTree(targets), k)
        return _by_runs(search, queries, k, 64 * QUERIES, ctx.threads), None
    if method == "tiles":
        if len(queries) * len(targets) < _MIN_PAIRS_FOR_WORKERS:
            ctx = Context(ctx.threads)
        search = partial(closest, targets=ctx.scratch.put(targets), k=k, device="cpu")
        return _by_runs(search, queries, k, 8 * QUERIES, ctx.executor), None
    stored = ctx.scratch.put(targets)
    search = partial(closest_on_gpu, targets=stored, k=k, by_keops=method == "gpu keops")
    return _by_runs(search, queries, k, _GPU_QUERIES, ctx.executor, "gpu"), None


def search_method(
    n_queries: int, targets: tuple[int, ...], k: int, ctx: Context, *, exact: bool
) -> str:
    """Name how `knn` searches targets of this shape, which `uns` records."""
    n_targets, n_dims = targets
    if n_dims <= _TREE_DIMENSIONS:
        return "tree"
    if ctx.device == "gpu" and (exact or n_queries * n_targets <= _MAX_GPU_PAIRS):
        by_keops = k <= _MAX_KEOPS_NEIGHBORS and keops.serves(n_queries, n_targets, ctx.executor)
        return "gpu keops" if by_keops else "gpu tiles"
    return "tiles" if exact or n_targets < 16 * max(k, QUERIES) else "clusters"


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
