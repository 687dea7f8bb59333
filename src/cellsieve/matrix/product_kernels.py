"""The compiled loops of `products`, apart so that numba is imported only when they are needed.

Dense rows are whole vectors of 16 lanes. A stretch of one row stays in registers while a sparse
row's entries go by.
"""

from typing import Any

import numpy as np

from ..compute import compiled
from . import vectors as v


def _gather(lanes: int) -> Any:
    @compiled(inline="always")
    def add(entries: Any, narrow: Any, result: Any, row: int, column: int) -> None:
        data, indices, indptr = entries
        width, total = result.shape[1], v.zeros(result, lanes)
        other = total  # Two sums take turns, so that no addition waits for the last one.
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            term = v.load(narrow, indices[entry] * width + column, lanes) * data[entry]
            total, other = other, total + term
        v.add(result, row * width + column, total + other)

    return add


def _scatter(lanes: int) -> Any:
    @compiled(inline="always")
    def add(entries: Any, narrow: Any, result: Any, row: int, column: int) -> None:
        data, indices, indptr = entries
        width = result.shape[1]
        own = v.load(narrow, row * width + column, lanes)
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            v.add(result, indices[entry] * width + column, own * data[entry])

    return add


# Each addition waits for the last one on its register, so the widest stretch that fits is quickest.
_gather_64, _gather_32, _gather_16 = map(_gather, (64, 32, 16))
_scatter_64, _scatter_32, _scatter_16 = map(_scatter, (64, 32, 16))


@compiled
def csr_times(entries: Any, narrow: Any, result: Any) -> None:
    """Add the product to `result`."""
    width = result.shape[1]
    for row in range(len(result)):
        for column in range(0, width - 63, 64):
            _gather_64(entries, narrow, result, row, column)
        if width & 32:
            _gather_32(entries, narrow, result, row, width & -64)
        if width & 16:
            _gather_16(entries, narrow, result, row, width - 16)


@compiled
def csr_transposed_times(entries: Any, narrow: Any, result: Any) -> None:
    """Add the product to `result`."""
    width = result.shape[1]
    for row in range(len(narrow)):
        for column in range(0, width - 63, 64):
            _scatter_64(entries, narrow, result, row, column)
        if width & 32:
            _scatter_32(entries, narrow, result, row, width & -64)
        if width & 16:
            _scatter_16(entries, narrow, result, row, width - 16)


@compiled
def add_by_terms(entries: Any, terms: Any, sums: Any, squares: Any) -> None:
    """Add `terms.T @ rows` to `sums`, and to any `squares` each column's squares and count."""
    data, indices, indptr = entries
    weights, term, starts = terms
    for row in range(len(indptr) - 1):
        own = range(np.uint64(indptr[row]), np.uint64(indptr[row + 1]))
        for at in range(starts[row], starts[row + 1]):
            total, weight = sums[term[at]], np.float64(weights[at])
            for entry in own:
                total[np.uint32(indices[entry])] += weight * data[entry]
        if len(squares):
            for entry in own:
                column, value = np.uint32(indices[entry]), np.float64(data[entry])
                squares[column, 0] += value * value
                squares[column, 1] += value != 0
