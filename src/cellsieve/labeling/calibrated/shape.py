"""Two states, or a continuum?

A case cell's score is a control's score plus a shift. In two states the shift is zero or close
to one value. In a continuum it takes every value from zero up. Both families are fitted, with
the real distribution of control scores as the noise, and compared by Vuong's test.
"""

import numpy as np
from scipy.special import betainc, ndtr, stdtr

from .arrays import Floats, dense_codes, weighted_quantiles
from .design import Design

_N_BINS = 120
_SHARES = np.array([0.005, 0.01, 0.02, 0.03, 0.04, *np.arange(0.05, 0.96, 0.025), 0.98, 1])
_N_SIZES = 32
# How much the shift varies among affected cells, relative to its mean.
_STATE_WIDTHS = (0.01, 0.1, 0.18, 0.26)
# Beta distributions of the shift: even, fading, humped and rising.
_GRADIENTS = ((1, 1), (1, 2), (1, 5), (2, 2), (2, 1))
# Any cell may be an outlier, so that none decides the test alone.
_OUTLIERS = 1e-3
_LEAST_LOG_RATIO = 2.0


def effect_shape(position: Floats, design: Design) -> tuple[str, float]:
    """Name the shape that fits better, or "unclear", with the p-value of an equal fit."""
    case, weights = design.is_case, design.matched_weights
    low, high = np.quantile(position[~case], 0.002), np.quantile(position, 1 - 5e-4)
    quartiles = weighted_quantiles(position[~case], weights[~case], np.array([0.25, 0.75]))
    if high <= low or np.ptp(quartiles) == 0:
        return "unclear", np.nan
    width = (high - low) / (_N_BINS - 1)
    bins = np.rint((position - low) / width).clip(0, _N_BINS - 1).astype(np.intp)
    counts = np.bincount(bins[case], minlength=_N_BINS).astype(np.float64)
    bandwidth = 0.7 * np.ptp(quartiles) / width * (weights[~case] ** 2).sum() ** 0.2
    shifted = _shifted_controls(np.bincount(bins[~case], weights[~case], _N_BINS), bandwidth)

    edges = np.append(np.arange(_N_BINS - 1) + 0.5, np.inf)
    sizes = np.geomspace(2, 1.5 * _N_BINS, _N_SIZES * 3)[:, None]
    states = [ndtr((edges / sizes - 1) / spread) for spread in _STATE_WIDTHS]
    gradients = [betainc(a, b, (edges / sizes).clip(0, 1)) for a, b in _GRADIENTS]
    (two, share), (graded, _) = (
        _best_fit(counts, shifted, np.diff(np.vstack(family), prepend=0))
        for family in (states, gradients)
    )

    gain = (two - graded)[bins[case]]
    p_value = _vuong(gain, dense_codes(design.replicates[case]))
    if p_value > 0.05 or abs(gain.sum()) < _LEAST_LOG_RATIO:
        return "unclear", p_value
    if gain.sum() < 0:
        return "continuum", p_value
    return "one state" if share > 0.96 else "two states", p_value


def _shifted_controls(histogram: Floats, bandwidth: float) -> Floats:
    """Give the smoothed distribution of control scores moved up by 0, 1, 2, ... bins."""
    centres = np.arange(_N_BINS)
    offsets = np.arange(-2 * _N_BINS, _N_BINS)[:, None] + 0.5 - centres
    below = ndtr(offsets / max(bandwidth, 0.3)) @ histogram
    cumulative = below[centres - centres[:, None] + 2 * _N_BINS]
    cumulative[:, -1] = 1
    return np.diff(cumulative, prepend=0)


def _best_fit(counts: Floats, shifted: Floats, shifts: Floats) -> tuple[Floats, float]:
    """Give the best model's log probability of each bin, and its share of shifted cells."""
    affected = shifts @ shifted
    best, best_share = np.full(_N_BINS, -1e9), 0.0
    for share in _SHARES:
        logs = np.log((1 - share) * shifted[0] + share * affected + _OUTLIERS / _N_BINS)
        candidate = logs[np.argmax(logs @ counts)]
        if candidate @ counts > best @ counts:
            best, best_share = candidate, float(share)
    return best, best_share


def _vuong(gain: Floats, replicates: np.ndarray) -> float:
    """Test that the cells' log likelihood ratios average zero, allowing for samples."""
    deviation = gain - gain.mean()
    variance = (deviation**2).sum() + 1e-12
    p_value = 2 * ndtr(-abs(gain.sum()) / np.sqrt(variance))
    share = np.bincount(replicates) / len(gain)
    if len(share) > 1:
        variance = (np.bincount(replicates, deviation) ** 2 / (1 - share)).sum() + 1e-12
        p_value = max(p_value, 2 * stdtr(len(share) - 1, -abs(gain.sum()) / np.sqrt(variance)))
    return float(p_value)
