"""Expression and the labels of a `hidden` run, which may be kept in another store."""

from dataclasses import dataclass
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from ..compute import notify
from ..errors import InputError
from ..matrix import Context, Expression, Normalize
from ..results import HiddenResult, find_leakage
from ..store import Cells, Data, MatrixRef, open_cells
from .moments import EffectScale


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
        if not cells.has_x and not cells.keys("layers"):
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
        return read if normalize == "auto" else matrix

    def unfiltered(self, matrix: MatrixRef, rows: NDArray[np.bool_]) -> MatrixRef | None:
        """If a filter that knew the design made this matrix, give its input, and say why."""
        if (leakage := find_leakage(self.cells, matrix, self.result.design, rows)) is None:
            return None
        problem = f"{leakage.reason}, so it can by itself make genes differ between the arms"
        if leakage.unfiltered is None:
            raise InputError(
                f"{problem}, and the data lacks the unfiltered values. Pass the data that was "
                "filtered, and the store with the labels as labels= (--labels)."
            )
        notify(f"{problem}. The unfiltered values are tested too, and the larger p counts.")
        return leakage.unfiltered

    def expression(
        self, matrix: MatrixRef, rows: NDArray[np.bool_], ctx: Context
    ) -> tuple[Expression, EffectScale]:
        """Check and open the `rows` of a settled matrix."""
        expression = matrix.open(self.cells, ctx, rows=rows, leave_out="mask_obs= of hidden")
        return expression, EffectScale.of(self.cells, expression, matrix)


def labels_checksum(result: HiddenResult) -> int:
    """Sum up a run's scores and labels, to tell later whether they have changed."""
    scores = np.nan_to_num(result.scores.astype(np.float32), nan=-1)
    return crc32(result.affected.tobytes(), crc32(scores.tobytes()))
