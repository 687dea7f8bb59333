"""The compiled scan of `inverted_file`: distances to tiles of targets, and each query's best."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import njit, types
from numba.core import cgutils
from numba.extending import intrinsic

from .scan_layout import LANES

# The sums of this many queries with a tile fill twelve of sixteen registers.
_QUERIES = 6


@njit(cache=True, nogil=True)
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
                        lane = _trailing_zeros(mask)
                        mask &= mask - 1
                        if scores[at, lane] < bounds[at]:
                            row, distance = rows[first + at], scores[at, lane] + squares[at]
                            _replace_worst(distances, slots, row, distance, tile * LANES + lane)
                            bounds[at] = distances[row, 0] - squares[at]


@njit(cache=True, nogil=True, fastmath=True)
def _square(vectors: Any, row: int, length: int) -> Any:
    total = np.float32(0)
    for axis in range(length):
        total += vectors[row, axis] * vectors[row, axis]
    return total


@njit(cache=True, nogil=True, inline="always")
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


def _emit_score(_: Any, queries: Any, tiles: Any, tile: Any, bounds: Any, scores: Any) -> Any:
    """`scores = queries @ tiles[tile]`, in registers; return bit masks of those under `bounds`."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, limits, result = (
            context.make_array(signature.args[at])(context, builder, arguments[at])
            for at in (0, 1, 3, 4)
        )
        vector, integer = ir.VectorType(ir.FloatType(), LANES), ir.IntType(64)
        everywhere = ir.Constant(ir.VectorType(ir.IntType(32), LANES), None)

        def row(array: Any, number: Any) -> Any:
            return builder.gep(builder.bitcast(array.data, vector.as_pointer()), [number])

        def spread(array: Any, number: Any) -> Any:
            value = builder.load(builder.gep(array.data, [number]))
            first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, vector(None), everywhere)

        utilities: Any = cgutils
        depth = builder.extract_value(left.shape, 1)
        sums = [utilities.alloca_once_value(builder, vector(None)) for _ in range(_QUERIES)]
        with utilities.for_range(builder, depth) as loop:
            place = builder.add(builder.mul(arguments[2], depth), loop.index)
            targets = builder.load(row(right, place), align=4)
            for at, total in enumerate(sums):
                factor = spread(left, builder.add(builder.mul(integer(at), depth), loop.index))
                term = builder.fmul(factor, targets, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        masks = []
        for at, total in enumerate(map(builder.load, sums)):
            builder.store(total, row(result, integer(at)), align=4)
            under = builder.fcmp_ordered("<", total, spread(limits, integer(at)))
            masks.append(builder.zext(builder.bitcast(under, ir.IntType(LANES)), integer))
        return context.make_tuple(builder, signature.return_type, masks)

    masks_type = types.UniTuple(types.int64, _QUERIES)  # type: ignore[no-untyped-call]
    return masks_type(queries, tiles, types.int64, bounds, scores), emit


def _emit_trailing_zeros(_: Any, mask: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], ir.IntType(1)(0))

    return types.int64(types.int64), emit


_score: Any = intrinsic(_emit_score)
_trailing_zeros: Any = intrinsic(_emit_trailing_zeros)
