"""Recognise ambient RNA and doublets where the data holds no other cell type to show them.

Another transcriptome mixed into a cell raises the cell's scarcest genes as a body, and dilutes the
rest by no more than its own share. It comes evenly spread, from the soup, or with a second cell,
which makes the droplet larger. A response seldom does all three: it turns some genes down, or picks
out a few, or makes them in bursts.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..matrix import dense
from ..stats import Floats
from .ambient import Difference
from .units import UnitModel, Units

#: Droplets with this many times the counts of the others may hold two cells.
DOUBLET_RATIO = 1.35
_SCARCE_SHARE, _MIN_SCARCE_GENES = 0.1, 20
_TRIMMED_SHARE = 0.1
# The scarce genes rise by at least this many times the foreign share of the counts.
_MIN_RISE = 4
# That share, for soup. For a second cell, it is up to a little more than the counts say.
_LEAST_SOUP, _MOST_SOUP, _SLACK = 0.1, 0.25, 0.1
# A rise must be sure, while a likely fall is enough to leave the call standing.
_RISE_Z, _FALL_Z = 4, -3
_BURST_TOLERANCE = 0.02


def is_admixture(
    shares: sparse.csr_array, totals: Floats, chances: Floats, units: Units, model: UnitModel
) -> bool:
    """Tell whether the affected cells are controls with foreign RNA added.

    `shares` are of each cell's `totals`, and `chances` say how likely each case cell is affected.
    """
    is_used = units.of_cell >= 0
    is_case, is_control = (is_used & (units.is_case[units.of_cell] == arm) for arm in (True, False))
    affected, unaffected = chances * is_case, (1 - chances) * is_case
    if affected.sum() < 1 or shares.shape[1] * _SCARCE_SHARE < _MIN_SCARCE_GENES:
        return False
    size = 1.0
    if unaffected.sum() > affected.sum():
        size = np.average(totals, weights=affected) / np.average(totals, weights=unaffected)
    second_cell = 1 - 1 / size
    genes = Difference.of(shares, units, model, affected + is_control)
    scarce = _typical_scarce_genes(genes)
    least = _MIN_RISE * max(_LEAST_SOUP, second_cell) * genes.controls[scarce].sum()
    if genes.difference[scarce].sum() < max(least, _RISE_Z * genes.variance[scarce].sum() ** 0.5):
        return False
    if np.mean(genes.difference[scarce] > 0) < 1 - _TRIMMED_SHARE:
        return False
    dilution = max(_MOST_SOUP, second_cell + _SLACK) * genes.controls
    if (genes.difference + dilution < _FALL_Z * np.sqrt(genes.variance)).any():
        return False
    of_scarce = dense(shares[:, scarce])
    bursts = [_burstiness(of_scarce, totals, each) for each in (affected, 1.0 * is_control)]
    return bool(size >= DOUBLET_RATIO or bursts[0] <= bursts[1] + _BURST_TOLERANCE)


def _typical_scarce_genes(genes: Difference) -> NDArray[np.intp]:
    """Pick the scarcest genes, without those that change most, so that no few of them decide."""
    scarce = np.argsort(genes.overall, kind="stable")[: int(_SCARCE_SHARE * len(genes.overall))]
    z = genes.difference[scarce] / np.sqrt(genes.variance[scarce])
    cut = int(_TRIMMED_SHARE * len(scarce))
    return scarce[np.argsort(z, kind="stable")[cut:-cut]]


def _burstiness(shares: NDArray[np.float32], totals: Floats, weights: Floats) -> float:
    """Give the share by which genes are found in fewer cells than a Poisson law would have them."""
    rates = np.outer(totals, np.average(shares, axis=0, weights=weights * totals))
    found, expected = (weights @ each.sum(axis=1) for each in (shares > 0, -np.expm1(-rates)))
    return float(1 - found / max(expected, 1e-12))
