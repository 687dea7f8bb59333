"""The share of case cells that are affected, and its interval.

Under a cut that no affected cell reaches down to, the case cells are the unaffected ones, and
they fall there as often as controls do. So 1 − fraction is the ratio of the two arms' shares.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr, ndtri, softmax, stdtrit

from .arrays import Codes, Floats, dense_codes, weighted_quantiles
from .design import Design

_CONTROL_SHARES = np.concatenate(
    [np.arange(0.2, 0.91, 0.05), [0.925, 0.95, 0.97, 0.98, 0.99, 0.995, 0.999, 1]]
)
_CASE_SHARES = np.linspace(0, 1, 201)
_Z = float(ndtri(0.975))
MODE = dict(c=1.0, k=1.0)


@dataclass(frozen=True)
class Fraction:
    """An estimate with its 95 % interval. Where the states overlap, all three are too low."""

    value: float
    low: float
    high: float
    is_lower_bound: bool


def affected_fraction(position: Floats, design: Design) -> Fraction:
    """Estimate the fraction from held-out scores on the logit scale."""
    case, weights = design.is_case, design.matched_weights
    low_cuts = weighted_quantiles(position[~case], weights[~case], _CONTROL_SHARES)
    high_cuts = np.quantile(position[case], _CASE_SHARES)
    cuts = np.unique(np.concatenate([low_cuts, high_cuts[high_cuts > low_cuts[-1]]]))
    bins = np.searchsorted(cuts, position)
    trust, overlaps = _trust_in_cuts(cuts, bins, position, design)
    below = np.append(np.cumsum(trust[::-1])[::-1], 0).clip(0, 1)[bins]

    replicates = design.replicates if design.has_samples else None
    cases, controls = (
        _Share.of(below[arm], weights[arm], None if replicates is None else replicates[arm])
        for arm in (case, ~case)
    )
    low, high = _ratio_interval(cases, controls)
    value, low, high = np.clip([1 - cases.value / controls.value, 1 - high, 1 - low], 0, 1).tolist()
    return Fraction(value, low, high, overlaps and value < 0.99)


def _trust_in_cuts(
    cuts: Floats, bins: Codes, position: Floats, design: Design
) -> tuple[Floats, bool]:
    """Weight the cuts: a low one is noisy, and a high one misses affected cells."""
    case, weights = design.is_case, design.matched_weights
    in_case, in_control = (
        np.cumsum(np.bincount(bins[arm], weights[arm], len(cuts) + 1))[:-1] for arm in (case, ~case)
    )
    in_control = in_control.clip(1e-3, 1)
    estimates = 1 - in_case / in_control
    n_case, n_control = case.sum(), 1 / (weights[~case] ** 2).sum()
    unaffected = (1 - estimates).clip(1 / n_case, 1)
    odds = (1 - in_control + 1 / n_control) / in_control
    noise = np.sqrt(odds * (unaffected / n_case + unaffected**2 / n_control))

    cautious = estimates - 2 * noise
    pilot = max(estimates[np.argmax(cautious)], 1 / n_case)
    lower, middle, upper = np.quantile(
        position[case], 1 - min(pilot, 1) * np.array([0.75, 0.5, 0.25])
    )
    quartiles = weighted_quantiles(position[~case], weights[~case], np.array([0.25, 0.75]))
    spread = max(upper - lower, np.ptp(quartiles), 1e-9) / 1.349
    missed = pilot * ndtr((cuts - middle) / spread) / in_control
    missed = np.maximum(missed, np.maximum.accumulate(cautious) - estimates)
    risk = (MODE["c"] * missed) ** 2 + noise**2
    trust = softmax(-MODE["k"] * risk / risk.min())
    overlap = in_control[np.searchsorted(cuts, middle - 1.645 * spread).clip(0, len(cuts) - 1)]
    return trust, bool(overlap < 0.95)


@dataclass(frozen=True)
class _Share:
    """A mean of values between 0 and 1, with its 95 % interval."""

    value: float
    low: float
    high: float

    @classmethod
    def of(cls, values: Floats, weights: Floats, replicates: Codes | None) -> "_Share":
        """Take Wilson's interval, at the number of cells that the samples are worth."""
        mean = float(np.clip(weights @ values, 0, 1))
        influence = weights * (values - mean)
        margin = _Z**2 * (influence**2).sum()
        if replicates is not None:
            used = weights > 0
            margin = max(margin, _squared_margin(influence[used], weights[used], replicates[used]))
        binomial = mean * (1 - mean)
        width = margin / binomial if binomial > 1e-12 else _Z**2 * (weights**2).sum()
        centre = (mean + width / 2) / (1 + width)
        half = np.sqrt(width * binomial + width**2 / 4) / (1 + width)
        return cls(mean, centre - half, centre + half)


def _squared_margin(influence: Floats, weights: Floats, replicates: Codes) -> float:
    """Leave out one sample at a time. Samples of unequal size give fewer degrees of freedom."""
    replicates = dense_codes(replicates)
    share = np.bincount(replicates, weights)
    if len(share) == 1:
        return 0.0
    variance = (np.bincount(replicates, influence) ** 2 / (1 - share)).sum()
    freedom = max(1 / (share**2).sum() - 1, 1)
    return float(stdtrit(freedom, 0.975) ** 2 * variance)


def _ratio_interval(top: _Share, bottom: _Share) -> tuple[float, float]:
    """Combine two intervals as Fieller's theorem does, but keeping their skew (MOVER-R)."""
    product = top.value * bottom.value

    def root(top_limit: float, bottom_limit: float) -> tuple[float, float, float]:
        a, c = (
            bottom_limit * (2 * bottom.value - bottom_limit),
            top_limit * (2 * top.value - top_limit),
        )
        return a, c, product + np.sqrt(max(product**2 - a * c, 0))

    _, c, sum_low = root(top.low, bottom.high)
    a, _, sum_high = root(top.high, bottom.low)
    return max(c, 0) / max(sum_low, 1e-30), sum_high / max(a, 1e-30)
