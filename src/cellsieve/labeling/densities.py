"""Scores on a grid, in standard deviations of unaffected cells and on a log scale above a knee."""

import numpy as np

from ..stats import Codes, Floats

_KNEE, _STEP = 4, 0.2
GRID = np.arange(-5, 14 + _STEP / 2, _STEP)


def compress(scores: Floats) -> Floats:
    """Put scores on the grid's scale."""
    return np.where(scores > _KNEE, _KNEE * (1 + np.log(scores.clip(_KNEE) / _KNEE)), scores)


def places(scores: Floats) -> Floats:
    """Give each score's fractional index in the grid."""
    return np.asarray((compress(scores).clip(GRID[0], GRID[-1] - 1e-6) - GRID[0]) / _STEP)


def histograms(place: Floats, row: Codes, n_rows: int, weights: Floats) -> Floats:
    """Share each cell between its two nearest bins, so that rounding moves nothing at once."""
    below = place.astype(np.intp)
    at, size, above = row * len(GRID) + below, n_rows * len(GRID), (place - below) * weights
    counts = np.bincount(at, weights - above, size) + np.bincount(at + 1, above, size)
    return counts.reshape(n_rows, -1)


def smoothed(counts: Floats, n_cells: float) -> Floats:
    """Give each row's kernel density, whose bandwidth widens in the tails."""
    widths = 0.7 * n_cells**-0.2 * np.sqrt(1 + (GRID / 1.5) ** 2)
    kernels = np.exp(-(((GRID - GRID[:, None]) / widths[:, None]) ** 2) / 2)
    kernels /= kernels.sum(axis=1, keepdims=True)
    return np.asarray(counts / counts.sum(axis=1, keepdims=True) @ kernels)


def best_cut(chance: Floats, probability: Floats, least: float) -> float:
    """Find the score at which the chance passes half the best expected F1, which attains it."""
    hits = np.cumsum(np.sort(probability)[::-1])
    best = (2 * hits / (np.arange(1, len(hits) + 1) + hits[-1])).max()
    at = float(np.interp(max(best / 2, least, 1e-6), chance + 1e-9 * GRID, GRID))
    return at if at <= _KNEE else float(_KNEE * np.exp(at / _KNEE - 1))
