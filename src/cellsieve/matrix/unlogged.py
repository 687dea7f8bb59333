"""Tell fractions that were never logged, such as SoupX's counts, from logs by their shape."""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .sources import Matrix

_MIN_CELLS = 20
_MIN_PEAK = 20


def unlogged_sign(cells: Matrix) -> str | None:
    """Say what shows that some cells' values, none negative, are not logs; None if nothing does."""
    rows = sparse.csr_array(cells, dtype=np.float64)
    rows = rows[rows.sum(axis=1) > 0]
    # Each value counts once, since the logs of a cell's ones are a peak too, wherever they fall.
    distinct = np.unique(rows.data)
    # Corrections only take away. The log2 of their counts has cliffs at 1 and 2 too, and between.
    at_one, at_two, between = (_has_cliff(distinct, at) for at in (1, 2, np.log2(3)))
    if _peaks_at_whole_numbers(distinct) or (at_one and at_two and not between):
        return "gather at whole numbers"
    if rows.shape[0] < _MIN_CELLS:
        return None
    spread = np.log(rows.sum(axis=1)).std()
    if spread < 1e-4 and np.ptp(np.diff(rows.indptr)):
        return "add up to the same total in every cell"
    # Undoing a log gives totals that vary as depths do. From counts, the top gene explodes.
    # Base 2 is the mildest of the bases in use.
    undone = np.log((rows * np.log(2)).expm1().sum(axis=1)).std()
    return "have the long tail of counts" if undone > max(1, 3 * spread) else None


def _has_cliff(distinct: NDArray[np.float64], at: float) -> bool:
    below, above = np.histogram(distinct, at + 1e-6 + np.array([-0.15, 0, 0.15]))[0]
    return bool(below >= _MIN_PEAK and below > 3 * above)


def _peaks_at_whole_numbers(distinct: NDArray[np.float64]) -> bool:
    """A small correction either way leaves peaks at 1 and 2, and a trough between them."""
    one, trough, two = np.histogram(distinct, [0.7, 1.1, 1.2, 1.6, 1.7, 2.1])[0][::2]
    return bool(two >= _MIN_PEAK and one > 4 * trough and two > 2 * trough)
