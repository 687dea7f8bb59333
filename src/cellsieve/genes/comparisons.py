"""The cells that one marker test sets against each other."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..results import Comparison, Design, HiddenResult
from ..stats import Floats

_MIN_CELLS = 2


@dataclass(frozen=True)
class LabeledCells:
    """The cells of one comparison, in the order of its rows."""

    design: Design
    affected: NDArray[np.bool_]
    score: Floats

    @classmethod
    def of(cls, result: HiddenResult, comparison: Comparison) -> Self:
        affected = result.affected[comparison.rows]
        return cls(result.design_of(comparison), affected, result.scores_of(comparison))

    @property
    def skip_reason(self) -> str:
        """Why no method can test these cells, if none can."""
        if not self.affected.any():
            return "no cell is labelled affected"
        if self.affected.sum() < _MIN_CELLS:
            return "only one cell is labelled affected"
        if (~self.design.is_case).sum() < _MIN_CELLS:
            return "its control cells are no longer in the data"
        return ""
