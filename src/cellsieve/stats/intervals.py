"""95 % intervals that count samples, for a share and for a ratio of shares."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import special
from scipy.special import ndtri, stdtrit

from .groups import Codes, Floats, dense_codes

_Z = float(ndtri(0.975))


@dataclass(frozen=True)
class Interval:
    """An estimate and its limits."""

    value: float
    low: float
    high: float


def share_interval(
    values: Floats, weights: Floats, replicates: Codes | None, *, for_a_new_sample: bool = False
) -> Interval:
    """Average values from 0 to 1, with Wilson's interval at the cells that samples are worth.

    `for_a_new_sample` widens it to where one more sample of the same kind would fall.
    """
    mean = float(np.clip(weights @ values, 0, 1))
    influence = weights * (values - mean)
    squared_margin = _Z**2 * float(influence @ influence)
    if replicates is not None:
        used = weights > 0
        samples = dense_codes(replicates[used])
        between = _squared_margin(influence[used], weights[used], samples)
        if for_a_new_sample:
            between *= samples.max() + 2
        squared_margin = max(squared_margin, between)
    binomial = mean * (1 - mean)
    width = squared_margin / binomial if binomial > 1e-9 else 0.0
    # Cells that all agree, or nearly, do not show that there is no other kind.
    n_cells = 1 / float(weights @ weights)
    if min(mean, 1 - mean) * n_cells < 5:
        width = max(width, _Z**2 / n_cells)
    center = (mean + width / 2) / (1 + width)
    half = np.sqrt(width * binomial + width**2 / 4) / (1 + width)
    return Interval(mean, min(center - half, mean), max(center + half, mean))


def _squared_margin(influence: Floats, weights: Floats, replicates: Codes) -> float:
    """Use the spread of samples. Samples of unequal size give fewer degrees of freedom."""
    share = np.bincount(replicates, weights)
    if len(share) == 1:
        return 0.0
    variance = (np.bincount(replicates, influence) ** 2 / (1 - share)).sum()
    dof = max(1 / (share @ share) - 1, 1)
    return float(stdtrit(dof, 0.975) ** 2 * variance)


def ratio_interval(top: Interval, bottom: Interval) -> Interval:
    """Combine two intervals as Fieller's theorem does, but keeping their skew (MOVER-R)."""
    product = top.value * bottom.value

    def terms(top_limit: float, bottom_limit: float) -> tuple[float, float, float]:
        above = top_limit * (2 * top.value - top_limit)
        below = bottom_limit * (2 * bottom.value - bottom_limit)
        return above, below, product + np.sqrt(max(product**2 - above * below, 0))

    above, _, low_root = terms(top.low, bottom.high)
    _, below, high_root = terms(top.high, bottom.low)
    value = top.value / bottom.value
    low, high = above / max(low_root, 1e-30), high_root / max(below, 1e-30)
    return Interval(value, min(low, value), max(high, value))


def count_interval(n_affected: Any, n_cells: Any, confidence: float = 0.95) -> tuple[Any, Any]:
    """Give the paper's Beta(x + 1, n − x + 1) interval, widened to hold x / n."""
    shape = n_affected + 1, n_cells - n_affected + 1
    share = n_affected / n_cells
    return (
        np.minimum(special.betaincinv(*shape, (1 - confidence) / 2), share),
        np.maximum(special.betaincinv(*shape, (1 + confidence) / 2), share),
    )
