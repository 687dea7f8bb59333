"""The tile loop for sparse values, compiled, and so imported only when it is needed.

The weights of `LANES` sources lie side by side, so each stored value of a target costs one
multiply-add on a few vector registers, and its zeros cost nothing.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ...compute import check_cancelled, even_blocks
from ...kernels import Metric
from ...matrix import aligned_zeros, row_kernel

# Eight of the sixteen registers that most processors have.
LANES = 64
# A tile's weights stay in the nearest caches if it is small, but each gene needs enough entries
# in it to pay for loading its sums.
_TILE_TARGETS, _ENTRIES_A_GENE = (256, 1024), 25
_TILES_A_CALL = 32
# Logs are to base 2.
_MIN_LOG = np.float32(-86)
# Weights may outgrow their row's reference by this much before the row is scaled down.
_MAX_LOG = 12.0
_POWER_SERIES = tuple(np.float32(math.log(2) ** n / math.factorial(n)) for n in range(6, -1, -1))

_add_gene = row_kernel(LANES)


def sparse_weighted_means(
    points: NDArray[np.float64],
    own: NDArray[np.intp],
    blocks: Iterable[tuple[int, NDArray[np.float64], Any]],
    n_genes: int,
    metric: Metric,
    dtype: Any,
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Return what `weighted_means` does, for blocks whose values are CSR.

    Distances are computed in `dtype`.
    """
    n_rows, n_strips, manhattan = len(points), -(-len(points) // LANES), metric == "manhattan"
    padded = np.minimum(np.arange(n_strips * LANES), n_rows - 1).reshape(n_strips, LANES)
    if not manhattan:
        points = np.column_stack([points, np.ones(n_rows)])
    places = np.ascontiguousarray(points[padded].transpose(0, 2, 1) / math.log(2), dtype)
    selves = own[padded].astype(np.int64)
    references, totals = np.full(padded.shape, np.finfo(dtype).min / 4), np.zeros(padded.shape)
    sums = aligned_zeros(n_strips, n_genes, LANES)
    for start, targets, values in blocks:
        if manhattan:
            near = targets / math.log(2)
        else:  # x·y − |y|²/2 is −|x − y|²/2 up to a constant of the source.
            near = np.column_stack([targets, (targets**2).sum(axis=1) / -2])
        near = np.ascontiguousarray(near, dtype)
        wanted = _ENTRIES_A_GENE * len(targets) * n_genes // max(values.nnz, 1)
        weights = aligned_zeros(int(np.clip(wanted, *_TILE_TARGETS)), LANES)
        data, genes = np.array(values.data, np.float32), np.array(values.indices, np.int32)
        for run in even_blocks(len(targets), _TILES_A_CALL * len(weights)):
            indptr = values.indptr[run.start : run.stop + 1].astype(np.int64)
            entries: tuple[Any, Any, Any] = _by_tile_and_gene(
                indptr, genes, data, len(weights), n_genes
            )
            left_out = selves - (start + run.start)
            for strip in range(n_strips):
                check_cancelled()
                state = references[strip], totals[strip], sums[strip]
                sides = places[strip], near[run.rows], left_out[strip]
                _add_tiles(*sides, manhattan, *entries, *state, weights)
    means = _divide_and_transpose(sums, totals)
    log_totals = references.astype(np.float64) * math.log(2) + np.log(totals)
    return means.reshape(n_strips * LANES, n_genes)[:n_rows], log_totals.ravel()[:n_rows]


@njit(cache=True, nogil=True)
def _by_tile_and_gene(indptr: Any, genes: Any, data: Any, size: int, n_genes: int) -> Any:
    """Turn CSR rows into CSC tiles of `size` rows, one after another."""
    n_rows = len(indptr) - 1
    starts = np.zeros(-(-n_rows // size) * n_genes + 2, np.int64)
    for row in range(n_rows):
        counts = starts[row // size * n_genes + 2 :]
        for gene in genes[indptr[row] : indptr[row + 1]]:
            counts[np.uint32(gene)] += 1
    starts = np.cumsum(starts)
    rows, values = np.empty(starts[-1], np.uint16), np.empty(starts[-1], np.float32)
    for row in range(n_rows):
        ends, inside = starts[row // size * n_genes + 1 :], row % size
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            gene = np.uint32(genes[entry])
            place = np.uint64(ends[gene])
            rows[place], values[place] = inside, data[entry]
            ends[gene] += 1
    return starts, rows, values


@njit(cache=True, nogil=True)
def _add_tiles(
    places: Any,
    targets: Any,
    left_out: Any,
    manhattan: bool,
    starts: Any,
    rows: Any,
    values: Any,
    references: Any,
    totals: Any,
    sums: Any,
    weights: Any,
) -> None:
    """Add these targets to the `totals` and `sums` of one strip of sources."""
    size, n_genes = len(weights), len(sums)
    buffer = np.empty((size, LANES), places.dtype)
    for tile, first in enumerate(range(0, len(targets), size)):
        near = targets[first : first + size]
        logs = buffer[: len(near)]
        if manhattan:
            _fill_manhattan(near, places, logs)
        else:
            np.dot(near, places, logs)
        for lane in range(LANES):
            if 0 <= left_out[lane] - first < len(near):
                logs[left_out[lane] - first, lane] = -np.inf
        total = _fill_weights(logs, references, weights)
        if total.max() > len(near) * 2**_MAX_LOG or not totals.all():
            _raise_references(logs, references, totals, sums)
            total = _fill_weights(logs, references, weights)
        totals += total
        ends = starts[tile * n_genes :]
        for gene in range(n_genes):
            if ends[gene] < ends[gene + 1]:
                _add_gene(sums, gene, 0, weights, rows, values, ends[gene], ends[gene + 1])


@njit(cache=True, nogil=True, fastmath=True)
def _fill_manhattan(targets: Any, places: Any, logs: Any) -> None:
    logs[:] = 0
    for number in range(len(targets)):
        for axis in range(len(places)):
            place = targets[number, axis]
            for lane in range(LANES):
                logs[number, lane] -= abs(places[axis, lane] - place)


@njit(cache=True, nogil=True, fastmath={"contract", "nnan", "nsz"})
def _fill_weights(logs: Any, references: Any, weights: Any) -> Any:
    """Fill `weights` relative to `references`, and return each source's total.

    The power is a series, since numba has no vectorised exponential.
    """
    total = np.zeros(LANES, np.float32)
    for number in range(len(logs)):
        for lane in range(LANES):
            log = min(max(np.float32(logs[number, lane] - references[lane]), _MIN_LOG), -_MIN_LOG)
            whole, weight = np.rint(log), np.float32(0)
            for term in _POWER_SERIES:
                weight = weight * (log - whole) + term
            weight *= np.int32((np.int32(whole) + 127) << 23).view(np.float32)
            weights[number, lane] = weight
            total[lane] += weight
    return total


@njit(cache=True, nogil=True)
def _raise_references(logs: Any, references: Any, totals: Any, sums: Any) -> None:
    """Make each source's largest log so far its reference, and scale its sums down to match."""
    peaks = references.copy()
    for row in logs:
        np.maximum(peaks, row, peaks)
    shrink = np.exp2(np.maximum(references - peaks, _MIN_LOG)).astype(np.float32)
    references[:] = peaks
    totals *= shrink
    for gene in range(len(sums)):
        for lane in range(LANES):
            sums[gene, lane] *= shrink[lane]


@njit(cache=True, nogil=True, fastmath=True)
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
