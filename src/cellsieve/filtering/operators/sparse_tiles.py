"""The tile loop for sparse values, compiled, and so imported only when it is needed.

The weights of `LANES` sources lie side by side, so each stored value of a target costs one
multiply-add on a few vector registers, and its zeros cost nothing.
"""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import njit
from numpy.typing import NDArray

from ...compute import check_cancelled, even_blocks
from ...kernels import Metric
from ...matrix import aligned_zeros, row_kernel

LANES = 128
# The weights of a tile, half a megabyte, stay in the second-level cache.
_TILE_TARGETS = 1024
_MIN_LOG = -60.0
# Weights may outgrow their row's reference by this much before the row is scaled down.
_MAX_LOG = 8.0
_NO_REFERENCE = -1e300

_add_gene = row_kernel(LANES)


def sparse_weighted_means(
    points: NDArray[np.float64],
    own: NDArray[np.intp],
    blocks: Iterable[tuple[int, NDArray[np.float64], Any]],
    n_genes: int,
    metric: Metric,
) -> tuple[NDArray[np.float32], NDArray[np.float64]]:
    """Return what `weighted_means` does, for blocks whose values are CSR."""
    n_rows, n_strips = len(points), -(-len(points) // LANES)
    padded = np.minimum(np.arange(n_strips * LANES), n_rows - 1).reshape(n_strips, LANES)
    places = np.ascontiguousarray(points[padded].transpose(0, 2, 1), np.float64)
    selves = own[padded].astype(np.int64)
    references, totals = np.full(padded.shape, _NO_REFERENCE), np.zeros(padded.shape)
    sums, buffer = aligned_zeros(n_strips, n_genes, LANES), aligned_zeros(_TILE_TARGETS, LANES)
    for start, targets, values in blocks:
        for tile in even_blocks(len(targets), _TILE_TARGETS):
            check_cancelled()
            near, by_gene = (
                np.array(targets[tile.rows], np.float64, order="C"),
                values[tile.rows].tocsc(),
            )
            entries = (
                by_gene.indptr.astype(np.int64),
                by_gene.indices.astype(np.uint16),
                by_gene.data.astype(np.float32, copy=False),
            )
            weights, left_out = buffer[: len(tile)], selves - (start + tile.start)
            for strip in range(n_strips):
                state = references[strip], totals[strip], sums[strip]
                _log_weights(
                    places[strip], near, left_out[strip], metric == "manhattan", *state, weights
                )
                np.exp(weights, out=weights)
                _add_tile(weights, *entries, totals[strip], sums[strip])
    means = np.empty((n_strips, LANES, n_genes), np.float32)
    _divide_and_transpose(sums, totals, means)
    return means.reshape(-1, n_genes)[:n_rows], (references + np.log(totals)).ravel()[:n_rows]


@njit(cache=True, nogil=True)
def _log_weights(
    places: Any,
    targets: Any,
    left_out: Any,
    manhattan: bool,
    references: Any,
    totals: Any,
    sums: Any,
    logs: Any,
) -> None:
    """Fill `logs`, targets × sources, relative to `references`, raising those where need be."""
    peaks = _fill_logs(places, targets, left_out, manhattan, references, logs)
    raised = peaks > references + _MAX_LOG
    if raised.any():
        shrink = np.where(raised, np.exp(np.maximum(references - peaks, _MIN_LOG)), 1.0)
        references[:] = np.where(raised, peaks, references)
        totals *= shrink
        for gene in range(len(sums)):
            for lane in range(LANES):
                sums[gene, lane] *= np.float32(shrink[lane])
        _fill_logs(places, targets, left_out, manhattan, references, logs)


@njit(cache=True, nogil=True, fastmath=True)
def _fill_logs(
    places: Any, targets: Any, left_out: Any, manhattan: bool, references: Any, logs: Any
) -> Any:
    """Return each source's largest log weight. Distances need double precision; weights do not."""
    peaks, row = np.full(LANES, _NO_REFERENCE), np.empty(LANES)
    for number in range(len(targets)):
        target, result = targets[number], logs[number]
        # x·y − |y|²/2 is −|x − y|²/2 up to a constant of the source.
        constant = 0.0
        if not manhattan:
            for place in target:
                constant -= place * place / 2
        row[:] = constant
        for axis in range(len(target)):
            place, along = target[axis], places[axis]
            if manhattan:
                for lane in range(LANES):
                    row[lane] -= abs(along[lane] - place)
            else:
                for lane in range(LANES):
                    row[lane] += along[lane] * place
        for lane in range(LANES):
            log = 2 * _NO_REFERENCE if left_out[lane] == number else row[lane]
            peaks[lane] = max(peaks[lane], log)
            result[lane] = min(max(log - references[lane], _MIN_LOG), -_MIN_LOG)
    return peaks


@njit(cache=True, nogil=True, fastmath=True)
def _add_tile(weights: Any, indptr: Any, indices: Any, data: Any, totals: Any, sums: Any) -> None:
    total = np.zeros(LANES, np.float32)
    for number in range(len(weights)):
        for lane in range(LANES):
            total[lane] += weights[number, lane]
    totals += total
    for gene in range(len(sums)):
        if indptr[gene] < indptr[gene + 1]:
            _add_gene(sums, gene, 0, weights, indices, data, indptr[gene], indptr[gene + 1])


@njit(cache=True, nogil=True, fastmath=True)
def _divide_and_transpose(sums: Any, totals: Any, means: Any) -> None:
    for strip in range(len(sums)):
        for first in range(0, sums.shape[1], 64):
            for lane in range(LANES):
                factor = np.float32(1 / totals[strip, lane])
                for gene in range(first, min(first + 64, sums.shape[1])):
                    means[strip, lane, gene] = sums[strip, gene, lane] * factor
