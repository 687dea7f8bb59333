"""Each case level's own scores of the control cells.

A control stores its mean over the fits of several levels. Comparing case cells with controls that
score as high needs the scores that the level's own fit gave.
"""

from collections import Counter

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..results import Comparison
from .comparisons import FitPlan
from .params import HiddenParams

# A screen of thousands of guides keeps a random part of its controls, the same for each guide.
_MAX_SCORES = 20_000_000
_MIN_CONTROLS_KEPT = 500


def controls_serve_several_levels(comparisons: list[Comparison], params: HiddenParams) -> bool:
    """Say whether some group fits its levels apart."""
    n_levels = Counter(each.group for each in comparisons if not each.skip_reason)
    return params.fit != "pooled" and any(n > 1 for n in n_levels.values())


class ControlScores:
    """Collects, for each group and level, the controls' mean score over that level's fits."""

    def __init__(self, comparisons: list[Comparison], n_cells: int, seed: int) -> None:
        fitted = [each for each in comparisons if not each.skip_reason]
        self.levels = list(dict.fromkeys(each.level for each in fitted))
        self._n_cells = n_cells
        self._rows = {(each.group, each.level): each.controls for each in fitted}
        if sum(map(len, self._rows.values())) > _MAX_SCORES:
            most = max(_MAX_SCORES // len(fitted), _MIN_CONTROLS_KEPT)
            turn = np.random.default_rng(seed).permutation(n_cells)
            for key, rows in self._rows.items():
                if len(rows) > most:
                    turns = turn[rows]
                    self._rows[key] = rows[turns < np.partition(turns, most)[most]]
        self._sums = {key: np.zeros(len(rows), np.float32) for key, rows in self._rows.items()}
        self._n_fits = {key: np.zeros(len(rows), np.int32) for key, rows in self._rows.items()}

    def add(self, plan: FitPlan, scores: NDArray[np.float64]) -> None:
        """Take the scores of all of a fit's cells."""
        rows = plan.rows()
        for key in ((plan.group, each.level) for each in plan.case_sets if each.split):
            place = np.searchsorted(rows, self._rows[key]).clip(0, len(rows) - 1)
            is_in_fit = rows[place] == self._rows[key]
            self._sums[key] += scores[place] * is_in_fit
            self._n_fits[key] += is_in_fit

    def of(self, group: str, level: str) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
        """Give the controls that a level's fits have scored, and those scores."""
        n_fits = self._n_fits[group, level]
        scored = n_fits > 0
        return self._rows[group, level][scored], self._sums[group, level][scored] / n_fits[scored]

    def matrix(self) -> sparse.csr_matrix:
        """Return cells × `levels`, in which a stored entry is a score and never zero."""
        column_of = {level: column for column, level in enumerate(self.levels)}
        values, rows, columns = [], [], []
        for key in self._n_fits:
            scored, mean = self.of(*key)
            values.append(mean.astype(np.float32).clip(np.finfo(np.float32).tiny))
            rows.append(scored.astype(np.int32))
            columns.append(np.full(len(mean), column_of[key[1]], dtype=np.int32))
        entries = np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))
        return sparse.csr_matrix(entries, shape=(self._n_cells, len(self.levels)))
