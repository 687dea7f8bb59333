"""Choosing a length scale from the data, and judging one that is given."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.distance import cdist

from ..compute import check_cancelled, notify
from ..errors import InputError, count
from .forms import Decay
from .inputs import Inputs

_SHARE_OF_TARGETS = 0.01
_MIN_CELLS = 15
_MIN_OF_USUAL_DISTANCE = 0.05
_PROBES = 128
_TARGETS = 8192
_TURN = 128
_PAIRS = 400_000_000
# Shares of its own row that a cell may take.
_MOSTLY_SELF = 0.5
_ONLY_SELF = 0.99


def choose_length_scale(decay: Decay, inputs: Inputs) -> float:
    """Return the length scale at which the median cell averages over 1 % of the targets.

    A row averages over `m` cells when its weights sum to `m` times the largest. A share, unlike
    a fixed number, gives a subsample the same length scale as the whole. On a line that is finer
    than any signal needs, and leaves cells in the tails alone, so the scale is at least a
    twentieth of the median distance between cells.
    """
    n_targets = int(inputs.target.sum())
    probes = spread_sample(decay.points, inputs.source, _PROBES)
    n_averaged = float(n_targets)
    if (levels := inputs.levels) is not None:
        sizes = np.bincount(levels[inputs.target], minlength=levels.max() + 1)
        n_averaged = float(np.median(sizes[levels[probes]]))
    wanted = min(max(_MIN_CELLS, _SHARE_OF_TARGETS * n_averaged), (n_averaged + 1) / 2)
    targets = spread_sample(decay.points, inputs.target, _TARGETS)
    costs = _costs(decay, probes, targets, inputs)
    own = np.zeros(len(probes)) if decay.ignore_self else inputs.target[probes].astype(float)
    apart = np.where((costs > 0) & np.isfinite(costs), costs, np.inf).min(axis=1)
    if np.isinf(apart).all():
        return 1.0

    # Cells at one place may outnumber `wanted` at any scale: then stop well under the usual gap.
    low, high = np.median(apart[np.isfinite(apart)]) / 16, costs[np.isfinite(costs)].max() * 16
    nearest = np.where(own > 0, 0, costs.min(axis=1))
    excess = costs - np.where(np.isfinite(nearest), nearest, 0)[:, None]
    thinning = n_targets / len(targets)
    while high > 1.01 * low:
        unit = np.sqrt(low * high)
        weights = np.exp(np.maximum(excess / -unit, -50).astype(np.float32))
        enough = np.median(own + thinning * weights.sum(axis=1)) >= wanted
        low, high = (low, unit) if enough else (unit, high)
    usual = np.median(costs[np.isfinite(costs)])
    if decay.metric == "euclidean":
        high, usual = np.sqrt(high), np.sqrt(2 * usual)
    return float(f"{max(high, _MIN_OF_USUAL_DISTANCE * usual):.3g}")


def check_length_scale(decay: Decay, inputs: Inputs) -> None:
    """Refuse a kernel that is the identity, and report one that comes close."""
    probes = spread_sample(decay.points, inputs.source, _PROBES)
    own = float(np.median(_own_shares(decay, probes, inputs, _MOSTLY_SELF)))
    if own > _MOSTLY_SELF:
        problem = (
            f"With length_scale={decay.length_scale:g}, the median cell takes {own:.1%} of the "
            "weight in its own mean, so K is close to the identity and filtering erases "
            "the data. Raise length_scale, or leave it out to have it chosen "
            f"({choose_length_scale(decay, inputs):.3g} here)."
        )
        if own > _ONLY_SELF:
            raise InputError(problem)
        notify(problem)


def report_isolated(decay: Decay, inputs: Inputs) -> None:
    """Say how many cells lie so far from all others that they are their own mean."""
    n_sources = int(inputs.source.sum())
    affordable = max(_PROBES, _PAIRS // int(inputs.target.sum()))
    probes = spread_sample(decay.points, inputs.source, affordable)
    isolated = _own_shares(decay, probes, inputs, _ONLY_SELF) > _ONLY_SELF
    n_alone = round(isolated.mean() * n_sources)
    inputs.record(n_alone=n_alone)
    if n_alone:
        notify(
            f"No other cell lies near {'about ' * (len(probes) < n_sources)}"
            f"{count(n_alone, 'cell')}, whose filtered values are therefore close to "
            f"{inputs.alone_value}. With ignore_self=True, each is compared with the nearest "
            "cells instead."
        )


def _own_shares(
    decay: Decay, rows: NDArray[np.intp], inputs: Inputs, enough: float
) -> NDArray[np.float64]:
    """Return the share of each row that falls on the cell itself, if that is above `enough`."""
    unit = decay.length_scale ** (2 if decay.metric == "euclidean" else 1)
    targets = np.flatnonzero(inputs.target)
    # Taken in turns, so that the first few stand for all and most rows are settled by them.
    n_turns = -(-len(targets) // _TURN)
    totals = np.ones(len(rows))
    for turn in range(n_turns):
        check_cancelled()
        if not len(unsettled := np.flatnonzero(totals < 1 / enough)):
            break
        costs = _costs(decay, rows[unsettled], targets[turn::n_turns], inputs)
        totals[unsettled] += np.exp(np.maximum(costs / -unit, -50)).sum(axis=1)
    return 1 / totals


def spread_sample(points: NDArray[Any], mask: NDArray[np.bool_], size: int) -> NDArray[np.intp]:
    """Pick cells evenly along one oblique direction, so that their order makes no difference."""
    rows = np.flatnonzero(mask)
    if len(rows) <= size:
        return rows
    along = np.zeros(len(rows))
    for axis in range(min(points.shape[1], 8)):
        along += points[rows, axis] / np.sqrt(axis + 1.0)
    ranks = ((np.arange(size) + 0.5) * len(rows) / size).astype(np.intp)
    return rows[np.argsort(along, kind="stable")[ranks]]


def _costs(
    decay: Decay, rows: NDArray[np.intp], columns: NDArray[np.intp], inputs: Inputs
) -> NDArray[np.float64]:
    """Return minus the log weights at a length scale of one; infinite to itself or other levels."""
    pair = decay.points[rows], decay.points[columns]
    euclidean = decay.metric == "euclidean"
    costs = cdist(*pair, "sqeuclidean") / 2 if euclidean else cdist(*pair, "cityblock")
    if inputs.levels is not None:
        costs[inputs.levels[rows, None] != inputs.levels[columns]] = np.inf
    return np.where(rows[:, None] == columns, np.inf, costs)
