"""The compiled scan of `inverted_file`: distances to tiles of targets, and each query's best."""

from typing import Any

import numpy as np

from ..compute import compiled
from ..matrix import vectors as v
from .scan_layout import LANES

# `_score` has a sum for each of this many queries, which fill twelve of sixteen registers.
_QUERIES = 6


@compiled
def scan(
    queries: Any,
    rows: Any,
    row_starts: Any,
    centers: Any,
    tiles: Any,
    tile_starts: Any,
    distances: Any,
    slots: Any,
) -> None:
    """Compare each cluster's `rows` of the queries with its tiles, and update their heaps.

    A target's slot is its lane, counted from the tile whose number is 0 in `tile_starts`.
    """
    n_dims = queries.shape[1]
    shifted = np.ones((_QUERIES, n_dims + 1), np.float32)
    scores = np.empty((_QUERIES, LANES), np.float32)
    squares, bounds = np.zeros(_QUERIES, np.float32), np.empty(_QUERIES, np.float32)
    for cluster in range(len(centers)):
        for first in range(row_starts[cluster], row_starts[cluster + 1], _QUERIES):
            n_rows = min(_QUERIES, row_starts[cluster + 1] - first)
            bounds[:] = -np.inf
            for at in range(n_rows):
                row = rows[first + at]
                for axis in range(n_dims):
                    shifted[at, axis] = queries[row, axis] - centers[cluster, axis]
                squares[at] = _square(shifted, at, n_dims)
                bounds[at] = distances[row, 0] - squares[at]
            for tile in range(tile_starts[cluster], tile_starts[cluster + 1]):
                masks = _score(shifted, tiles, tile - tile_starts[0], bounds, scores)
                for at in range(n_rows):
                    mask = masks[at]
                    while mask:
                        lane = v.first_lane(mask)
                        mask &= mask - 1
                        if scores[at, lane] < bounds[at]:
                            row, distance = rows[first + at], scores[at, lane] + squares[at]
                            _replace_worst(distances, slots, row, distance, tile * LANES + lane)
                            bounds[at] = distances[row, 0] - squares[at]


@compiled(fastmath=True)
def _square(vectors: Any, row: int, length: int) -> Any:
    total = np.float32(0)
    for axis in range(length):
        total += vectors[row, axis] * vectors[row, axis]
    return total


@compiled(inline="always")
def _replace_worst(distances: Any, slots: Any, row: int, distance: Any, slot: int) -> None:
    at, size = 0, distances.shape[1]
    while 2 * at + 1 < size:
        child = 2 * at + 1
        child += distances[row, min(child + 1, size - 1)] > distances[row, child]
        if distances[row, child] <= distance:
            break
        distances[row, at], slots[row, at] = distances[row, child], slots[row, child]
        at = child
    distances[row, at], slots[row, at] = distance, slot


@compiled(inline="always")
def _score(queries: Any, tiles: Any, tile: int, bounds: Any, scores: Any) -> Any:
    """`scores = queries @ tiles[tile]`, in registers; return bit masks of those under `bounds`."""
    depth = queries.shape[1]
    a = b = c = d = e = f = v.zeros(tiles, LANES)
    for axis in range(depth):
        targets = v.load(tiles, (tile * depth + axis) * LANES, LANES)
        a += targets * queries[0, axis]
        b += targets * queries[1, axis]
        c += targets * queries[2, axis]
        d += targets * queries[3, axis]
        e += targets * queries[4, axis]
        f += targets * queries[5, axis]
    return (
        _keep(a, 0, bounds, scores),
        _keep(b, 1, bounds, scores),
        _keep(c, 2, bounds, scores),
        _keep(d, 3, bounds, scores),
        _keep(e, 4, bounds, scores),
        _keep(f, 5, bounds, scores),
    )


@compiled(inline="always")
def _keep(total: Any, query: int, bounds: Any, scores: Any) -> Any:
    v.store(scores, query * LANES, total)
    return v.below(total, bounds[query])
