"""The compiled loops of `products`, apart so that numba is imported only when they are needed."""

from typing import Any

from numba import njit


@njit(cache=True, nogil=True, fastmath=True)
def csr_times(data: Any, indices: Any, indptr: Any, narrow: Any, result: Any) -> None:
    """Add the product to `result`, four entries at a time, which spares loads of its row."""
    for row in range(len(result)):
        total, entry, stop = result[row], indptr[row], indptr[row + 1]
        while entry + 4 <= stop:
            a, b = narrow[indices[entry]], narrow[indices[entry + 1]]
            c, d = narrow[indices[entry + 2]], narrow[indices[entry + 3]]
            p, q, r, s = data[entry], data[entry + 1], data[entry + 2], data[entry + 3]
            for column in range(len(total)):
                total[column] += p * a[column] + q * b[column] + r * c[column] + s * d[column]
            entry += 4
        for last in range(entry, stop):
            a, p = narrow[indices[last]], data[last]
            for column in range(len(total)):
                total[column] += p * a[column]


@njit(cache=True, nogil=True, fastmath=True)
def csr_transposed_times(data: Any, indices: Any, indptr: Any, narrow: Any, result: Any) -> None:
    """Add the product to `result`."""
    for row in range(len(narrow)):
        own = narrow[row]
        for entry in range(indptr[row], indptr[row + 1]):
            total, value = result[indices[entry]], data[entry]
            for column in range(len(own)):
                total[column] += value * own[column]
