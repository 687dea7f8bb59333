"""Two states, or a continuum?

A case cell's score is a control's score plus a shift. In two states the shift is zero or close
to one value. In a continuum it takes every value from zero up. Both families are fitted, with
the real distribution of control scores as the noise, and compared by Vuong's test.
"""

from functools import cache

import numpy as np
from scipy.special import betainc, ndtr, stdtr

from ..results import Design
from ..stats import Codes, Floats, dense_codes, weighted_quantiles

_N_BINS = 120
_N_SIZES = 72
_SHARES = np.array([0.005, 0.01, 0.02, 0.03, 0.04, *np.linspace(0.05, 0.95, 37), 0.98, 1])
# How much the shift varies among affected cells, relative to its mean.
_STATE_WIDTHS = (0.01, 0.1, 0.18, 0.26)
# Beta distributions of the shift: even, fading and fading fast; then humped and rising. Those two
# hold for all cells or none, since beside unshifted cells they would leave the gap of two states.
_FADING, _RISING = ((1, 1), (1, 2), (1, 5)), ((2, 2), (2, 1))
# Any cell may be an outlier, so that none decides the test alone.
_OUTLIERS = 1e-3
# Two-sided: each shape is named wrongly at most one time in twenty.
_LEVEL = 0.1
# Where both families fit equally, Vuong's ratio is noise over noise.
_MIN_LOG_RATIO = 3.0
# The variance between samples is averaged with that of cells, which counts as this many samples.
_PRIOR_SAMPLES = 4


def effect_shape(logits: Floats, design: Design) -> tuple[str, float]:
    """Name the shape that fits better, or "unclear", with the p-value of an equal fit."""
    case, weights = design.is_case, design.matched_weights
    low, high = np.quantile(logits[~case], 0.002), np.quantile(logits, 0.9995)
    spread = np.ptp(weighted_quantiles(logits[~case], weights[~case], np.array([0.25, 0.75])))
    if high <= low or spread == 0:
        return "unclear", np.nan
    width = (high - low) / (_N_BINS - 1)
    bins = np.rint((logits - low) / width).clip(0, _N_BINS - 1).astype(np.intp)
    counts = np.bincount(bins[case], minlength=_N_BINS).astype(np.float64)
    # Silverman's rule.
    bandwidth = 0.7 * spread / width * (weights[~case] ** 2).sum() ** 0.2
    controls = np.bincount(bins[~case], weights[~case], _N_BINS).astype(np.float64)
    shifted = _shifted(controls, bandwidth)
    (two, share), *gradients = (_best_fit(counts, shifted, *family) for family in _families())
    graded = max((logs for logs, _ in gradients), key=lambda logs: float(logs @ counts))

    gain = (two - graded)[bins[case]]
    p_value = _vuong(gain, dense_codes(design.replicates[case]))
    if p_value > _LEVEL or abs(gain.sum()) < _MIN_LOG_RATIO:
        return "unclear", p_value
    if gain.sum() < 0:
        return "continuum", p_value
    return "one state" if share > 0.96 else "two states", p_value


@cache
def _families() -> list[tuple[Floats, Floats]]:
    """Give the distributions of a shift in bins, and its shares: of states, then of gradients."""
    edges = np.append(np.arange(_N_BINS - 1) + 0.5, np.inf)
    relative = edges / np.geomspace(3, 1.5 * _N_BINS, _N_SIZES)[:, None]
    states = np.vstack([ndtr((relative - 1) / width) for width in _STATE_WIDTHS])
    fading, rising = (
        np.vstack([betainc(a, b, relative.clip(0, 1)) for a, b in each])
        for each in (_FADING, _RISING)
    )
    families = (states, _SHARES), (fading, _SHARES), (rising, _SHARES[-1:])
    return [(np.diff(below, prepend=0), shares) for below, shares in families]


def _shifted(histogram: Floats, bandwidth: float) -> Floats:
    """Give the smoothed distribution of control scores moved up by 0, 1, 2, ... bins."""
    centers = np.arange(_N_BINS)
    offsets = np.arange(-_N_BINS, _N_BINS)[:, None] + 0.5 - centers
    below = ndtr(offsets / max(bandwidth, 0.3)) @ histogram
    cumulative = below[centers - centers[:, None] + _N_BINS]
    cumulative[:, -1] = 1
    return np.asarray(np.diff(cumulative, prepend=0))


def _best_fit(
    counts: Floats, shifted: Floats, shifts: Floats, shares: Floats
) -> tuple[Floats, float]:
    """Give the best model's log probability of each bin, and its share of shifted cells."""
    affected = shifts @ shifted

    def best_with(share: float) -> tuple[Floats, float]:
        logs = np.log(share * affected + ((1 - share) * shifted[0] + _OUTLIERS / _N_BINS))
        return logs[np.argmax(logs @ counts)], share

    return max(map(best_with, shares.tolist()), key=lambda fit: float(fit[0] @ counts))


def _vuong(gain: Floats, replicates: Codes) -> float:
    """Test that the cells' log likelihood ratios average zero, allowing for samples."""
    deviation = gain - gain.mean()
    variance = float(deviation @ deviation) + 1e-12
    share = np.bincount(replicates) / len(gain)
    dof = len(share) - 1
    if dof:
        between = float((np.bincount(replicates, deviation) ** 2 / (1 - share)).sum())
        variance += max(between - variance, 0) * dof / (dof + _PRIOR_SAMPLES)
    return float(2 * stdtr(dof + _PRIOR_SAMPLES, -abs(gain.sum()) / np.sqrt(variance)))
