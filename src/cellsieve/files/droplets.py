"""Leaving out the barcodes of a raw matrix that are no cells."""

import re

import numpy as np
from numpy.typing import NDArray

from ..compute import notify
from ..errors import InputError, count
from ..matrix import empty_droplets
from .contents import Contents

_STAGE = re.compile(r"raw_(?:feature|gene)_bc|unfiltered|^raw/|filtered")
# DropletUtils takes every barcode below this for empty.
_MAX_EMPTY_COUNTS = 100


def drop_empty_droplets(contents: Contents, path: str) -> None:
    """Keep the cells of a matrix that has not been filtered."""
    # The file's own name counts, or else its folder's.
    stage = ["", *_STAGE.findall("/".join(path.lower().split("/")[-2:]))][-1]
    if stage == "filtered":
        return
    totals = _totals(contents)
    if (is_empty := empty_droplets(totals)).any():
        notify(
            f"{path}: left out {is_empty.sum():,} of {count(len(totals), 'barcode')} as empty "
            f"droplets, with up to {totals[is_empty].max():,.0f} counts. A filtered matrix keeps "
            "more cells that have little RNA; min_counts= (--min-counts) sets the limit yourself."
        )
        contents.keep_cells(np.flatnonzero(~is_empty))
    elif stage and np.median(totals) < _MAX_EMPTY_COUNTS:
        raise InputError(
            f"{path} is a raw matrix, mostly of empty droplets, and its cells do not stand out by "
            "their counts. Pass the filtered matrix, or min_counts= (--min-counts)."
        )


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
