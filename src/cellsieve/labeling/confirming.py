"""When the values that a run reads could show an effect by themselves, find others to test too."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..matrix import Context, Depths, MemorySource, ValueRange
from ..results import Design, find_leakage
from ..store import Cells, MatrixRef
from .comparisons import Rows
from .panels import unmeasured_genes

_N_CELLS = 2000
# Arms differ in depth from this ratio on, if that is also three standard errors.
_DEPTH_RATIO = 1.1
_USUAL_LAYERS = ("counts", "raw")


@dataclass(frozen=True)
class Confirmation:
    """Why an effect must hold in `matrix` too, which is None where the data lacks it."""

    reason: str
    matrix: MatrixRef | None
    #: What a verdict calls that matrix.
    values: str


def after_a_filter(
    cells: Cells, matrix: MatrixRef, design: Design, used: Any
) -> Confirmation | None:
    """Look for a filter behind `matrix` that knew the design."""
    if (leakage := find_leakage(cells, matrix, design, used)) is None:
        return None
    source = leakage.unfiltered
    if source is None and (found := find_counts(cells, used)):
        source = found[0]
    return Confirmation(leakage.reason, source, "the unfiltered values")


def at_unequal_depths(cells: Cells, design: Design, used: Any) -> Confirmation | None:
    """For values that cannot be thinned: look for counts, in which the arms differ in depth."""
    if (found := find_counts(cells, used)) is None:
        return None
    matrix, rows, depths = found
    if not differ_in_depth(design, rows, depths.total):
        return None
    return Confirmation("The arms differ in depth", matrix, f"{matrix} at equal depths")


def after_a_merge(cells: Cells, design: Design, used: Any, ctx: Context) -> Confirmation | None:
    """For values whose genes cannot be left out: look for counts in which samples lack some."""
    if (found := find_counts(cells, used)) is None:
        return None
    matrix, rows, depths = found
    values = MemorySource(matrix.stored(cells).take(rows))
    group, is_case = design.codes("group")[rows], design.is_case[rows]
    # Among few cells of each of many samples, only what a whole level lacks can show.
    level = design.codes("level")
    for sample in [level] if design.sample is None else [design.sample, level]:
        if unmeasured_genes(values, depths.n_genes, sample[rows], group, is_case, ctx).any():
            return Confirmation("Some samples lack genes", matrix, f"the other genes of {matrix}")
    return None


def find_counts(cells: Cells, used: Any) -> tuple[MatrixRef, Rows, Depths] | None:
    """Find a matrix of counts or their logs, with some of its rows and their depths."""
    rows = np.flatnonzero(used)
    rows = rows[:: -(-len(rows) // _N_CELLS)]
    layers = [name for name in _USUAL_LAYERS if name in cells.layers()]
    for layer in [*[None] * cells.has_x, *layers]:
        matrix = MatrixRef.of(layer)
        values, genes = matrix.stored(cells).take(rows), matrix.gene_columns(cells)
        values = values if genes is None else values[:, genes]
        if values.shape[1] and np.isfinite((found := ValueRange.of(values)).highest):
            depths = Depths.of(values, found, "auto")
            if depths.has_counts:
                return matrix, rows, depths
    return None


def differ_in_depth(design: Design, rows: Rows, sizes: NDArray[Any]) -> bool:
    """Say whether some level's cells have other `sizes` than the controls of their own types."""
    known = sizes > 0
    cells = design.table.iloc[rows[known]].assign(size=np.log(sizes[known]))
    of_controls = cells["size"].where(cells["is_control"])
    cells["size"] -= of_controls.groupby(cells["group"], observed=True).transform("mean")
    levels = cells[~cells["is_control"]].groupby("level", observed=True)["size"]
    least = np.maximum(3 * levels.sem(), np.log(_DEPTH_RATIO))
    return bool((levels.mean().abs() > least).any())
