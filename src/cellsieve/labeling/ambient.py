"""Recognise a difference between the arms as RNA of other cell types: ambient, or from doublets.

Such RNA moves every gene in proportion to how much more of it the other cells have, the genes that
this cell type hardly expresses among them. A response of the cells themselves does not.
"""

from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import row_blocks
from ..matrix import Context, Depths, Matrix, Source, stack_rows
from ..stats import Codes, Floats, group_sums
from .units import UnitModel, Units

_N_CELLS = 3000
# Foreign genes are this many times higher in the other cells, and there must be this many.
_FOREIGN_FOLD, _MIN_FOREIGN_GENES = 3, 10
# Only squared z-scores beyond this count as a difference.
_NOISE = 9
_PRIOR_SAMPLES = 4


class Difference(NamedTuple):
    """Each gene's share of the counts, and how the case cells differ from the controls in it."""

    controls: Floats
    overall: Floats
    difference: Floats
    variance: Floats

    @classmethod
    def of(
        cls, shares: Matrix, units: Units, model: UnitModel, weights: Floats | None = None
    ) -> Self:
        """Compare the units of these cells, each of which may count only in part."""
        unit = units.of_cell + 1
        sizes = np.bincount(unit, weights, len(units) + 1)[1:].clip(1e-6)
        means, squares = (
            group_sums(each, unit, len(units) + 1, weights)[1:] / sizes[:, None]
            for each in (shares, shares**2)
        )
        model = model.with_sizes(sizes)
        difference = model.contrast @ means
        controls = np.average(means[~units.is_case], axis=0, weights=sizes[~units.is_case])
        overall = np.average(means, axis=0, weights=sizes)
        of_cells = (np.average(squares, axis=0, weights=sizes) - overall**2).clip(0)
        variance = of_cells * (model.contrast**2 / sizes).sum() + 1e-18
        if (dof := model.dof - 1) > 0:
            residuals = model.project(means) - np.outer(model.arm, difference)
            ratio = (residuals**2).sum(axis=0) / dof / (model.arm @ model.arm) / variance
            typical = np.median(ratio[overall > 0])
            variance *= ((dof * ratio + _PRIOR_SAMPLES * typical) / (dof + _PRIOR_SAMPLES)).clip(1)
        return cls(controls, overall, difference, variance)


def count_shares(logs: Matrix, depths: Depths) -> sparse.csr_array:
    """Turn log-normalised rows into each gene's share of its cell's counts."""
    shares = sparse.csr_array(logs, dtype=np.float32, copy=True)
    lengths = np.diff(shares.indptr)
    whole = np.nan_to_num(1 / (depths.unit * depths.total.clip(1)))
    # NumPy vectorises `expm1` on few processors, and a count's log is far from zero.
    shares.data = np.exp(shares.data * np.repeat(np.nan_to_num(depths.log_base), lengths)) - 1
    shares.data *= np.repeat(whole, lengths)
    return shares


def ambient_profiles(
    genes: Source, depths: Depths, group: Codes, is_control: NDArray[np.bool_], ctx: Context
) -> dict[int, Floats]:
    """Give, for each group, each gene's share of the counts in the other groups' controls.

    The cases are left out, since a response that all cell types share would pass for ambient.
    """
    controls = np.flatnonzero(is_control)
    if not depths.has_counts or len(np.unique(group[controls])) < 2:
        return {}
    rows = controls[:: -(-len(controls) // _N_CELLS)]
    blocks = row_blocks(len(rows), genes.row_bytes()[rows], ctx.executor)
    parts = ctx.executor.map(genes.take, [rows[b.rows] for b in blocks], label="Reading cells")
    shares = count_shares(stack_rows(list(parts)), depths[rows])
    totals = np.nan_to_num(depths.total[rows])
    counts = group_sums(shares, group[rows], group.max() + 1, totals)
    sizes = np.bincount(group[rows], totals, len(counts))
    return {
        code: (counts.sum(axis=0) - counts[code]) / (sizes.sum() - sizes[code])
        for code in range(len(counts))
        if sizes.sum() > sizes[code]
    }


def ambient_share(shares: Matrix, units: Units, model: UnitModel, others: Floats) -> float:
    """Give the part of the difference between the arms that the other cells' RNA explains."""
    own, overall, difference, variance = Difference.of(shares, units, model)
    gap, seen = others - own, overall > 0
    foreign = seen & (others > _FOREIGN_FOLD * np.minimum(own, own + difference))
    if foreign.sum() < _MIN_FOREIGN_GENES:
        return 0.0
    # A median, so that a few foreign genes that truly respond do not set the amount.
    foreign &= gap > 0
    if not foreign.any():
        return 0.0
    weights = gap[foreign] / np.sqrt(variance[foreign])
    weights = np.minimum(weights, np.sort(weights)[-min(_MIN_FOREIGN_GENES, len(weights))])
    amount = np.quantile(
        difference[foreign] / gap[foreign], 0.5, weights=weights, method="inverted_cdf"
    )
    before, after = (
        (each[seen] ** 2 / variance[seen] - _NOISE).clip(0).sum()
        for each in (difference, difference - amount * gap)
    )
    return float(np.clip((before - after) / (before + 10 * _NOISE), 0, 1))
