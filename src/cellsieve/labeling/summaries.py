"""Reduce the cells to one row of features a replicate, without looking at the condition."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..results import Design
from ..stats import Codes, Floats, group_sums, spans
from .units import Units

# A cell counts towards a tail by a ramp between these two shares of all cells.
_TAILS = np.array([[0.15, 0.05], [0.04, 0.015], [0.008, 0.002]])
_MIN_TAIL_CELLS = 10
# Means are winsorised at this share, so that a few wild cells do not set their variance.
_WILD = 0.005
_PRIOR_CELLS = 10
_CELLS_FOR_A_CENTER = 20
_CELLS_FOR_QUANTILES = 50_000


@dataclass(frozen=True)
class Features:
    """Units × features, in standard deviations of a cell: the axes' means, then their tails."""

    values: Floats
    n_means: int
    skewness: Floats
    """Of a single cell, for each tail."""


def unit_features(embedding: NDArray[Any], design: Design, units: Units) -> Features:
    """Average, in each unit, every principal axis and the crowding of both its tails."""
    origins = design.stratum_means(embedding, np.ones(len(embedding), dtype=bool))
    cells = np.flatnonzero(units.of_cell >= 0)
    some = cells[:: -(-len(cells) // _CELLS_FOR_QUANTILES)]

    def centered(rows: Codes) -> Floats:
        return np.asarray(embedding[rows] - origins[design.strata[rows]])

    axes = _principal_axes(centered(some))
    lowest, highest = np.quantile(centered(some) @ axes, [_WILD, 1 - _WILD], axis=0)
    means, between, within = _moments(
        lambda rows: (centered(rows) @ axes).clip(lowest, highest), cells, units
    )
    # Shifts are measured against the spread within samples: the total spread grows with the shift.
    variance = within + _PRIOR_CELLS * (between + within) / len(cells)
    shifts = means / np.sqrt(variance / (len(cells) - len(means) + _PRIOR_CELLS)).clip(1e-6)

    # A tail is read from its own sample's centre, if known, so that a donor's shift cannot fill it.
    has_centers = design.has_samples and np.quantile(units.sizes, 0.1) >= _CELLS_FOR_A_CENTER

    def outlying(rows: Codes) -> Floats:
        x, unit = centered(rows) @ axes, units.of_cell[rows]
        sizes = units.sizes[unit, None]
        return (x - means[unit]) * np.sqrt(sizes / (sizes - 1).clip(1)) if has_centers else x

    crowding = _tail_ramps(outlying(some), len(cells))
    tails, between, within = _moments(lambda rows: crowding(outlying(rows)), cells, units)
    spread = np.sqrt((between + within) / len(cells)).clip(0.03)
    return Features(np.hstack([shifts, tails / spread]), axes.shape[1], 1 / spread)


def _moments(
    features: Callable[[Codes], Floats], cells: Codes, units: Units
) -> tuple[Floats, Floats, Floats]:
    """Give the units' means, and the sums of squares between and within units."""
    n_features = features(cells[:1]).shape[1]
    sums, squares = np.zeros((len(units.sizes), n_features)), np.zeros(n_features)
    for span in spans(len(cells)):
        values = features(cells[span])
        sums += group_sums(values, units.of_cell[cells[span]], len(sums))
        squares += np.einsum("ij,ij->j", values, values)
    means = sums / units.sizes[:, None]
    between = units.sizes @ (means - sums.sum(axis=0) / len(cells)) ** 2
    return means, between, (squares - (sums * means).sum(axis=0)).clip(0)


def _tail_ramps(x: Floats, n_cells: int) -> Callable[[Floats], Floats]:
    """Give the function that says, from 0 to 1, how far a cell is into each tail of each axis."""
    tails = _TAILS[: max(1, (_TAILS.mean(axis=1) * n_cells >= _MIN_TAIL_CELLS).sum())]
    starts, ends = np.quantile(x, np.concatenate([tails, 1 - tails]).T, axis=0)
    slopes = np.repeat([-1, 1], len(tails))[:, None] / np.abs(ends - starts).clip(1e-3)

    def ramps(x: Floats) -> Floats:
        depth = x[:, None, :] - starts
        depth *= slopes
        return np.asarray(depth.clip(0, 1, out=depth).reshape(len(x), starts.size))

    return ramps


def _principal_axes(x: Floats) -> Floats:
    """Turn any embedding to its principal axes, along which small populations tend to lie."""
    covariance = x.T @ x / len(x)
    # Equal variances would leave the axes to rounding error: favour the earlier column.
    covariance += np.diag(np.diag(covariance) * np.linspace(0.01, 0, len(covariance)))
    variances, axes = np.linalg.eigh(covariance)
    real = variances > 1e-10 * variances[-1]
    return np.asarray(axes[:, real] / np.sqrt(variances[real]))[:, ::-1]
