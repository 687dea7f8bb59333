"""Weights that compare affected with unaffected cells, less what the labelling alone would show.

A case cell's score is what it would have scored as a control, plus a shift from the condition.
High-scoring cells are picked for both parts, so they differ from the rest in every gene that
moves the score, changed or not. Control cells put through the same shifts and the same threshold
differ in just those genes, and their contrast is subtracted.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, special

from ..stats import Codes, Floats

_BINS = 96
_EM_ROUNDS = 60
# These two are in standard deviations of the control cells' scores.
_SMOOTHING = 0.25
_SOFTNESS = 0.5

_SHIFTS = np.arange(1 - _BINS, _BINS)


def contrast_weights(
    score: Floats,
    affected: NDArray[np.bool_],
    sample: Codes,
    is_case: NDArray[np.bool_],
    stratum: Codes,
    balance: Floats | None = None,
) -> Floats:
    """Weigh each cell, such that weighted expression sums to zero for a gene that is unchanged.

    `score` (log-odds), `affected` and `sample` are by cell. `is_case`, `stratum` and `balance`,
    which says how much each control counts, are by sample.
    Each sample's weights add up to zero, which takes its own level of a gene out of the sum.
    """
    n_samples = len(is_case)
    sizes, balance = np.bincount(sample), np.ones(n_samples) if balance is None else balance
    centered = _center(score, sample) * np.sqrt(sizes / np.maximum(sizes - 1, 1))[sample]
    low, high = np.quantile(centered, [0.0005, 0.9995])
    if high - low < 1e-9:
        return np.zeros(len(score))
    spread = max(centered[~is_case[sample]].std(), (high - low) / _BINS)
    step = (high - low + spread) / _BINS
    position = (centered - low + spread / 2) / step
    bins = np.clip(position.astype(np.int64), 0, _BINS - 1)

    counts = np.bincount(sample * _BINS + bins, minlength=n_samples * _BINS).reshape(-1, _BINS)
    smooth = ndimage.gaussian_filter1d(
        counts.astype(np.float64), _SMOOTHING * spread / step, mode="constant"
    )
    # A cell near the threshold could be on either side, so it counts for less than a clear one.
    above = np.arange(_BINS) + 0.5 - _thresholds(position, affected, sample)[:, None]
    by_bin = special.expit(above * step / (_SOFTNESS * spread))

    for code in np.unique(stratum[is_case]):
        cases, controls = is_case & (stratum == code), ~is_case & (stratum == code)
        shifts = _deconvolve(smooth[cases], balance[controls] @ smooth[controls])
        # The weight that case cells with each shift get in each bin; then the bin they came from.
        landed = (shifts * sizes[cases, None]).T @ by_bin[cases]
        destination = np.clip(np.arange(_BINS) + _SHIFTS[:, None], 0, _BINS - 1)
        expected = np.take_along_axis(landed, destination, axis=1).sum(axis=0)
        by_bin[controls] = (
            -np.outer(balance[controls], expected) / (balance * sizes)[controls].sum()
        )
    return _center(by_bin[sample, bins], sample)


def _center(values: Floats, sample: Codes) -> Floats:
    return np.asarray(values - (np.bincount(sample, values) / np.bincount(sample))[sample])


def _thresholds(position: Floats, affected: NDArray[np.bool_], sample: Codes) -> Floats:
    """Find where each sample's labels change. A sample with one label gets an infinite one."""
    lowest_affected = np.full(sample.max() + 1, np.inf)
    highest_other = np.full(sample.max() + 1, -np.inf)
    np.minimum.at(lowest_affected, sample[affected], position[affected])
    np.maximum.at(highest_other, sample[~affected], position[~affected])
    return np.asarray((lowest_affected + highest_other) / 2)


def _deconvolve(cases: Floats, controls: Floats) -> Floats:
    """Find the mixture of shifts that turns the controls' histogram into each case sample's."""
    origin = np.arange(_BINS) - _SHIFTS[:, None]
    inside = (origin >= 0) & (origin < _BINS)
    shifted = np.where(inside, controls[origin % _BINS] / controls.sum(), 0) + 1e-12
    shifts = np.ones((len(cases), len(_SHIFTS)))
    for _ in range(_EM_ROUNDS):
        shifts *= (cases / (shifts @ shifted)) @ shifted.T
        shifts /= shifts.sum(axis=1, keepdims=True)
    return shifts
