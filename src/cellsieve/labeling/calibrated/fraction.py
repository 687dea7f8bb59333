"""The share of case cells that are affected.

Under a cut that no affected cell reaches down to, the case cells are the unaffected ones, and
they fall there as often as controls do. So 1 − fraction is the ratio of the two arms' shares.
A low cut is noisy and a high one misses affected cells: cuts are averaged by their likely error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from .arrays import Codes, Floats, weighted_quantiles
from .design import Design
from .drift import donor_drift
from .interval import ratio_interval, share_interval

_CONTROL_SHARES = np.append(np.linspace(0.5, 0.9, 9), [0.925, 0.95, 0.97, 0.98, 0.99, 0.995, 1])
_CASE_SHARES = np.linspace(0, 1, 201)
_QUARTILES = np.array([0.25, 0.5, 0.75])
_QUARTILE_RANGE = 2 * float(ndtri(0.75))
# The states overlap if more than this share of each lies beyond any cut between them.
_OVERLAP = 0.025
# Missed cells are judged from a guess that leaves them out, so they count double.
_COST_OF_MISSING = 2
# Averaging over many cuts steadies the estimate: a weight halves at this many least risks.
_HALVING_RISK = 2


@dataclass(frozen=True)
class Fraction:
    """An estimate with its 95 % interval. Where the states overlap, all three may be too low."""

    value: float
    low: float
    high: float
    is_lower_bound: bool


def affected_fraction(position: Floats, design: Design) -> Fraction:
    """Estimate the fraction from held-out scores on the logit scale."""
    case, weights = design.is_case, design.matched_weights
    low_cuts = weighted_quantiles(position[~case], weights[~case], _CONTROL_SHARES)
    high_cuts = np.quantile(position[case], _CASE_SHARES)
    cuts = np.unique(np.append(low_cuts, high_cuts[high_cuts > low_cuts[-1]]))
    bins = np.searchsorted(cuts, position)
    trust, overlaps = _trust_in_cuts(cuts, bins, position, design)
    below = np.append(np.cumsum(trust[::-1])[::-1], 0).clip(0, 1)[bins]

    replicates = design.replicates if design.has_samples else None
    cases, controls = (
        share_interval(below[arm], weights[arm], None if replicates is None else replicates[arm])
        for arm in (case, ~case)
    )
    left = ratio_interval(cases, controls)
    value, low, high = (1 - np.clip([left.value, left.high, left.low], 0, 1)).tolist()
    return Fraction(value, low, high, overlaps and 0 < value < 0.99)


def _trust_in_cuts(
    cuts: Floats, bins: Codes, position: Floats, design: Design
) -> tuple[Floats, bool]:
    """Give weights that sum to 1, and whether affected and unaffected scores overlap."""
    case, weights = design.is_case, design.matched_weights
    in_case, in_control = (
        np.cumsum(np.bincount(bins[arm], weights[arm], len(cuts) + 1))[:-1] for arm in (case, ~case)
    )
    in_control = in_control.clip(1e-3, 1)
    estimates = 1 - in_case / in_control
    noise = _noise(estimates, in_control, donor_drift(position, design), design)

    # A first guess says where the affected cells lie, and so how many of them each cut misses.
    guess = np.clip(estimates[np.argmax(estimates - 2 * noise)], 1 / case.sum(), 1)
    lower, middle, upper = np.quantile(position[case], 1 - guess * _QUARTILES[::-1])
    of_controls = weighted_quantiles(position[~case], weights[~case], _QUARTILES)
    spread = max(upper - lower, np.ptp(of_controls), 1e-9) / _QUARTILE_RANGE
    reach = ndtr((cuts - middle) / spread)
    # The guess may have seen only the strongest of several states.
    proven = np.maximum.accumulate(estimates - 2 * noise) - estimates
    missed = np.maximum(guess * reach / in_control, proven)
    risk = (_COST_OF_MISSING * missed) ** 2 + noise**2
    overlaps = np.maximum(reach, 1 - in_control).min() > _OVERLAP
    trust = np.exp2(-risk / risk.min() / _HALVING_RISK)
    return trust / trust.sum(), bool(overlaps)


def _noise(estimates: Floats, in_control: Floats, drift: float, design: Design) -> Floats:
    """Give the error that comes from where unaffected cells and their donors happen to fall."""
    n_case = design.is_case.sum()
    n_control = 1 / (design.matched_weights[~design.is_case] ** 2).sum()
    unaffected = (1 - estimates).clip(1 / n_case, 1)
    odds = (1 - in_control + 1 / n_control) / in_control
    of_cells = odds * (unaffected / n_case + unaffected**2 / n_control)
    z = ndtri(in_control.clip(None, 1 - 0.5 / n_control))
    of_donors = drift * unaffected * np.exp(-(z**2) / 2) / np.sqrt(2 * np.pi) / in_control
    return np.asarray(np.sqrt(of_cells + of_donors**2))
