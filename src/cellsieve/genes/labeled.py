"""Expression and the labels of a `hidden` run, which may be kept in another store."""

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import notify
from ..errors import InputError, count
from ..matrix import (
    Context,
    Depths,
    Expression,
    Normalize,
    depths_without,
    is_binarized,
    unbinarized,
)
from ..results import Change, HiddenResult, find_leakage
from ..stats import hashed
from ..store import Cells, Data, MatrixRef, open_cells
from .comparisons import LabeledCells
from .equal_depth import CellDepths, arms_differ
from .filtered import first_input
from .moments import EffectScale
from .pseudobulk import Samples

Test = TypeVar("Test", LabeledCells, Samples)

_LEAVE_OUT = "mask_obs= of hidden"
_USUAL_LAYERS = (None, "counts", "raw")


@dataclass(frozen=True)
class Labeled:
    """The cells with their expression, and the run on them."""

    cells: Cells
    result: HiddenResult

    @classmethod
    def open(cls, data: Data, key: str, labels: Data | None) -> "Labeled":
        cells = open_cells(data)
        holder = cells if labels is None else open_cells(labels)
        if holder is cells and key not in cells.keys("uns") and not cells.results("hidden"):
            raise InputError(
                "The data holds no result of hidden. Run hidden first or, if it wrote to another "
                "store with out=, name that store with labels= (--labels)."
            )
        result = HiddenResult.open(holder, key)
        if not cells.has_x and not cells.layers():
            raise InputError(
                "The data has no X and no layer, so it has no genes to look at. If it is the store "
                "that hidden wrote with out=, pass the original data, and this store as labels= "
                "(--labels)."
            )
        if holder is not cells and not np.array_equal(cells.obs_names, holder.obs_names):
            raise InputError(
                f"The labels are for other cells than the data's ({holder.n_obs:,} and "
                f"{cells.n_obs:,} cells; the names or their order differ). Pass the data that "
                "hidden ran on."
            )
        return cls(cells, result)

    def matrix(self, layer: str | None, normalize: Normalize) -> MatrixRef:
        """Settle the matrix: the run's own, as it read it, unless another is named."""
        result, own = self.result, self.result.params.get("layer")
        if layer is None:
            layer = own
        elif layer == "X" and layer not in self.cells.keys("layers"):
            layer = None
        matrix = MatrixRef.of(layer, normalize=normalize)
        matrix.stored(self.cells)
        # Labels that were learnt in a filter's own store came from that store's matrix.
        ran_elsewhere = result.holder is not self.cells and result.input.is_in(result.holder)
        if ran_elsewhere or matrix.field != result.input.field:
            return matrix
        read = result.require_input(self.cells, any_normalization=True)
        if result.input_change(self.cells)[0] is Change.NORMALIZATION:
            notify(
                f"{read} {Change.NORMALIZATION.value} since the run {result.key!r}. It is read as "
                "it is now."
            )
        return read if normalize == "auto" else matrix

    def to_confirm(
        self,
        matrix: MatrixRef,
        scale: EffectScale,
        tests: list[Test],
        rows: NDArray[np.bool_],
        ctx: Context,
    ) -> tuple[MatrixRef, list[Test]]:
        """For filtered or scaled values: give plain ones, and the tests that need those too."""
        leakage = find_leakage(self.cells, matrix, self.result.design, rows)
        if leakage is None and scale.log_base is not None:
            return matrix, []
        plain, depths = self._plain(matrix, rows, ctx) or (None, None)
        if leakage is not None:
            problem = f"{leakage.reason}, so it can by itself make genes differ between the arms"
            if (unfiltered := leakage.unfiltered or plain) is None:
                raise InputError(
                    f"{problem}, and the data lacks the unfiltered values. Pass the data that was "
                    "filtered, and the store with the labels as labels= (--labels)."
                )
            notify(f"{problem}. The unfiltered values are tested too, and the larger p counts.")
            return unfiltered, tests
        if plain is None or depths is None:
            return matrix, []
        position = np.cumsum(rows) - 1
        uneven = [each for each in tests if arms_differ(each.design, depths[position[each.rows]])]
        if uneven:
            notify(
                f"The arms differ in depth in {count(len(uneven), 'test')}, and {matrix} cannot be "
                f"thinned. So {plain} is tested too, and the larger p counts."
            )
        return plain, uneven

    def _plain(
        self, matrix: MatrixRef, rows: NDArray[np.bool_], ctx: Context
    ) -> tuple[MatrixRef, Depths] | None:
        """Find counts or logs of the same genes: a filter's input, or else the usual places."""
        cells, names = self.cells, self.cells.genes(matrix.layer).names
        for each in filter(None, [first_input(cells, matrix), *map(MatrixRef.of, _USUAL_LAYERS)]):
            if each.field == matrix.field or not each.is_in(cells):
                continue
            with suppress(InputError):  # Other genes, or values of no known kind.
                each = replace(each, genes=tuple(names))
                values, depths = each.open_with_depths(cells, ctx, rows=rows)
                if EffectScale.of(cells, values, each).log_base is not None:
                    return each, depths
        return None

    def expression(
        self, matrix: MatrixRef, rows: NDArray[np.bool_], ctx: Context
    ) -> tuple[Expression, EffectScale]:
        """Check and open the `rows` of a settled matrix."""
        expression = matrix.open(self.cells, ctx, rows=rows, leave_out=_LEAVE_OUT)
        return expression, EffectScale.of(self.cells, expression, matrix)

    def expression_and_depths(
        self, matrix: MatrixRef, rows: NDArray[np.bool_], ctx: Context
    ) -> tuple[Expression, EffectScale, CellDepths | None]:
        """As `expression`, with each cell's depth if the counts behind the values can be told."""
        cells = self.cells
        values, depths = matrix.open_with_depths(cells, ctx, rows=rows, leave_out=_LEAVE_OUT)
        scale = EffectScale.of(cells, values, matrix)
        if scale.log_base is None or not depths.has_counts:
            return values, scale, None
        draws, result = hashed(cells.obs_names), self.result
        if result.record.get("unbinarized") and is_binarized(values, depths):
            values, depths = unbinarized(values, depths, result.design.codes("group"), draws, ctx)
        if (lacking := self.unmeasured(matrix)).any():
            depths = depths_without(values, lacking, depths, ctx)
        return values, scale, CellDepths(depths, draws[rows])

    def unmeasured(self, matrix: MatrixRef) -> NDArray[np.bool_]:
        """Mark the genes that the run left out, because some samples have not measured them."""
        names = pd.Index(matrix.genes or self.cells.genes(matrix.layer).names)
        return np.asarray(names.isin(self.result.unmeasured_genes))
