"""From the results of every fit to labels: adjust the p-values, decide, and summarise."""

from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import false_discovery_control

from ..results import (
    ALPHA,
    AMBIENT,
    Caution,
    Comparison,
    ControlsAbove,
    Design,
    caution_table,
    caution_tags,
    cautions_of,
    confounding,
    controls_have_state,
    expected_false_share,
    label_column,
    labeled_share,
    sample_table,
    settled_fdr,
    state_column,
)
from ..stats import Floats, count_interval
from ..store import Cells
from . import verdicts
from .binarize import threshold_for_top
from .collecting import FitCollector, Key
from .comparisons import MIN_CELLS, CaseSet
from .fit import CaseResult
from .params import HiddenParams
from .signatures import shared_with

# An arm lacks a cell type if it has under this share of the cells that it would have in proportion.
_ABSENT = 0.1
_NEARLY_ALL = 0.9
_STATE_COLUMNS = {
    "group": object,
    "level": object,
    "state": object,
    "n_affected": np.int64,
    **dict.fromkeys(["fraction", "fraction_low", "fraction_high"], np.float64),
}


class Calls:
    """The labels of a run, and the tables that sum them up."""

    def __init__(self, fits: FitCollector, design: Design, params: HiddenParams) -> None:
        self._fits, self._design, self._params = fits, design, params
        tested = [key for key, test in fits.tests.items() if not np.isnan(test.p_value)]
        p_adjusted = false_discovery_control([fits.tests[key].p_value for key in tested])
        self._adjusted = dict(zip(tested, np.atleast_1d(p_adjusted), strict=True))
        self.scores, chances = fits.means()
        self._called = [
            key
            for key in fits.splits
            if params.call == "always" or (self._is_effect(key) and self._stands_out(key, chances))
        ]

        self._thresholds = np.full(len(design), np.nan)
        self.probabilities = np.where(np.isnan(self.scores), np.nan, 0.0)
        for key in self._called:
            _set_thresholds(self._thresholds, self.scores, fits.splits[key])
            for case_set, _ in fits.splits[key] if self._is_effect(key) else ():
                self.probabilities[case_set.cases] = chances[case_set.cases]
        if design.amount is not None:  # Of a trend's controls, only the very lowest have none.
            groups = [key[0] for key in self._called if self._is_effect(key)]
            rising = design.table["group"].isin(groups).to_numpy()
            self.probabilities[rising] = chances[rising]
        self.affected = self.scores > self._thresholds
        #: The genes of the states of each row that has labels and an effect.
        self.signatures = {
            key: list(fits.tests[key].signatures) for key in self._called if self._is_effect(key)
        }
        self.labels = label_column(
            self.scores, design.table["is_control"].to_numpy(), self.affected
        )
        self.states = state_column(fits.state_scores, self.affected)

    def lost(self) -> tuple[Floats, Floats | None]:
        """Give each cell's highest probability of a lost state; and its score, if any has one.

        Controls that serve several levels with a lost state have no one score.
        """
        chances, scores = np.where(np.isnan(self.scores), np.nan, 0.0), None
        n_states = np.zeros(len(chances), np.int32)
        for key, (rows, values) in self._fits.lost.items():
            if self._is_shown(key) and not self._is_foreign(key):
                scores = np.full(len(chances), np.nan) if scores is None else scores
                n_states[rows] += 1
                chances[rows] = np.maximum(chances[rows], values[:, 0])
                scores[rows] = np.where(n_states[rows] == 1, values[:, 1], np.nan)
        return chances, scores

    def tables(
        self,
        comparisons: list[Comparison],
        confounded: Mapping[Key, Mapping[str, bool]],
        lookalikes: Mapping[Key, list[Caution]],
        cells: Cells,
    ) -> dict[str, pd.DataFrame]:
        """Build `summary`, `samples`, `states`, `adjustments`, `cautions` and `scan`."""
        design, above = self._design, ControlsAbove(self._design)
        called = dict.fromkeys(self._called, np.nan)
        shared, cautions, obs = set(), {}, cache(cells.obs)
        for each in comparisons:
            if (key := (each.group, each.level)) in called and not self._fits.skip_reason(each):
                controls, scores = each.controls, self.scores[each.controls]
                if self._fits.controls is not None:
                    controls, scores = self._fits.controls.of(*key)
                threshold = float(np.nanmedian(self._thresholds[each.cases]))
                called[key] = above.add(each.cases, controls, scores, threshold)
                labeled = self.scores[each.cases[self.affected[each.cases]]]
                if controls_have_state(scores, labeled, len(each.cases)):
                    shared.add(key)
        samples = sample_table(
            design.table, self.scores, self._thresholds, self.affected, above.by_cell
        )
        samples_of = dict(iter(samples.groupby(["group", "level"], sort=False)))
        arms, rows, states = _ArmSizes(design, comparisons), [], []
        for each in comparisons:
            key, row = (each.group, each.level), arms.empty_row(each)
            if skip_reason := self._fits.skip_reason(each):
                row["verdict"] = arms.absence(row) or verdicts.not_fitted(skip_reason)
            else:
                row |= self._tested(key) | (
                    self._labeled(each, samples_of[key], called[key]) if key in called else {}
                )
                test, columns = self._fits.tests[key], dict(confounded.get(key, {}))
                columns |= {AMBIENT: False} if test.ambient_share >= verdicts.SOME_AMBIENT else {}
                found = confounding(columns, obs, each.cases) + lookalikes.get(key, [])
                cautions[key] = own = cautions_of(row, found + self._limits(key, row))
                row |= {"confounded_with": ", ".join(columns), "caution": caution_tags(own)}
                row["fdr"] = settled_fdr(row)
                row["verdict"] = verdicts.verdict(
                    row, test, own, len(self._adjusted), key in shared
                )
                states += self._state_rows(each, row)
            rows.append(row)
        adjustments = [
            (*key, name) for key, test in self._fits.tests.items() for name in test.adjusted_for
        ]
        return {
            "summary": pd.DataFrame(rows),
            "samples": samples,
            "states": pd.DataFrame(states, columns=list(_STATE_COLUMNS)).astype(_STATE_COLUMNS),
            "adjustments": pd.DataFrame(
                adjustments, columns=["group", "level", "covariate"], dtype=object
            ),
            "cautions": caution_table(cautions),
            "scan": self._fits.scan_table(),
        }

    @cached_property
    def _shared_with(self) -> dict[Key, list[str]]:
        found = shared_with(self.signatures)
        return {key: sorted(groups) for key, groups in found.items()}

    def _is_shown(self, key: Key) -> bool:
        return bool(self._adjusted.get(key, np.nan) <= ALPHA)

    def _is_effect(self, key: Key) -> bool:
        """Whether the arms differ, and in something that case cells have gained."""
        is_gained = self._is_shown(key) and not self._fits.tests[key].is_only_lost
        return is_gained and not self._is_foreign(key)

    def _is_foreign(self, key: Key) -> bool:
        return self._fits.tests[key].ambient_share >= verdicts.MOSTLY_AMBIENT

    def _stands_out(self, key: Key, chances: NDArray[np.float64]) -> bool:
        """Whether the labels are expected to hold at least one affected cell."""
        if not self._params.is_calibrated:
            return True
        expected = sum(
            chances[case_set.cases][self.scores[case_set.cases] > split.threshold].sum()
            for case_set, split in self._fits.splits[key]
        )
        return bool(expected >= 1)

    def _limits(self, key: Key, row: Mapping[str, Any]) -> list[Caution]:
        """Say what the test could not show."""
        test, found = self._fits.tests[key], []
        if test.limit and not (test.limit == "few_replicates" and self._is_shown(key)):
            found.append(Caution(test.limit))
        if self._is_effect(key) and row["fraction"] >= _NEARLY_ALL and not test.has_other_types:
            found.append(Caution("all_moved"))
        return found + list(filter(None, [self._fits.confirmations.get(key)]))

    def _tested(self, key: Key) -> dict[str, Any]:
        """With nothing labelled there is no upper end: a faint effect could be in every cell."""
        test = self._fits.tests[key]
        share = np.nan if np.isnan(test.p_value) else 0.0
        is_lost = self._is_shown(key) and not self._is_foreign(key)
        return {
            "n_pcs": int(np.median(self._fits.n_pcs[key])),
            "p_value": test.p_value,
            "p_adjusted": self._adjusted.get(key, np.nan),
            "test": test.test,
            "fraction": share,
            "fraction_low": share,
            "lost_fraction": test.lost_fraction if is_lost else np.nan,
            "has_gain": self._is_effect(key),
            "shared_with": ", ".join(self._shared_with.get(key, ())),
            "adjusted_for": ", ".join(test.adjusted_for),
        }

    def _labeled(
        self, comparison: Comparison, samples: pd.DataFrame, control_fraction: float
    ) -> dict[str, Any]:
        key, params = (comparison.group, comparison.level), self._params
        test, (case_set, split) = self._fits.tests[key], self._fits.splits[key][0]
        affected = comparison.cases[self.affected[comparison.cases]]
        figures: dict[str, Any] = labeled_share(samples)
        if params.is_calibrated and params.fit != "per_sample":
            figures = {name: getattr(split, name) for name in figures}
        # Cells that have all moved alike cannot leave many of them unaffected.
        is_at_odds = test.shape == "one state" and len(affected) < 0.95 * len(comparison.cases)
        return figures | {
            "called": True,
            "n_affected": len(affected),
            "threshold": samples["threshold"].iloc[0] if case_set.sample is None else np.nan,
            "overlaps": test.overlaps,
            "shape": "unclear" if is_at_odds else test.shape,
            "shape_p_value": test.shape_p_value,
            "fdr": expected_false_share(self.probabilities[affected]),
            "control_fraction": control_fraction,
            "n_states": len(np.unique(self.states.codes[affected])),
        }

    def _state_rows(self, comparison: Comparison, row: Mapping[str, Any]) -> list[tuple[Any, ...]]:
        key = comparison.group, comparison.level
        codes = self.states.codes[comparison.cases]
        sizes = np.bincount(codes[codes >= 0])
        shares = self._fits.splits[key][0][1].state_fractions
        if row["n_states"] == 1:
            shares = len(sizes) * [[row["fraction"], row["fraction_low"], row["fraction_high"]]]
        elif len(shares) < len(sizes):  # A level of a pooled fit has one mixture for all states.
            n_cells = len(comparison.cases)
            shares = [[size / n_cells, *count_interval(size, n_cells)] for size in sizes]
        return [(*key, str(at + 1), size, *shares[at]) for at, size in enumerate(sizes) if size]


class _ArmSizes:
    """The cells and samples of each comparison, beside those of its arms in all cell types."""

    def __init__(self, design: Design, comparisons: list[Comparison]) -> None:
        self._sample = design.codes("level") if design.sample is None else design.sample
        self._comparisons = comparisons

    def empty_row(self, comparison: Comparison) -> dict[str, Any]:
        return {
            "group": comparison.group,
            "level": comparison.level,
            "n_control": len(comparison.controls),
            "n_case": len(comparison.cases),
            "n_control_samples": len(pd.unique(self._sample[comparison.controls])),
            "n_case_samples": len(pd.unique(self._sample[comparison.cases])),
            "n_pcs": 0,
            "called": False,
            "n_affected": 0,
            **dict.fromkeys(["fraction", "fraction_low", "fraction_high"], np.nan),
            "overlaps": False,
            **dict.fromkeys(["fdr", "control_fraction", "lost_fraction"], np.nan),
            "has_gain": False,
            "n_states": 0,
            "shared_with": "",
            **dict.fromkeys(["p_value", "p_adjusted", "threshold", "shape_p_value"], np.nan),
            **dict.fromkeys(["test", "shape", "adjusted_for", "confounded_with", "caution"], ""),
            "relabeled": False,
            "verdict": "",
        }

    def absence(self, row: Mapping[str, Any]) -> str:
        """Give the finding that one arm lacks this cell type, or nothing."""
        few, many = sorted(["case", "control"], key=lambda arm: row[f"n_{arm}"])
        if not row[f"n_{few}"] < MIN_CELLS <= row[f"n_{many}"]:
            return ""
        own = self._of_level[row["level"]]
        cells = {"case": [each.cases for each in own], "control": [each.controls for each in own]}
        rows = {arm: np.concatenate(parts) for arm, parts in cells.items()}
        expected = row[f"n_{many}"] * len(rows[few]) / len(rows[many])
        if expected < MIN_CELLS or row[f"n_{few}"] > _ABSENT * expected:
            return ""
        return verdicts.one_sided(
            row, {arm: len(pd.unique(self._sample[each])) for arm, each in rows.items()}
        )

    @cached_property
    def _of_level(self) -> dict[str, list[Comparison]]:
        found: dict[str, list[Comparison]] = {}
        for each in self._comparisons:
            found.setdefault(each.level, []).append(each)
        return found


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
