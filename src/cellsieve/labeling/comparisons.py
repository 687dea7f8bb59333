"""Which cells are compared, and which fits that takes."""

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, count
from .design import codes, sample_codes
from .options import Method

Rows = NDArray[np.intp]

MIN_CELLS = 10
MOST_COMPARISONS = 200_000


@dataclass(frozen=True)
class Comparison:
    """One case level against the controls, within one group: one row of the summary.

    `cases` and `controls` are sorted rows. `obstacle` says why it cannot be fitted, if it cannot.
    """

    group: str
    level: str
    cases: Rows = field(repr=False)
    controls: Rows = field(repr=False)
    obstacle: str = ""


@dataclass(frozen=True)
class Question:
    """Case cells of a fit that are tested against its controls, or split, or both."""

    level: str
    cases: Rows = field(repr=False)
    sample: str | None = None
    test: bool = True
    split: bool = True


@dataclass(frozen=True)
class FitPlan:
    """One embedding and one classifier: controls against the cases of its questions."""

    group: str
    controls: Rows = field(repr=False)
    questions: tuple[Question, ...]

    @property
    def n_cells(self) -> int:
        return len(self.controls) + sum(len(question.cases) for question in self.questions)

    @property
    def keeps_scores(self) -> bool:
        """False for a fit that only supplies a p-value."""
        return any(question.split for question in self.questions)

    def rows(self) -> Rows:
        return np.sort(np.concatenate([self.controls, *(each.cases for each in self.questions)]))


def list_comparisons(
    design: pd.DataFrame, eligible: NDArray[np.bool_], method: Method
) -> list[Comparison]:
    """Pair every case level of every group with the controls of its own strata."""
    stratum, is_control = codes(design, "stratum"), design["is_control"].to_numpy()
    level, sample = codes(design, "level"), sample_codes(design)
    case_levels = np.unique(level[eligible & ~is_control])
    groups = _by_code(codes(design, "group"), np.flatnonzero(eligible))
    if len(groups) * len(case_levels) > MOST_COMPARISONS:
        raise InputError(
            f"{count(len(case_levels), 'case level')} in {count(len(groups), 'group')} are more "
            f"than the {MOST_COMPARISONS:,} comparisons that one run makes. condition and groupby "
            "must be columns of categories, not of measurements or cell names."
        )
    comparisons = []
    for group, rows in groups.items():
        controls = rows[is_control[rows]]
        control_strata = np.unique(stratum[controls])
        cases_of = _by_code(level, rows[~is_control[rows]])
        for code in case_levels.tolist():
            every_case = cases_of.get(code, rows[:0])
            cases = every_case[np.isin(stratum[every_case], control_strata)]
            obstacle = ""
            if len(controls) and len(every_case) and not len(cases):
                obstacle = "its case cells share no stratum with a control cell"
            elif method.fit == "per_sample" and len(cases) >= MIN_CELLS:
                _, which, sizes = np.unique(sample[cases], return_inverse=True, return_counts=True)
                cases = cases[sizes[which] >= MIN_CELLS]
                obstacle = "" if len(cases) else f"none of its samples has {MIN_CELLS} cells"
            if not len(cases):
                cases, matched = every_case, controls
            else:
                matched = _in_strata_of(cases, controls, stratum)
            comparisons.append(
                Comparison(
                    design["group"].cat.categories[group],
                    design["level"].cat.categories[code],
                    cases,
                    matched,
                    obstacle or too_small(len(cases), len(matched), method),
                )
            )
    return comparisons


def plan_fits(
    design: pd.DataFrame, comparisons: list[Comparison], method: Method, known_case: list[str]
) -> list[FitPlan]:
    """Lay out the fits of every comparison that has no obstacle, group by group."""
    by_group: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        if not comparison.obstacle:
            by_group.setdefault(comparison.group, []).append(comparison)
    stratum, sample = codes(design, "stratum"), codes(design, "sample")
    names = design["sample"].cat.categories

    def fits_of(levels: list[Comparison]) -> Iterator[list[Question]]:
        if method.fit == "pooled":
            yield [Question(each.level, each.cases) for each in levels]
            return
        if method.fit == "per_level":
            yield from ([Question(each.level, each.cases)] for each in levels)
            return
        # One sample cannot show an effect, so each level is tested whole, in a fit of its own.
        yield from ([Question(each.level, each.cases, split=False)] for each in levels)
        known = [Question(k.level, k.cases, test=False) for k in levels if k.level in known_case]
        others = [each for each in levels if each.level not in known_case]
        for each in others:
            for code, cases in _by_code(sample, each.cases).items():
                yield [Question(each.level, cases, names[code], test=False), *known]
        if not others:
            yield known

    plans = []
    for group, levels in by_group.items():
        is_matched = np.zeros(len(design), dtype=bool)
        for each in levels:
            is_matched[each.controls] = True
        controls = np.flatnonzero(is_matched)
        for questions in fits_of(levels):
            cases = np.concatenate([question.cases for question in questions])
            plans.append(FitPlan(group, _in_strata_of(cases, controls, stratum), tuple(questions)))
    return plans


def _by_code(values: NDArray[np.int64], rows: Rows) -> dict[int, Rows]:
    """Split sorted rows by their value, in the values' order."""
    ordered = rows[np.argsort(values[rows], kind="stable")]
    present, starts = np.unique(values[ordered], return_index=True)
    return dict(zip(present.tolist(), np.split(ordered, starts)[1:], strict=True))


def _in_strata_of(cases: Rows, controls: Rows, stratum: NDArray[np.int64]) -> Rows:
    matched = np.isin(stratum[controls], stratum[cases])
    # The thousand guides of a screen then share one array of controls.
    return controls if matched.all() else controls[matched]


def too_small(n_cases: int, n_controls: int, method: Method) -> str:
    """Say why these cells are too few for a fit; nothing if they are enough."""
    if min(n_cases, n_controls) < MIN_CELLS:
        return (
            f"it has {count(n_cases, 'case cell')} and {count(n_controls, 'control cell')}, "
            f"and a fit needs {MIN_CELLS} of each"
        )
    if method.fixed_pcs and 2 * method.fixed_pcs > n_cases + n_controls:
        return (
            f"n_pcs={method.fixed_pcs} is too many components for its {n_cases + n_controls:,} "
            f"cells, which would then separate by chance; pass n_pcs='auto' or at most "
            f"{(n_cases + n_controls) // 2}"
        )
    return ""
