"""The cells that one marker test sets against each other."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..labeling.design import codes, sample_codes
from .labelled import Labelled
from .moments import Codes, Floats

_FEWEST_CELLS = 2


@dataclass(frozen=True)
class Comparison:
    """One case level and the controls of its strata, within one group.

    `rows` are the cells' rising positions in the data; the other arrays follow them. `pair` and
    `stratum` are −1 where a cell has none.
    """

    group: str
    level: str
    rows: Codes
    is_case: NDArray[np.bool_]
    affected: NDArray[np.bool_]
    score: Floats
    sample: Codes
    pair: Codes
    stratum: Codes
    cells_are_replicates: bool

    @property
    def obstacle(self) -> str:
        """Why no method can test these cells, if none can."""
        if not self.affected.any():
            return "no cell is labelled affected"
        if self.affected.sum() < _FEWEST_CELLS:
            return "only one cell is labelled affected"
        if (~self.is_case).sum() < _FEWEST_CELLS:
            return "its control cells are no longer in the data"
        return ""


def list_comparisons(labelled: Labelled) -> Iterator[Comparison]:
    """Yield one comparison for each row of the run's summary."""
    design = labelled.design
    is_control = design["is_control"].to_numpy()
    sample, pair, stratum = sample_codes(design), codes(design, "pair"), codes(design, "stratum")
    score = labelled.holder.obs(f"{labelled.key}_score").to_numpy(dtype=np.float64, copy=True)
    cells_of = design.groupby(["group", "level"], observed=True).indices
    controls_of = design[is_control].groupby("group", observed=True).indices
    own_scores = _ControlScores(labelled)
    control_rows, nobody = np.flatnonzero(is_control), np.empty(0, dtype=np.intp)

    for group, level in labelled.record["summary"][["group", "level"]].itertuples(index=False):
        cases = cells_of.get((group, level), nobody)
        controls = control_rows[controls_of.get(group, nobody)]
        controls = own_scores.fill_in(score, controls, level)
        controls = controls[np.isin(stratum[controls], stratum[cases])]
        if len(controls):
            cases = cases[np.isin(stratum[cases], stratum[controls])]
        rows = np.sort(np.concatenate([cases, controls]))
        yield Comparison(
            group,
            level,
            rows,
            is_case=~is_control[rows],
            affected=labelled.affected[rows],
            score=score[rows],
            sample=sample[rows],
            pair=pair[rows],
            stratum=stratum[rows],
            cells_are_replicates=not labelled.has_samples,
        )


class _ControlScores:
    """Where levels were fitted apart, a control's stored score is a mean over different models."""

    def __init__(self, labelled: Labelled) -> None:
        self._levels = list(labelled.record.get("control_score_levels", ()))
        if self._levels:
            self._by_level = labelled.holder.obsm(f"{labelled.key}_control_scores").tocsc()

    def fill_in(self, score: Floats, controls: Codes, level: str) -> Codes:
        """Give the controls the scores of this level's model, and return those that have one."""
        if level not in self._levels:
            return controls
        column = self._by_level[:, [self._levels.index(level)]]
        score[column.indices] = column.data
        return controls[np.isin(controls, column.indices)]
