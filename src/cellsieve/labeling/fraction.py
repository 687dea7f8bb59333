"""The share of case cells that are affected.

Under a cut that no affected cell reaches down to, the case cells are the unaffected ones, and
they fall there as often as controls do. So 1 − fraction is the ratio of the two arms' shares.
A low cut is noisy and a high one misses affected cells: cuts are averaged by their likely error.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri

from ..results import Design
from ..stats import (
    Codes,
    Floats,
    Interval,
    Mask,
    ratio_interval,
    share_interval,
    weighted_quantiles,
)
from .drift import donor_drift

_CONTROL_SHARES = np.append(np.linspace(0.5, 0.9, 9), [0.925, 0.95, 0.97, 0.98, 0.99, 0.995, 1])
_CASE_SHARES = np.linspace(0, 1, 201)
_QUARTILES = np.array([0.25, 0.5, 0.75])
_QUARTILE_RANGE = 2 * float(ndtri(0.75))
# The states overlap if more than this share of each lies beyond any cut between them.
_OVERLAP = 0.025
# A state stands apart if it has this many cells, and few strays in the gap for each of them.
_MIN_IN_A_STATE, _STRAYS = 10, 0.15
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


def affected_fraction(logits: Floats, design: Design) -> Fraction:
    """Estimate the fraction from held-out scores on the logit scale."""
    case, weights = design.is_case, design.matched_weights
    low_cuts = weighted_quantiles(logits[~case], weights[~case], _CONTROL_SHARES)
    high_cuts = np.quantile(logits[case], _CASE_SHARES)
    cuts = np.unique(np.append(low_cuts, high_cuts[high_cuts > low_cuts[-1]]))
    bins = np.searchsorted(cuts, logits)
    trust, overlaps = _trust_in_cuts(cuts, bins, logits, design)
    below = np.append(np.cumsum(trust[::-1])[::-1], 0).clip(0, 1)[bins]

    def share_below(arm: Mask) -> Interval:
        if not design.has_samples:
            return share_interval(below[arm], weights[arm], None)
        # A lone sample shows no spread of its own, so the other arm's stands in for it.
        faces_one = bool(np.ptp(design.replicates[~arm]) == 0)
        return share_interval(
            below[arm], weights[arm], design.replicates[arm], for_a_new_sample=faces_one
        )

    left = ratio_interval(share_below(case), share_below(~case))
    value, low, high = (1 - np.clip([left.value, left.high, left.low], 0, 1)).tolist()
    return Fraction(value, low, high, overlaps and 0 < value < 0.99)


def _trust_in_cuts(
    cuts: Floats, bins: Codes, logits: Floats, design: Design
) -> tuple[Floats, bool]:
    """Give weights that sum to 1, and whether affected and unaffected scores overlap."""
    case, weights = design.is_case, design.matched_weights
    in_case, in_control = (
        np.cumsum(np.bincount(bins[arm], weights[arm], len(cuts) + 1), dtype=np.float64)[:-1]
        for arm in (case, ~case)
    )
    in_control = in_control.clip(1e-3, 1)
    estimates = 1 - in_case / in_control
    noise = _noise(estimates, in_control, donor_drift(logits, design), design)

    # A first guess says where the affected cells lie, and so how many of them each cut misses.
    of_controls = weighted_quantiles(logits[~case], weights[~case], _QUARTILES)
    spread = max(float(np.ptp(of_controls)) / _QUARTILE_RANGE, 1e-9)
    apart = _share_beyond_a_gap(logits[case], logits[~case], spread)
    # Once a state stands apart, it takes stronger proof to count further cells as affected.
    proven = estimates - (3.5 if apart else 2) * noise
    guess = apart or np.clip(estimates[np.argmax(proven)], 1 / case.sum(), 1)
    lower, middle, upper = np.quantile(logits[case], 1 - guess * _QUARTILES[::-1])
    reach = ndtr((cuts - middle) / max((upper - lower) / _QUARTILE_RANGE, spread))

    # The guess may have seen only the strongest of several states.
    missed = np.maximum(guess * reach / in_control, np.maximum.accumulate(proven) - estimates)
    risk = (_COST_OF_MISSING * missed) ** 2 + noise**2
    if apart:
        risk += (estimates - max(apart, proven.max())).clip(0) ** 2
    trust = np.exp2(-risk / risk.min() / _HALVING_RISK)
    overlap = max(np.maximum(reach, 1 - in_control).min(), proven.max() - guess)
    return trust / trust.sum(), bool(overlap > _OVERLAP)


def _share_beyond_a_gap(cases: Floats, controls: Floats, width: float) -> float:
    """Give the share of case cells above a nearly empty gap and nearly all controls, or 0."""
    cases, controls = np.sort(cases), np.sort(controls)
    n_above = len(cases) - np.searchsorted(cases, cases)
    n_in_gap = len(cases) - np.searchsorted(cases, cases - width) - n_above
    n_by_chance = len(cases) * (1 - np.searchsorted(controls, cases - width / 2) / len(controls))
    is_apart = (n_above >= _MIN_IN_A_STATE) & (n_in_gap + n_by_chance <= _STRAYS * n_above)
    if not is_apart.any():
        return 0.0
    emptiest = np.argmin(np.where(is_apart, (n_in_gap + n_by_chance + 1) / n_above, np.inf))
    return float(n_above[emptiest] / len(cases))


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
