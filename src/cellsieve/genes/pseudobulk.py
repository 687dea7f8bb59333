"""Each replicate's mean expression, for many comparisons in few passes."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from ..labeling import Units
from ..matrix import Context, Expression, Matrix, MemorySource, dense, sum_blocks
from ..results import Design
from ..stats import Codes, Floats, Mask, one_hot
from .adjustment import Adjustment

# A task holds its total, a block's sums in sparse and dense form, and the block.
_COPIES = 6


class Pseudobulk(NamedTuple):
    """Units × genes, and each gene's variance between cells and number of expressing cells."""

    means: Floats
    variance: Floats
    expressing: Floats


class Samples:
    """The cells of one comparison, gathered into the rows of its linear model."""

    def __init__(self, rows: Codes, design: Design) -> None:
        self.units = Units.of(design)
        kept = self.units.of_cell >= 0
        self.rows, self.design = rows[kept], design.subset(kept)

    def adjustment(self) -> Adjustment:
        """Learn the covariates of cells within the units. The linear model has the others."""
        design, unit = self.design, self.units.of_cell[self.units.of_cell >= 0]
        own = [
            each for each in design.covariates if design.has_samples and design.is_of_cells(each)
        ]
        covariates = design.allowing_for(own).covariates
        return Adjustment.of(Design(np.zeros(len(unit), bool), unit, covariates=covariates))


def pseudobulks(
    tests: list[Samples], x: Expression, used: Mask, ctx: Context
) -> Iterator[Pseudobulk]:
    """Measure as many tests in a pass as a task has memory for. `x` holds the `used` cells."""
    n_bytes = np.cumsum([8 * x.shape[1] * len(test.units) for test in tests])
    passes = _COPIES * n_bytes // ctx.executor.task_bytes
    for number in np.unique(passes):
        batch = [tests[at] for at in np.flatnonzero(passes == number)]
        rows = np.unique(np.concatenate([test.rows for test in batch]))
        places = [
            sparse.eye_array(len(rows), format="csc")[:, np.searchsorted(rows, test.rows)]
            for test in batch
        ]
        adjustments = [test.adjustment() for test in batch]
        terms = [
            place @ sparse.hstack([one_hot(own.parts.part), own.terms])
            for place, own in zip(places, adjustments, strict=True)
        ]
        members = [sparse.csc_array(place.sum(axis=1)[:, None]) for place in places]
        shared = (MemorySource(sparse.hstack(each)) for each in (terms, members))
        source = x.select(rows=np.searchsorted(np.flatnonzero(used), rows))
        sums, *moments = sum_blocks(source, _sum_block, ctx, *shared, label="Averaging samples")
        parts = np.split(sums, np.cumsum([each.shape[1] for each in terms])[:-1])
        for own, part, squares, expressing in zip(adjustments, parts, *moments, strict=True):
            sizes = own.parts.sizes
            by_unit, by_term = np.split(part, [len(sizes)])
            means = by_unit / sizes[:, None] - own.offsets @ own.slopes(by_term, by_unit)
            variance = squares / sizes.sum() - (by_unit.sum(axis=0) / sizes.sum()) ** 2
            yield Pseudobulk(means, variance, expressing)


def _sum_block(x: Matrix, terms: Any, members: Any) -> tuple[Matrix, ...]:
    return dense(terms.T @ x), dense(members.T @ (x * x)), dense(members.T @ (x != 0))
