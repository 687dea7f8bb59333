"""Exact search: every query against every target, in tiles, on either device."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Device, array_module, check_cancelled, to_device, to_host
from ..gpu import keops

QUERIES = 128
_TARGETS = 1 << 15
_FAR = 1e30
# Each partition waits for the card, so it gets many rows: a quarter of a gigabyte of scores.
_GPU_QUERIES = 2048
_SPARE_CANDIDATES = 8


def closest(
    queries: NDArray[Any], targets: Any, k: int, device: Device, dtype: Any = np.float64
) -> NDArray[Any]:
    """Return the `k` nearest targets of each query.

    `targets` need only be sliced by rows.
    """
    center = np.median(queries, axis=0).astype(np.float64)
    left = to_device(np.column_stack([center - queries, np.ones(len(queries), dtype)]), device)
    xp = array_module(left)
    left = left.astype(dtype, copy=False)
    scores = xp.full((len(queries), 2 * k), np.inf, dtype)
    places = xp.zeros((len(queries), 2 * k), np.intp)
    for start in range(0, targets.shape[0], _TARGETS):
        check_cancelled()
        tile = to_device(targets[start : start + _TARGETS], device)
        # |t|²/2 − q·t orders targets as distance does. Padding fills the last of equal folds.
        folds = max(1, int(np.sqrt(len(tile) / k / 2)))
        right = xp.zeros((max(k, -(-len(tile) // folds)) * folds, left.shape[1]), dtype)
        shifted = right[: len(tile), :-1]
        shifted[:] = tile - to_device(center, device)
        right[: len(tile), -1] = xp.einsum("ij,ij->i", shifted, shifted) / 2
        right[len(tile) :, -1] = _FAR
        step = QUERIES if device == "cpu" else _GPU_QUERIES
        for first in range(0, len(queries), step):
            rows = slice(first, first + step)
            scores[rows, k:], places[rows, k:] = _smallest(left[rows] @ right.T, k, folds)
        places[:, k:] += start
        scores[:, :k], places[:, :k] = _keep(scores, places, k)
    return np.asarray(to_host(places[:, :k]))


def closest_on_gpu(queries: NDArray[Any], targets: Any, k: int, *, by_keops: bool) -> NDArray[Any]:
    """Find candidates in single precision, in which a card is quick, and rank them in double.

    A query whose spare candidates lie within rounding of its last neighbour is searched again.
    """
    targets, center = targets[:], np.median(queries, axis=0).astype(np.float64)
    n_candidates = min(k + _SPARE_CANDIDATES, len(targets))
    if by_keops:
        candidates = keops.nearest(queries - center, targets - center, n_candidates)
    else:
        candidates = closest(queries, targets, n_candidates, "gpu", np.float32)
    squares = np.empty(candidates.shape)
    for column, cells in enumerate(candidates.T):
        gaps = targets[cells].astype(np.float64) - queries
        squares[:, column] = np.einsum("ij,ij->i", gaps, gaps)
    order = np.argsort(squares, axis=1)
    found, squares = (np.take_along_axis(each, order, axis=1) for each in (candidates, squares))
    sizes = 2 * np.linalg.norm(queries - center, axis=1) + np.sqrt(squares[:, -1])
    rounding = (queries.shape[1] + 2) * np.finfo(np.float32).eps * sizes**2
    if (unsure := ~(squares[:, -1] - squares[:, k - 1] > rounding)).any():
        found[unsure, :k] = closest(queries[unsure], targets, k, "gpu")
    return np.asarray(found[:, :k])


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
