"""What a study's design allows, told from `obs` alone before `hidden` runs."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any

import numpy as np

from ..errors import count, listing
from ..results import DESIGN_OPTIONS, Comparison, Design, caution_sentences, design_columns
from ..stats import LinearModel
from ..store import Cells
from .association import untestable, weakness
from .comparisons import MIN_CELLS
from .confounding import confounders, estimable_covariates, gaps
from .params import HiddenParams
from .study import Study
from .units import Units
from .verdicts import cautions

#: The arguments of `hidden` that a preview depends on.
PREVIEW_OPTIONS = (*DESIGN_OPTIONS, "interaction", "covariates", "mask_obs", "fit", "known_case")
# A screen has thousands of case levels, which share one design.
_MAX_LEVELS = 12


@dataclass(frozen=True)
class DesignPreview:
    """The `design` of the cells that would take part, and what there is to say of it."""

    design: Design
    #: Why no comparison can be tested; empty if one can.
    untestable: str = ""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def preview_design(cells: Cells, arguments: dict[str, Any]) -> DesignPreview:
    """Check the `PREVIEW_OPTIONS` as `hidden` would, and raise what it would raise of them."""
    params = HiddenParams(fit=arguments["fit"], named_covariates=arguments["covariates"] != "auto")
    study = Study.read(cells, arguments, params)
    design, comparisons = study.design.restricted(study.eligibility.mask), study.comparisons(params)
    study.require_a_fit(comparisons, [each.skip_reason for each in comparisons])
    fitted = [each for each in comparisons if not each.skip_reason]

    causes = (untestable(_model(design.subset(each.rows))) for each in fitted)
    if (cause := next(causes)) and all(causes):
        return DesignPreview(design, cause, notes=study.notes(arguments))

    columns = study.suspects(design_columns(arguments))
    adjusted: dict[str, None] = {}
    confounded: dict[str, bool] = {}
    limits = []
    for rows in islice(_rows_by_level(fitted), _MAX_LEVELS):
        if untestable(model := _model(own := design.subset(rows))):
            continue
        taken = list(estimable_covariates(own, insist=params.named_covariates).covariates)
        adjusted |= dict.fromkeys(taken)
        others = columns.drop(columns=taken, errors="ignore")
        confounded |= confounders(replace(design, covariates=others).subset(rows))
        limits += [*caution_sentences(gaps(own)).values(), weakness(model)]
    notes = [
        *caution_sentences(study.question).values(),
        *study.notes(arguments),
        f"The run will allow for {listing(adjusted)}." * bool(adjusted),
        _skipped(comparisons),
        study.eligibility.in_words(),
    ]
    warnings = dict.fromkeys([*cautions(confounded), *limits])
    return DesignPreview(design, "", list(filter(None, warnings)), list(filter(None, notes)))


def _model(design: Design) -> LinearModel:
    return Units.of(design.allowing_for([])).model


def _rows_by_level(comparisons: list[Comparison]) -> Iterator[Any]:
    """Yield each case level's cells and their controls, over all cell types."""
    for level in dict.fromkeys(each.level for each in comparisons):
        yield np.sort(np.concatenate([each.rows for each in comparisons if each.level == level]))


def _skipped(comparisons: list[Comparison]) -> str:
    skipped = [each for each in comparisons if each.skip_reason]
    if not skipped:
        return ""
    has_levels = len({each.level for each in comparisons}) > 1
    names = (f"{each.group}, {each.level}" if has_levels else each.group for each in skipped)
    return (
        f"{len(skipped):,} of {count(len(comparisons), 'comparison')} cannot be fitted, for want "
        f"of {MIN_CELLS} comparable cells in each arm: {listing(names, 4)}."
    )
