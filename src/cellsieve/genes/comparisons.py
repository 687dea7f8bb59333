"""The cells that one marker test sets against each other."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from ..results import LOST, Comparison, Design, HiddenResult
from ..stats import Codes, Floats, Mask

_MIN_CELLS = 2


@dataclass(frozen=True, eq=False)
class LabeledCells:
    """One state's cells, the unaffected cells and the controls, in the order of `rows`.

    `state` is spelt as in `hidden_state`. An empty one says that too few cells are called,
    and `affected` then marks all case cells. For a `LOST` one, the arms are swapped.
    """

    group: str
    level: str
    state: str
    rows: Codes
    design: Design
    affected: Mask
    score: Floats
    n_called: int = 0

    @classmethod
    def of(cls, result: HiddenResult, comparison: Comparison) -> Iterator[Self]:
        """Split a comparison into its tests. Each leaves out the cells of the other states."""
        names, rows = (comparison.group, comparison.level), comparison.rows
        design, states = result.design_of(comparison), result.states[rows]
        called = np.flatnonzero(np.bincount(states)[1:] >= _MIN_CELLS) + 1
        if not len(called):
            score, n_called = result.scores_of(comparison), int(np.count_nonzero(states))
            yield cls(*names, "", rows, design, design.is_case, score, n_called)
        for state in called.tolist():
            kept = np.isin(states, (0, state))
            own, score = design.subset(kept), result.scores_of(comparison, state)[kept]
            affected = states[kept] == state
            yield cls(*names, str(state), rows[kept], own, affected, score, int(affected.sum()))
        if result.lost_scores is not None:
            kept = states == 0
            own, score = design.subset(kept).swapped, result.lost_scores[rows[kept]]
            lost = own.is_case & (score > 0.5)
            if not np.isnan(score).any() and lost.sum() >= _MIN_CELLS:
                yield cls(*names, LOST, rows[kept], own, lost, score, int(lost.sum()))

    @property
    def skip_reason(self) -> str:
        """Why no method can test these cells, if none can."""
        if self.affected.sum() < _MIN_CELLS:
            return "it was not fitted, or its case cells are no longer in the data"
        if (~self.design.is_case).sum() < _MIN_CELLS:
            return "its control cells are no longer in the data"
        return ""
