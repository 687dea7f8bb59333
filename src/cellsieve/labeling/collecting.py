"""Gather the fits as they finish, keeping one running score a cell."""

from collections import defaultdict
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..results import Caution, Comparison
from .comparisons import CaseSet, FitPlan
from .confirming import Confirmation
from .control_scores import ControlScores
from .fit import CaseResult, FitResult
from .priors import MAX_STATES

Key: TypeAlias = tuple[str, str]

_SCAN_COLUMNS = {
    "group": object,
    "level": object,
    "sample": object,
    "n_pcs": np.int64,
    "criterion": object,
    "value": np.float64,
}


class FitCollector:
    """What the fits say of each cell, and of each group and level."""

    def __init__(
        self, n_cells: int, n_fits: int = 0, controls: ControlScores | None = None
    ) -> None:
        self.tests: dict[Key, CaseResult] = {}
        self.splits: dict[Key, list[tuple[CaseSet, CaseResult]]] = defaultdict(list)
        self.n_pcs: dict[Key, list[int]] = defaultdict(list)
        #: Where other values had to show an effect too, and changed the p-value.
        self.confirmations: dict[Key, Caution] = {}
        self.controls = controls
        #: Cells × states, once a fit has found several.
        self.state_scores: NDArray[np.float32] | None = None
        #: For each lost state, its fit's rows, and their probabilities and scores.
        self.lost: dict[Key, tuple[Any, Any]] = {}
        self._sums = np.zeros(n_cells), np.zeros(n_cells, np.float32)
        self._n_fits = np.zeros(n_cells, np.min_scalar_type(n_fits))
        self._scans: list[tuple[Any, ...]] = []
        self._skip_reasons: dict[Key, str] = {}

    def add(self, plan: FitPlan, result: FitResult) -> None:
        """Take a fit's result."""
        if result.skip_reason:
            keys = ((plan.group, each.level) for each in plan.case_sets)
            self._skip_reasons |= dict.fromkeys(keys, result.skip_reason)
            return
        if plan.keeps_scores:
            self._add_cells(plan, result)
        is_for_one_sample = plan.case_sets[0].sample is not None
        for case_set, case_result in zip(plan.case_sets, result.case_results, strict=True):
            key = plan.group, case_set.level
            if case_set.test:
                self.tests[key] = case_result
                if result.lost.size:
                    self.lost[key] = plan.rows(), result.lost.astype(np.float32)
            if not case_set.split:
                continue
            self.splits[key].append((case_set, case_result))
            self.n_pcs[key].append(result.scan.chosen)
            if case_set.sample is not None or not is_for_one_sample:
                self._scans += [
                    (*key, case_set.sample or "", size, result.scan.criterion, value)
                    for size, value in result.scan.values.items()
                ]

    def means(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """Give each cell's score and probability, averaged over its fits; NaN if it had none."""
        for each in self._sums:
            each /= np.where(self._n_fits > 0, self._n_fits, np.float32(np.nan))
        np.minimum(self._n_fits, 1, out=self._n_fits)
        return self._sums

    def scan_table(self) -> pd.DataFrame:
        return pd.DataFrame(self._scans, columns=list(_SCAN_COLUMNS)).astype(_SCAN_COLUMNS)

    def confirm_with(self, other: "FitCollector", doubt: Confirmation) -> None:
        """Let an effect count only as far as the values in `other` show it too."""
        for key, test in self.tests.items():
            if np.isnan(test.p_value):
                continue
            if (second := other.tests.get(key)) is None:
                self.tests[key] = replace(test, p_value=np.nan, test="none", limit="")
                self.confirmations[key] = Caution("unconfirmed", detail=doubt.reason)
            elif not second.p_value <= test.p_value:
                self.tests[key] = replace(test, p_value=second.p_value, test=second.test)
                self.confirmations[key] = Caution("confirmed", doubt.values, doubt.reason)

    def skip_reason(self, comparison: Comparison) -> str:
        """Say why a comparison has no result; nothing if it has one."""
        key = comparison.group, comparison.level
        has_result = key in self.tests and key in self.splits
        return "" if has_result else comparison.skip_reason or self._skip_reasons[key]

    def _add_cells(self, plan: FitPlan, result: FitResult) -> None:
        rows = plan.rows()
        self._sums[0][rows] += result.scores
        self._sums[1][rows] += result.probabilities if result.probabilities.size else 0
        self._n_fits[rows] += 1
        if self.controls is not None:
            self.controls.add(plan, result.scores)
        # States of different samples' fits cannot be matched with one another.
        if (n_states := result.state_scores.shape[1]) and plan.case_sets[0].sample is None:
            if self.state_scores is None:
                self.state_scores = np.full((len(self._n_fits), MAX_STATES), np.nan, np.float32)
            self.state_scores[rows, :n_states] = result.state_scores
            if self.controls is not None:  # They serve other levels too.
                self.state_scores[plan.controls] = np.nan
