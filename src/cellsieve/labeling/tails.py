"""The upper tail of a score: each cell's soft membership, and each sample's share."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..matrix import Rows
from ..stats import Floats, evenly, spans
from . import priors
from .units import Units
from .within import Narrow

_CELLS_FOR_QUANTILES, _CACHED_CELLS = 20_000, 2048
# Further out, every membership is 0 or 1, and the odds would leave float32.
_REACH = -12, 30


def robust_scale(scores: Narrow, rows: Rows, way: int = 1) -> tuple[Narrow, Narrow]:
    """Give each column's median, and the spread of the half that a state's tail hardly moves.

    The tail is the upper one, or with `way` −1 the lower, and the spread has its sign.
    """
    # NumPy sorts rows quicker than it finds the quantiles of columns.
    some = np.array(way * scores[evenly(rows, _CELLS_FOR_QUANTILES)].T, np.float32, order="C")
    some.sort()
    low, middle = (some[:, round(share * (some.shape[1] - 1))] for share in (0.16, 0.5))
    return way * middle, way * (np.maximum(middle - low, 0.02 * some.std(axis=1)) + 1e-30)


def soft_tail(x: NDArray[Any], cut: Any) -> Narrow:
    """Give each standardised score's soft membership of the tail above `cut`."""
    # NumPy vectorises `tanh`, and SciPy does not `expit`.
    tail = x - cut
    tail *= priors.STEEPNESS / 2
    np.tanh(tail, out=tail)
    tail *= 0.5
    tail += 0.5
    return np.asarray(tail)


def tail_sums(residuals: Narrow, units: Units, rows: Rows, way: int = 1) -> tuple[Floats, Floats]:
    """Give units × `TAILS` × scores, the sums of `soft_tail`; and its variance over the `rows`."""
    from .tail_kernels import add_tails

    middle, spread = robust_scale(residuals, rows, way)
    sums = np.zeros((len(units) + 1, len(priors.TAILS), residuals.shape[1]))
    squares, cuts = np.zeros(sums.shape[1:]), np.exp(priors.STEEPNESS * priors.TAILS)
    for span in spans(len(rows), _CACHED_CELLS):
        odds = np.ascontiguousarray(residuals[rows[span]], np.float32)
        odds -= middle
        odds /= spread
        np.clip(odds, *_REACH, out=odds)
        odds *= -priors.STEEPNESS
        add_tails(
            np.exp(odds, out=odds), cuts, units.of_cell[rows[span]] + np.intp(1), sums, squares
        )
    return sums[1:], (squares / len(rows) - (sums.sum(axis=0) / len(rows)) ** 2).clip(0)


def tail_shares(residuals: Narrow, units: Units, rows: Rows, way: int) -> Floats:
    """Give units × tails × scores: the log of each unit's share, in standard deviations of a cell.

    The log is linear below a fifth of a cell, so that it is nearly unbiased in small samples.
    """
    (counts, variance), sizes = tail_sums(residuals, units, rows, way), units.sizes[:, None, None]
    expected = sizes * (counts.sum(axis=0) + 1) / sizes.sum()
    base = 1.3 * expected + 0.2
    log = np.log1p((counts - expected) / base) * base / sizes
    return np.asarray(log / np.sqrt(variance + 1 / len(rows)))
