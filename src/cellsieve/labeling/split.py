"""From scores to labels: how many case cells are affected, which ones, and in what manner."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from ..results import Design
from ..stats import Floats
from .fraction import affected_fraction
from .shape import effect_shape

# The step of float32 just under 1.
_EDGE = 2.0**-24


@dataclass(frozen=True)
class Split:
    """Estimates that hold whether or not an effect was shown.

    Attributes
    ----------
    fraction, fraction_low, fraction_high
        The share of case cells that are affected, and its 95 % interval.
    is_lower_bound
        Affected and unaffected scores overlap, so the true share may be higher.
    threshold
        Case cells that score this or more are affected.
    shape
        `"two states"`, `"continuum"`, `"one state"` (all cells moved alike) or `"unclear"`.
    shape_p_value
        The test that two states and a continuum fit equally well.
    """

    fraction: float
    fraction_low: float
    fraction_high: float
    is_lower_bound: bool
    threshold: float
    shape: str
    shape_p_value: float


def split_scores(scores: NDArray[Any], design: Design) -> Split:
    """Estimate the affected fraction from held-out scores, and the threshold that labels it."""
    scores = scores.astype(np.float32).astype(np.float64)
    logits = logit(scores.clip(_EDGE, 1 - _EDGE))
    fraction = affected_fraction(logits, design)
    return Split(
        fraction.value,
        fraction.low,
        fraction.high,
        fraction.is_lower_bound,
        _threshold(scores[design.is_case], fraction.value),
        *effect_shape(logits, design),
    )


def _threshold(case_scores: Floats, fraction: float) -> float:
    """Give the cut that labels the number of cells nearest to the fraction, in spite of ties."""
    values, counts = np.unique(case_scores, return_counts=True)
    above_all = np.nextafter(np.float32(values[-1]), np.float32(2))
    labeled = np.append(np.cumsum(counts[::-1])[::-1], 0)
    nearest = np.argmin(np.abs(labeled - fraction * len(case_scores)))
    return float(np.append(values, above_all)[nearest])
