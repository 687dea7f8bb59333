"""Which covariates a comparison can allow for, and which other columns follow its condition."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import stats

from ..errors import InputError
from ..results import Caution, Design, as_list, covariate_kinds, read_covariates
from ..stats import LinearModel, dense_codes, first_of_each
from ..store import Cells
from .columns import is_computed, is_of_samples, is_recorded, spells_the_arms, users_columns
from .units import Units

Covariates: TypeAlias = Literal["auto"] | str | Sequence[str] | None

# A covariate that leaves less of the condition than this cannot be told from it.
_MIN_LEFT = 0.02
# A covariate that explains this much of the condition is worth its degrees of freedom.
_STRONG = 0.2
_MAX_LEVELS = 500
# With cells as replicates, only columns of this few labels are looked at, beside technical ones.
_MAX_LEVELS_SCANNED = 12
_SCAN_LEVEL = 0.01
# With cells as replicates, these are enough to show how a column follows the condition.
_CELLS_AN_ARM = 2500


def covariate_names(
    cells: Cells, covariates: Covariates, design: Design, used: Any, in_design: Sequence[Any]
) -> list[str]:
    """Resolve the argument. `in_design` are the design's own columns, the condition first."""
    if covariates is None:
        return []
    if isinstance(covariates, str) and covariates == "auto":
        # In a study of ageing, another column of ages is the condition itself.
        studied = covariate_kinds(in_design[0])
        sample = None if design.sample is None else dense_codes(design.sample[used])
        return [
            name
            for name in users_columns(cells, in_design)
            if covariate_kinds(name)
            and not covariate_kinds(name) & studied
            and is_recorded(name, cells.obs(name)[used], sample)
        ]
    names = list(dict.fromkeys(as_list(covariates)))
    if not all(isinstance(name, str) for name in names):
        raise InputError('covariates takes "auto", None, or the names of obs columns.')
    if clashes := [name for name in names if name in in_design[:2]]:
        raise InputError(
            f"covariates names {clashes[0]!r}, the condition or the samples, so nothing would be "
            "left to find. Take it out of covariates."
        )
    return names


def estimable_covariates(design: Design, *, insist: bool) -> Design:
    """Keep the covariates that can be told from the condition, and that leave enough samples.

    Those that follow the condition most come first. Unless the user `insist`s, one that hardly
    does may not cost more than half the degrees of freedom.
    """
    names = [
        name
        for name, column in design.covariates.items()
        if not _is_of_one_arm(design, name)
        and column.nunique(dropna=False) > 1
        and (column.dtype != "category" or column.nunique() <= _MAX_LEVELS)
    ]
    if not names:
        return design.allowing_for([])
    of_cells = [name for name in names if design.has_samples and design.is_of_cells(name)]
    alone = {name: _model(design, [name]) for name in names if name not in of_cells}
    taken: list[str] = []
    base = _model(design, [])
    rank = base.rank
    for name in sorted(alone, key=lambda name: alone[name].tolerance):
        model = _model(design, [*taken, name]) if taken else alone[name]
        is_strong = alone[name].tolerance <= (1 - _STRONG) * base.tolerance
        least = 1 if insist else 2 if is_strong else max(3, (model.dof + model.rank - 1) / 2)
        if model.tolerance >= _MIN_LEFT and model.rank > rank and model.dof - 1 >= least:
            taken, rank = [*taken, name], model.rank
    return design.allowing_for(name for name in names if name in taken or name in of_cells)


def too_fine(design: Design) -> list[str]:
    """Say which covariates have more labels than a comparison allows for."""
    return [
        f"obs[{name!r}] has {n_levels:,} labels. A comparison whose cells have over {_MAX_LEVELS} "
        "of them is not adjusted for it: pass a coarser column, or pass it as strata_key."
        for name, column in design.covariates.select_dtypes("category").items()
        if (n_levels := column.nunique()) > _MAX_LEVELS
    ]


def gaps(design: Design) -> list[Caution]:
    """Name the covariates that most replicates of an arm have no value of."""
    found = {}
    for name, column in design.covariates.items():
        if not (known := column.notna().to_numpy()).any() or known.all():
            continue
        for arm, cells in ("cases", design.is_case), ("controls", ~design.is_case):
            units = design.replicates[cells]
            if (share := len(np.unique(units[known[cells]])) / len(np.unique(units))) < 0.5:
                found[str(name)] = f"most {arm}" if share else f"the {arm}"
    is_alike = len(set(found.values())) == 1
    return [
        Caution("gap", name, who if is_alike else "most of an arm") for name, who in found.items()
    ]


def _is_of_one_arm(design: Design, name: Any) -> bool:
    """Whether only one arm has values, which then say nothing of how the arms differ."""
    known = design.is_case[design.covariates[name].notna().to_numpy()]
    return bool(known.all() or not known.any())


def suspects(cells: Cells, design: Design, used: Any, in_design: Sequence[Any]) -> pd.DataFrame:
    """Read the columns that could stand behind the condition: the samples', and technical ones."""
    found, sample = {}, design.subset(used).replicates if design.has_samples else None
    for name in users_columns(cells, in_design):
        values = cells.obs(name)
        is_technical = name in design.covariates or (
            bool(covariate_kinds(name)) and not is_computed(name)
        )
        if values.dtype.kind not in "iuf" and values.nunique() > _MAX_LEVELS:
            continue
        if sample is None:
            is_suspect = values.nunique() <= _MAX_LEVELS_SCANNED and values.dtype.kind != "f"
        else:
            is_suspect = is_of_samples(values[used], sample)
        if is_technical or (is_suspect and not spells_the_arms(values, design, used)):
            found[name] = values
    return read_covariates(found.__getitem__, found)


def confounders(design: Design) -> dict[str, bool]:
    """Name the covariates that follow the condition, and say if they cannot be told from it."""
    found, base = {}, _model(design, [])
    for name in design.covariates:
        if _is_of_one_arm(design, name):
            continue
        model = _model(design, [name])
        # With a label for each sample, any column would explain everything.
        if not (model.rank > base.rank and model.dof and base.tolerance):
            continue
        left = model.tolerance / base.tolerance
        chance = stats.beta.cdf(left, model.dof / 2, (model.rank - base.rank) / 2)
        least = 0.05 if design.has_samples or covariate_kinds(name) else 0.5
        if left < _MIN_LEFT or (chance < _SCAN_LEVEL and 1 - left >= least):
            found[name] = bool(left < _MIN_LEFT)
    return found


def _model(design: Design, names: Sequence[str]) -> LinearModel:
    """Give the linear model of the replicates with these covariates, in which each counts once."""
    design = design.allowing_for(names)
    if design.has_samples:
        units = Units.of(design.allowing_for([]))
        terms = np.hstack([units.model.covariates, units.means(design.covariate_matrix)])
        return replace(units.model, covariates=terms, weights=np.ones(len(units)))
    design = design.subset(first_of_each(design.is_case.astype(int), design.draws, _CELLS_AN_ARM))
    terms = np.hstack([design.main_effects.toarray(), design.covariate_matrix.toarray()])
    return LinearModel(design.term, design.strata, terms, np.ones(len(design)))
