"""Recognise the empty droplets of a raw matrix by the gap in its depths."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from ..stats import dense_codes, rows_by_code

# In log10 of the counts.
_BIN, _SMOOTHING = 0.02, 0.1
_MIN_CELLS = 20
# Barcodes with less are mostly sequencing errors, of which there can be any number.
_MIN_DROPLET = 10
_MAX_TYPICAL_EMPTY = 100
# Ambient RNA rarely gives a droplet more, unless tens of thousands of them have it.
_MAX_AMBIENT, _MAX_HEAVY_AMBIENT, _MIN_HEAVY_DROPLETS = 500, 2000, 20_000
_MIN_FOLD = 8


def empty_droplets(totals: NDArray[Any], samples: NDArray[Any] | None = None) -> NDArray[np.bool_]:
    """Mark the barcodes that are empty droplets, given each one's counts; none if it is not raw.

    A sample is raw if its depths have two modes, and the lower is shallow, many times shallower
    than the upper, and holds most barcodes. The cut is the trough between them, so small cells
    below it go too: this guards against a mistake, and is no substitute for EmptyDrops.
    `samples` are codes by which barcodes are judged apart.
    """
    empty = np.zeros(len(totals), dtype=bool)
    samples = np.zeros(len(totals), dtype=np.int8) if samples is None else np.asarray(samples)
    for rows in rows_by_code(dense_codes(samples)).values():
        if len(rows) > _MIN_CELLS:
            own = np.nan_to_num(np.asarray(totals)[rows].astype(np.float64)).clip(min=0)
            empty[rows] = own < _least_of_a_cell(np.sort(own))
    return empty


def _least_of_a_cell(totals: NDArray[np.float64]) -> float:
    """Return the highest trough that parts droplets from cells, or 0. `totals` are sorted."""
    if totals[len(totals) // 3] > _MAX_TYPICAL_EMPTY:  # Then no cut could pass the tests below.
        return 0
    cuts = [0, *_troughs(totals)]
    for below, cut in zip(cuts[-2::-1], cuts[:0:-1], strict=True):
        start, stop = np.searchsorted(totals, [below, cut])
        ambient, cells = totals[start:stop], totals[stop:]
        # A few outliers above the cells are not the cells.
        n_droplets = np.count_nonzero(ambient >= _MIN_DROPLET)
        if len(cells) < max(_MIN_CELLS, n_droplets / 500) or len(ambient) < len(cells):
            continue
        level = float(np.median(ambient))
        most = _MAX_HEAVY_AMBIENT if len(ambient) >= _MIN_HEAVY_DROPLETS else _MAX_AMBIENT
        if (
            stop >= 3 * len(cells)
            and totals[stop // 2] <= _MAX_TYPICAL_EMPTY
            and level <= most
            and np.median(cells) >= _MIN_FOLD * max(level, 1)
        ):
            return cut
    return 0


def _troughs(totals: NDArray[np.float64]) -> list[float]:
    """Return, rising, the counts at which the density of log depths has a clear minimum."""
    from scipy.signal import find_peaks

    heights = np.bincount((np.log10(totals + 1) / _BIN).astype(np.intp)).astype(np.float64)
    density = gaussian_filter1d(heights, _SMOOTHING / _BIN, mode="constant")
    places, _ = find_peaks(-np.log(density + 1e-3), prominence=np.log(4 / 3))
    return [float(10 ** ((place + 0.5) * _BIN) - 1) for place in places]
