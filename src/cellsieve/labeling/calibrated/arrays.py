"""Array types, and sums that never copy a million cells whole."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csc_array

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]
Mask = NDArray[np.bool_]

_ROWS_AT_ONCE = 8192


def spans(n_rows: int) -> Iterator[slice]:
    """Cut rows into pieces whose float64 copies are small."""
    return (slice(start, start + _ROWS_AT_ONCE) for start in range(0, n_rows, _ROWS_AT_ONCE))


def dense_codes(values: NDArray[Any]) -> Codes:
    """Number the distinct values 0, 1, 2, ... in sorted order."""
    return np.unique(values, return_inverse=True)[1]


def group_sums(values: Floats, group: Codes, n_groups: int) -> Floats:
    """Add up the rows of each group."""
    n_rows = len(group)
    members = csc_array((np.ones(n_rows), group, np.arange(n_rows + 1)), (n_groups, n_rows))
    return np.asarray(members @ values)


def shuffled_ranks(group: Codes, rng: np.random.Generator) -> Codes:
    """Number the rows of each group 0, 1, 2, ... in random order."""
    order = np.argsort(group + rng.random(len(group)))
    sizes = np.bincount(group)
    ranks = np.empty(len(group), dtype=np.intp)
    ranks[order] = np.arange(len(group)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
    return ranks


def weighted_quantiles(values: Floats, weights: Floats, shares: Floats) -> Floats:
    """Give the values under which these shares of the weight lie."""
    order = np.argsort(values)
    below = np.cumsum(weights[order]) - weights[order] / 2
    return np.asarray(np.interp(shares * weights.sum(), below, values[order]))
