"""From the answers of every fit to labels: adjust the p-values, decide, and summarise."""

from collections import defaultdict
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import false_discovery_control

from ..results import Comparison, Design, label_column, labeled_share, sample_table
from . import verdicts
from .analysis import CaseResult, FitResult
from .binarize import threshold_for_top
from .comparisons import CaseSet, FitPlan
from .params import HiddenParams

Key = tuple[str, str]

_SCAN_COLUMNS = {
    "group": object,
    "level": object,
    "sample": object,
    "n_pcs": np.int64,
    "criterion": object,
    "value": np.float64,
}


@dataclass(frozen=True)
class Outcome:
    """Everything that a run writes."""

    scores: NDArray[np.float64]
    labels: pd.Categorical
    summary: pd.DataFrame
    samples: pd.DataFrame
    scan: pd.DataFrame


class FitCollector:
    """Collects fits as they finish, keeping one running score a cell."""

    def __init__(self, n_cells: int) -> None:
        self._score_sums = np.zeros(n_cells)
        self._n_fits = np.zeros(n_cells, dtype=np.int32)
        self._tests: dict[Key, CaseResult] = {}
        self._splits: dict[Key, list[tuple[CaseSet, CaseResult]]] = defaultdict(list)
        self._n_pcs: dict[Key, list[int]] = defaultdict(list)
        self._scans: list[tuple[Any, ...]] = []
        self._skip_reasons: dict[Key, str] = {}

    def add(self, plan: FitPlan, result: FitResult | str) -> None:
        """Take a fit's result, or the reason why it has none."""
        if isinstance(result, str):
            self._skip_reasons.update({(plan.group, each.level): result for each in plan.case_sets})
            return
        if plan.keeps_scores:
            rows = plan.rows()
            self._score_sums[rows] += result.scores
            self._n_fits[rows] += 1
        is_for_one_sample = plan.case_sets[0].sample is not None
        for case_set, case_result in zip(plan.case_sets, result.case_results, strict=True):
            key = plan.group, case_set.level
            if case_set.test:
                self._tests[key] = case_result
            if not case_set.split:
                continue
            self._splits[key].append((case_set, case_result))
            self._n_pcs[key].append(result.scan.chosen)
            if case_set.sample is not None or not is_for_one_sample:
                self._scans += [
                    (*key, case_set.sample or "", size, result.scan.criterion, value)
                    for size, value in result.scan.values.items()
                ]

    def confirm_with(self, unfiltered: "FitCollector", reason: str) -> None:
        """Let an effect count only as far as the unfiltered values show it too."""
        for key, case_result in self._tests.items():
            if np.isnan(case_result.p_value):
                continue
            other = unfiltered._tests.get(key)
            if other is None:
                hint = "Run sift without out=, so that the unfiltered values can be tested too."
                note = f"{reason}, which alone can make the arms differ. {hint}"
                self._tests[key] = replace(case_result, p_value=np.nan, test="none", note=note)
            elif not other.p_value <= case_result.p_value:
                note = (
                    f"{reason}, which alone can make the arms differ, so p is that of the "
                    f"unfiltered values. {case_result.note}"
                )
                self._tests[key] = replace(
                    case_result, p_value=other.p_value, test=other.test, note=note.strip()
                )

    def skip_reason(self, comparison: Comparison) -> str:
        """Say why a comparison has no result; nothing if it has one."""
        key = comparison.group, comparison.level
        has_result = key in self._tests and key in self._splits
        return "" if has_result else comparison.skip_reason or self._skip_reasons[key]

    def conclude(
        self, design: Design, comparisons: list[Comparison], params: HiddenParams
    ) -> Outcome:
        """Call cells where an effect is shown, and build the tables."""
        scores = self._score_sums / np.where(self._n_fits > 0, self._n_fits, np.nan)
        tested = [
            key for key, case_result in self._tests.items() if not np.isnan(case_result.p_value)
        ]
        p_adjusted = false_discovery_control([self._tests[key].p_value for key in tested])
        adjusted = dict(zip(tested, np.atleast_1d(p_adjusted), strict=True))
        thresholds = np.full(len(design), np.nan)
        called = {
            key
            for key in self._splits
            if params.call == "always" or adjusted.get(key, np.nan) <= verdicts.ALPHA
        }
        for key in called:
            _set_thresholds(thresholds, scores, self._splits[key])
        samples = sample_table(design.table, scores, thresholds, scores > thresholds)
        samples_of = dict(iter(samples.groupby(["group", "level"], sort=False)))

        sample, rows = design.codes("level") if design.sample is None else design.sample, []
        for comparison in comparisons:
            key = comparison.group, comparison.level
            row = _empty_row(comparison, sample)
            if skip_reason := self.skip_reason(comparison):
                row["verdict"] = verdicts.not_fitted(skip_reason)
            else:
                row |= {"p_adjusted": adjusted.get(key, np.nan), "called": key in called}
                row |= self._figures(key, samples_of[key], params, is_called=key in called)
                row["verdict"] = verdicts.verdict(
                    row, note=self._tests[key].note, n_tests=len(tested)
                )
            rows.append(row)
        return Outcome(
            scores,
            label_column(scores, design.table["is_control"].to_numpy(), scores > thresholds),
            pd.DataFrame(rows),
            samples,
            pd.DataFrame(self._scans, columns=list(_SCAN_COLUMNS)).astype(_SCAN_COLUMNS),
        )

    def _figures(
        self, key: Key, samples: pd.DataFrame, params: HiddenParams, *, is_called: bool
    ) -> dict[str, Any]:
        test, (case_set, split) = self._tests[key], self._splits[key][0]
        figures: dict[str, Any] = {
            "n_pcs": int(np.median(self._n_pcs[key])),
            "n_affected": int(samples["n_affected"].sum()),
            "p_value": test.p_value,
            "test": test.test,
        }
        if not is_called:
            # Nothing is labelled, but the estimate's upper end still says what could be missed.
            share = np.nan if np.isnan(test.p_value) else 0.0
            high = test.fraction_high + share
            return figures | {"fraction": share, "fraction_low": share, "fraction_high": high}
        if params.binarize == "calibrated" and params.fit != "per_sample":
            figures |= {
                "fraction": split.fraction,
                "fraction_low": split.fraction_low,
                "fraction_high": split.fraction_high,
            }
        else:
            figures |= labeled_share(samples)
        return figures | {
            "threshold": samples["threshold"].iloc[0] if case_set.sample is None else np.nan,
            "is_lower_bound": test.is_lower_bound,
            "shape": test.shape,
            "shape_p_value": test.shape_p_value,
        }


def _set_thresholds(
    thresholds: NDArray[np.float64],
    scores: NDArray[np.float64],
    splits: list[tuple[CaseSet, CaseResult]],
) -> None:
    if len(splits) > 1 and splits[0][0].sample is None:
        # A known case level stores the mean of several fits: label the share they found on average.
        cases = splits[0][0].cases
        n_affected = round(
            len(cases) * np.mean([case_result.fraction for _, case_result in splits])
        )
        thresholds[cases] = threshold_for_top(scores[cases], n_affected)
        return
    for case_set, case_result in splits:
        thresholds[case_set.cases] = case_result.threshold


def _empty_row(comparison: Comparison, sample: NDArray[Any]) -> dict[str, Any]:
    return {
        "group": comparison.group,
        "level": comparison.level,
        "n_control": len(comparison.controls),
        "n_case": len(comparison.cases),
        "n_control_samples": len(pd.unique(sample[comparison.controls])),
        "n_case_samples": len(pd.unique(sample[comparison.cases])),
        "n_pcs": 0,
        "called": False,
        "n_affected": 0,
        **dict.fromkeys(["fraction", "fraction_low", "fraction_high"], np.nan),
        "is_lower_bound": False,
        **dict.fromkeys(["p_value", "p_adjusted", "threshold", "shape_p_value"], np.nan),
        **dict.fromkeys(["test", "shape", "verdict"], ""),
    }
