"""Recognise a difference between the arms as RNA of other cell types: ambient, or from doublets.

Such RNA moves every gene in proportion to how much more of it the other cells have, the genes that
this cell type hardly expresses among them. A response of the cells themselves does not.
"""

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..matrix import Context, Depths, Rows, stack_rows, sums_by_terms
from ..results import Design
from ..stats import Codes, Floats, evenly, first_of_each, group_sums, one_hot
from .fit import Genes
from .units import Units

_N_CELLS = 3000
# Foreign genes are this many times higher in the other cells, and there must be this many.
_FOREIGN_FOLD, _MIN_FOREIGN_GENES = 3, 12
# Only squared z-scores beyond this count as a difference.
_NOISE = 9


def _read_shares(genes: Genes, depths: Depths, rows: Rows, ctx: Context) -> sparse.csr_array:
    """Give each gene's share of the counts in some rows of logs."""
    genes = genes.select(rows=rows)
    sets = [np.arange(len(rows))[block.rows] for block in genes.blocks(ctx.executor)]
    parts = ctx.executor.map(genes.take, sets, label="Reading cells")
    logs, depths = stack_rows(list(parts)), depths[rows]
    shares = sparse.csr_array(logs, dtype=np.float32)
    lengths = np.diff(shares.indptr)
    whole = np.nan_to_num(1 / (depths.unit * depths.total.clip(1)))
    # NumPy vectorises `expm1` on few processors, and a count's log is far from zero.
    shares.data = np.exp(shares.data * np.repeat(np.nan_to_num(depths.log_base), lengths)) - 1
    shares.data *= np.repeat(whole, lengths)
    return shares


def ambient_profiles(
    genes: Genes, depths: Depths, group: Codes, is_control: NDArray[np.bool_], ctx: Context
) -> dict[int, Floats]:
    """Give, for each group, each gene's share of the counts in the other groups' controls.

    The cases are left out, since a response that all cell types share would pass for ambient.
    """
    controls = np.flatnonzero(is_control)
    if not depths.has_counts or len(np.unique(group[controls])) < 2:
        return {}
    rows = evenly(controls, _N_CELLS)
    shares = _read_shares(genes, depths, rows, ctx)
    totals = np.nan_to_num(depths.total[rows])
    counts = group_sums(shares, group[rows], group.max() + 1, totals)
    sizes = np.bincount(group[rows], totals, len(counts))
    return {
        code: (counts.sum(axis=0) - counts[code]) / (sizes.sum() - sizes[code])
        for code in range(len(counts))
        if sizes.sum() > sizes[code]
    }


def ambient_share(
    genes: Genes, depths: Depths, design: Design, others: Floats, ctx: Context
) -> float:
    """Give the part of the difference between the arms that the other cells' RNA explains.

    Its amount is read from the third of the foreign genes that show it best. The others must show
    at least half as much, since a soup brings the whole profile and a response only its top genes.
    """
    sample = design.replicates if design.has_samples else design.is_case.astype(np.intp)
    rows = first_of_each(sample, design.draws, 2 * _N_CELLS // (int(sample.max()) + 1) + 1)
    is_used = (units := Units.of(design.subset(rows))).of_cell >= 0
    shares = _read_shares(genes, depths, rows[is_used], ctx)
    _, sums, squares = sums_by_terms(shares, one_hot(units.of_cell[is_used]), with_squares=True)
    model, means = units.model, sums / units.sizes[:, None]
    overall, difference = np.average(means, 0, units.sizes), model.contrast @ means
    of_cells = (squares[:, 0] / is_used.sum() - overall**2).clip(0)
    between = model.between(means / np.sqrt(of_cells + 1e-18), units.sizes, null=False)
    between = (between + np.median(between[overall > 0])) / 2
    variance = of_cells * (model.contrast**2 @ (between + 1 / units.sizes[:, None])) + 1e-18

    controls = overall - difference * np.average(model.term, weights=units.sizes)
    gap = others - controls
    is_foreign = (gap > 0) & (others > _FOREIGN_FOLD * np.minimum(controls, controls + difference))
    # The genes that would show it best, of those that would show at all.
    reach = np.where(is_foreign & (overall > 0), gap / np.sqrt(variance), 0)
    foreign = np.argsort(-reach, kind="stable")[: np.count_nonzero(reach > 3)]
    if len(foreign) < _MIN_FOREIGN_GENES:
        return 0.0
    amount, of_rest = (
        difference[each].sum() / gap[each].sum() for each in np.split(foreign, [len(foreign) // 3])
    )
    if of_rest * amount < amount**2 / 2:
        return 0.0
    before, after = (
        (each[overall > 0] ** 2 / variance[overall > 0] - _NOISE).clip(0).sum()
        for each in (difference, difference - amount * gap)
    )
    return float(np.clip((before - after) / (before + 3 * _NOISE), 0, 1))
