"""Leaving out the barcodes of a raw matrix that are no cells."""

import re

import numpy as np
from numpy.typing import NDArray

from ..compute import notify
from ..errors import InputError, count
from .contents import Contents

_RAW = re.compile(r"raw_(feature|gene)_bc|unfiltered[^/]*(/[^/]*)?$|(^|/)raw/[^/]*$", re.IGNORECASE)
_FILTERED = re.compile(r"(?<!un)filtered[^/]*(/[^/]*)?$", re.IGNORECASE)
# DropletUtils takes every barcode below this for empty.
_MAX_EMPTY_COUNTS = 100
_MIN_CELLS = 20
# A channel seldom gives more cells than this, nor a cell fewer counts.
_USUAL_CELLS, _USUAL_COUNTS = 30_000, 300


def drop_empty_droplets(contents: Contents, path: str) -> None:
    """Keep the barcodes above the cliff of the rank plot, if the matrix has not been filtered."""
    if _FILTERED.search(path):
        return
    totals, is_raw = _totals(contents), _RAW.search(path) is not None
    cliff = _cliff(totals)
    if cliff is None:
        if is_raw and np.median(totals) < _MAX_EMPTY_COUNTS:
            raise InputError(
                f"{path} is a raw matrix, mostly of empty droplets, and its cells do not stand "
                "out by their counts. Pass the filtered matrix, or min_counts= (--min-counts)."
            )
        return
    is_empty = totals < cliff
    if is_raw or (is_empty.mean() > 0.5 and np.median(totals[is_empty]) < _MAX_EMPTY_COUNTS):
        notify(
            f"{path}: left out {is_empty.sum():,} of {count(len(totals), 'barcode')} as empty "
            f"droplets, with fewer than {np.ceil(cliff):,.0f} counts. A filtered matrix keeps more "
            "cells that have little RNA; min_counts= (--min-counts) sets the limit yourself."
        )
        contents.keep_cells(np.flatnonzero(~is_empty))


def drop_shallow(contents: Contents, path: str, min_counts: int) -> None:
    """Keep the barcodes with at least `min_counts`."""
    totals = _totals(contents)
    kept = np.flatnonzero(totals >= min_counts)
    if not len(kept):
        raise InputError(
            f"No cell of {path} has {min_counts:,} counts: the most is {totals.max():,.0f}. "
            "Lower min_counts= (--min-counts)."
        )
    if len(kept) < len(totals):
        left_out = count(len(totals) - len(kept), "barcode")
        notify(f"{path}: left out {left_out} with fewer than {min_counts:,} counts.")
        contents.keep_cells(kept)


def _totals(contents: Contents) -> NDArray[np.float64]:
    if ("X",) not in contents.matrices:
        raise InputError("min_counts needs counts in X, and this input has no X.")
    (matrix,) = contents.matrices["X",]
    return np.concatenate([block.sum(axis=1, dtype=np.float64) for block in matrix.stream(None)])


def _cliff(totals: NDArray[np.float64]) -> float | None:
    """Return the count at the cliff that ends the cells in the barcode rank plot, if any."""
    logs = np.log1p(np.sort(np.maximum(totals, 0))[::-1])
    if len(logs) < 2 * _MIN_CELLS:
        return None
    ranks = np.unique(np.geomspace(_MIN_CELLS, len(logs) / 1.25, 500).astype(np.intp))
    above, below = logs[(ranks / 1.25).astype(np.intp)], logs[(ranks * 1.25).astype(np.intp) - 1]
    falls = np.where(above >= np.log(_MAX_EMPTY_COUNTS), above - below, 0)
    steep = np.flatnonzero(falls >= np.log(2.5))
    if not len(steep):
        return None
    runs = np.split(steep, np.flatnonzero(np.diff(steep) > 1) + 1)
    cliffs = [run[np.argmax(falls[run])] for run in runs]
    # Large cells can end in an earlier cliff, and the droplets with ambient RNA in a later one.
    likely = [
        at for at in cliffs if ranks[at] <= _USUAL_CELLS and above[at] >= np.log(_USUAL_COUNTS)
    ]
    best = likely[-1] if likely else cliffs[0]
    return float(np.expm1((above[best] + below[best]) / 2))
