"""The tile loop for sparse values, compiled, and so imported only when it is needed.

The weights of `LANES` sources lie side by side, so each stored value of a target costs one
multiply-add on a few vector registers, and its zeros cost nothing.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial
from numpy.typing import NDArray

from ...compute import check_cancelled, compiled, even_blocks
from ...kernels import Metric
from ...matrix import TILE_LANES as LANES
from ...matrix import Tiles, add_to_genes, aligned_zeros
from ...matrix import vectors as v

# All strips pass over a run of tiles, which stays in the last cache. A job can stop between runs.
_ENTRIES_A_RUN, _MAX_TILES_A_RUN = 1_000_000, 32
# Logs are to base 2.
_MIN_LOG = np.float32(-86)
# Weights may outgrow their row's reference by this much before the row is scaled down.
_MAX_LOG = 12.0
# 2 to a power from −0.5 to 0.5, to within 2e-7; the highest term first.
_POWER = tuple(
    Chebyshev.interpolate(np.exp2, 5, [-0.5, 0.5]).convert(kind=Polynomial).coef[::-1].astype("f4")
)
# With more, the polynomial's terms would not stay in registers.
_POWER_LANES = 16


def sparse_weighted_means(
    points: NDArray[np.float64],
    own: NDArray[np.intp],
    blocks: Iterable[tuple[int, NDArray[np.float64], Any]],
    n_genes: int,
    metric: Metric,
    dtype: Any,
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Return what `weighted_means` does, for blocks whose values are CSR or `Tiles`.

    Distances are computed in `dtype`.
    """
    n_rows, n_strips, manhattan = len(points), -(-len(points) // LANES), metric == "manhattan"
    padded = np.minimum(np.arange(n_strips * LANES), n_rows - 1).reshape(n_strips, LANES)
    if not manhattan:
        points = np.column_stack([points, np.ones(n_rows)])
    places = aligned_zeros(n_strips, points.shape[1], LANES, dtype=dtype)
    places[:] = points[padded].transpose(0, 2, 1) / math.log(2)
    selves = own[padded].astype(np.int64)
    references, totals = np.full(padded.shape, np.finfo(dtype).min / 4), np.zeros(padded.shape)
    sums = aligned_zeros(n_strips, n_genes, LANES)
    for start, targets, values in blocks:
        if manhattan:
            near = targets / math.log(2)
        else:  # x·y − |y|²/2 is −|x − y|²/2 up to a constant of the source.
            near = np.column_stack([targets, (targets**2).sum(axis=1) / -2])
        near = np.ascontiguousarray(near, dtype)
        tiles = values if isinstance(values, Tiles) else Tiles.of(values)
        weights, n_tiles = aligned_zeros(tiles.size, LANES), -(-len(targets) // tiles.size)
        a_run = np.clip(_ENTRIES_A_RUN * n_tiles // max(tiles.n_entries, 1), 1, _MAX_TILES_A_RUN)
        sides = places, near, selves - start, manhattan
        for run in even_blocks(n_tiles, int(a_run)):
            check_cancelled()
            _add_run(*sides, tiles.arrays, run.start, run.stop, references, totals, sums, weights)
    means = _divide_and_transpose(sums, totals)
    log_totals = references.astype(np.float64) * math.log(2) + np.log(totals)
    return means.reshape(n_strips * LANES, n_genes)[:n_rows], log_totals.ravel()[:n_rows]


@compiled
def _add_run(
    places: Any,
    targets: Any,
    left_out: Any,
    manhattan: bool,
    tiles: Any,
    start: int,
    stop: int,
    references: Any,
    totals: Any,
    sums: Any,
    weights: Any,
) -> None:
    """Add the tiles from `start` to `stop` to the `totals` and `sums` of each strip of sources."""
    size = len(weights)
    for strip in range(len(sums)):
        for tile in range(start, stop):
            first = tile * size
            near = targets[first : first + size]
            pairs = places[strip], near, _barred(left_out[strip], first, near), manhattan
            total = _fill_weights(pairs, references[strip], weights)
            if total.max() > len(near) * 2**_MAX_LOG or not totals[strip].all():
                _raise_references(pairs, references[strip], totals[strip], sums[strip])
                total = _fill_weights(pairs, references[strip], weights)
            totals[strip] += total
            add_to_genes(tiles, tile, weights, sums[strip])


@compiled
def _barred(left_out: Any, first: int, near: Any) -> Any:
    """Return what to add to a tile's logs to leave targets out; no rows if it has none of them."""
    barred = np.zeros((0, LANES), near.dtype)
    for lane in range(LANES):
        if first <= left_out[lane] < first + len(near):
            if not len(barred):
                barred = np.zeros((len(near), LANES), near.dtype)
            barred[left_out[lane] - first, lane] = -np.inf
    return barred


@compiled(inline="always")
def _logs(pairs: Any, number: int) -> Any:
    """Return the log weights of one target, for all sources of the strip."""
    places, targets, barred, manhattan = pairs
    logs = v.load(barred, number * LANES, LANES) if len(barred) else v.zeros(places, LANES)
    if manhattan:
        for axis in range(len(places)):
            logs -= v.absolute(v.load(places, axis * LANES, LANES) - targets[number, axis])
    else:
        for axis in range(len(places)):
            logs += v.load(places, axis * LANES, LANES) * targets[number, axis]
    return logs


@compiled
def _fill_weights(pairs: Any, references: Any, weights: Any) -> Any:
    """Fill `weights` relative to `references`, and return each source's total.

    The power is a polynomial, since numba has no vectorised exponential.
    """
    n_targets, totals = len(pairs[1]), np.empty(LANES, np.float32)
    for number in range(n_targets):
        logs = v.single(_logs(pairs, number) - v.load(references, 0, LANES))
        v.store(weights, number * LANES, v.minimum(v.maximum(logs, _MIN_LOG), -_MIN_LOG))
    for first in range(0, LANES, _POWER_LANES):
        total = v.zeros(weights, _POWER_LANES)
        for index in range(first, n_targets * LANES, LANES):
            logs = v.load(weights, index, _POWER_LANES)
            whole = v.rounded(logs)
            rest = logs - whole
            weight = rest * _POWER[0] + _POWER[1]
            for term in _POWER[2:]:
                weight = weight * rest + term
            weight = v.ldexp(weight, whole)
            v.store(weights, index, weight)
            total += weight
        v.store(totals, first, total)
    return totals


@compiled
def _raise_references(pairs: Any, references: Any, totals: Any, sums: Any) -> None:
    """Make each source's largest log so far its reference, and scale its sums down to match."""
    peaks = references.copy()
    for number in range(len(pairs[1])):
        v.store(peaks, 0, v.maximum(v.load(peaks, 0, LANES), _logs(pairs, number)))
    shrink = np.exp2(np.maximum(references - peaks, _MIN_LOG)).astype(np.float32)
    references[:] = peaks
    totals *= shrink
    for gene in range(len(sums)):
        for lane in range(LANES):
            sums[gene, lane] *= shrink[lane]


@compiled(fastmath=True)
def _divide_and_transpose(sums: Any, totals: Any) -> Any:
    """Return strips × sources × genes, in the memory of `sums`."""
    n_strips, n_genes, _ = sums.shape
    means = sums.reshape(n_strips, LANES, n_genes)
    for strip in range(n_strips):
        own = sums[strip].copy()
        for first in range(0, n_genes, 64):
            for lane in range(LANES):
                factor = np.float32(1 / totals[strip, lane])
                for gene in range(first, min(first + 64, n_genes)):
                    means[strip, lane, gene] = own[gene, lane] * factor
    return means
