"""Which cells are compared, and which fits that takes."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from ..errors import InputError, count
from ..results import Comparison, Design
from ..stats import rows_by_code
from .params import HiddenParams

Rows = NDArray[np.intp]

MIN_CELLS = 10
MAX_COMPARISONS = 200_000


@dataclass(frozen=True)
class CaseSet:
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
    case_sets: tuple[CaseSet, ...]

    @property
    def n_cells(self) -> int:
        return len(self.controls) + sum(len(case_set.cases) for case_set in self.case_sets)

    @property
    def keeps_scores(self) -> bool:
        """False for a fit that only supplies a p-value."""
        return any(case_set.split for case_set in self.case_sets)

    def rows(self) -> Rows:
        return np.sort(np.concatenate([self.controls, *(each.cases for each in self.case_sets)]))


def list_comparisons(design: Design, params: HiddenParams) -> list[Comparison]:
    """Pair every case level of every group with its controls, and say which cannot be fitted."""
    table = design.table
    groups = table["group"].cat.categories
    levels = table["level"][design.is_case].cat.remove_unused_categories().cat.categories
    if len(groups) * len(levels) > MAX_COMPARISONS:
        raise InputError(
            f"{count(len(levels), 'case level')} in {count(len(groups), 'group')} are more "
            f"than the {MAX_COMPARISONS:,} comparisons that one run makes. condition and groupby "
            "must be columns of categories, not of measurements or cell names."
        )
    sample = design.table["sample"].cat.codes.to_numpy()

    def checked(found: Comparison) -> Comparison:
        if found.skip_reason:
            return found
        if params.fit == "per_sample" and len(found.cases) >= MIN_CELLS:
            _, own, sizes = np.unique(sample[found.cases], return_inverse=True, return_counts=True)
            if not len(cases := found.cases[sizes[own] >= MIN_CELLS]):
                return replace(found, skip_reason=f"none of its samples has {MIN_CELLS} cells")
            found = replace(found, cases=cases, controls=design.in_strata_of(cases, found.controls))
        return replace(found, skip_reason=too_small(len(found.cases), len(found.controls), params))

    return [checked(design.comparison(group, level)) for group in groups for level in levels]


def plan_fits(
    design: Design, comparisons: list[Comparison], params: HiddenParams, known_case: list[str]
) -> list[FitPlan]:
    """Lay out the fits of every comparison that has no obstacle, group by group."""
    by_group: dict[str, list[Comparison]] = {}
    for comparison in comparisons:
        if not comparison.skip_reason:
            by_group.setdefault(comparison.group, []).append(comparison)
    sample = design.table["sample"].cat.codes.to_numpy()
    names = design.table["sample"].cat.categories

    def fits_of(levels: list[Comparison]) -> Iterator[list[CaseSet]]:
        if params.fit == "pooled":
            yield [CaseSet(each.level, each.cases) for each in levels]
            return
        if params.fit == "per_level":
            yield from ([CaseSet(each.level, each.cases)] for each in levels)
            return
        # One sample cannot show an effect, so each level is tested whole, in a fit of its own.
        yield from ([CaseSet(each.level, each.cases, split=False)] for each in levels)
        known = [CaseSet(k.level, k.cases, test=False) for k in levels if k.level in known_case]
        others = [each for each in levels if each.level not in known_case]
        for each in others:
            for code, own in rows_by_code(sample[each.cases]).items():
                yield [CaseSet(each.level, each.cases[own], names[code], test=False), *known]
        if not others:
            yield known

    plans = []
    for group, levels in by_group.items():
        is_matched = np.zeros(len(design), dtype=bool)
        for each in levels:
            is_matched[each.controls] = True
        is_all = len(levels[0].controls) == is_matched.sum()
        controls = levels[0].controls if is_all else np.flatnonzero(is_matched)
        for case_sets in fits_of(levels):
            cases = np.concatenate([case_set.cases for case_set in case_sets])
            plans.append(FitPlan(group, design.in_strata_of(cases, controls), tuple(case_sets)))
    return plans


def too_small(n_cases: int, n_controls: int, params: HiddenParams) -> str:
    """Say why these cells are too few for a fit; nothing if they are enough."""
    if min(n_cases, n_controls) < MIN_CELLS:
        return (
            f"it has {count(n_cases, 'case cell')} and {count(n_controls, 'control cell')}, "
            f"and a fit needs {MIN_CELLS} of each"
        )
    if params.fixed_pcs and 2 * params.fixed_pcs > n_cases + n_controls:
        return (
            f"n_pcs={params.fixed_pcs} is too many components for its {n_cases + n_controls:,} "
            f"cells, which would then separate by chance; pass n_pcs='auto' (--n-pcs auto) "
            "or at most "
            f"{(n_cases + n_controls) // 2}"
        )
    return ""
