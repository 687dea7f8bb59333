"""The cells of one run and their design: from these to the findings of every fit."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from ..errors import InputError, count
from ..results import DESIGN_OPTIONS, Caution, Comparison, Design, design_columns, read_covariates
from ..stats import hashed
from ..store import Cells, MatrixRef, Run, cell_mask
from .collecting import FitCollector, Key
from .columns import users_columns
from .comparisons import list_comparisons, plan_fits
from .confirming import Confirmation
from .confounding import confounders, covariate_names, gaps, suspects, too_fine
from .control_scores import ControlScores
from .eligibility import (
    Eligibility,
    annotated_cells,
    known_case_levels,
    refuse_a_level_for_each_number,
)
from .fitting import Inputs, run_fits
from .loading import load_inputs
from .nesting import Nesting, find_nesting
from .panels import left_out_genes
from .params import HiddenParams

# Among more cells no draw matters, and their names would take much memory.
_MAX_NAMES = 1_000_000


def _may_be_nested(design: Design, arguments: dict[str, Any]) -> bool:
    """Pairs that the user names stand, and so do samples that are named as their own donors."""
    if arguments["pair_key"] is None:
        return design.has_samples
    has_pairs = design.replicates.max() > design.donors.max()
    return not has_pairs and arguments["pair_key"] != arguments["sample_key"]


@dataclass(frozen=True)
class Study:
    """Loading leaves out nearly empty cells, so comparisons and plans are made when asked for."""

    cells: Cells
    design: Design
    eligibility: Eligibility
    known_levels: list[str]
    nesting: Nesting | None = None
    #: The remark that the run tests a trend or an interaction.
    question: tuple[Caution, ...] = ()

    @classmethod
    def read(cls, cells: Cells, arguments: dict[str, Any], params: HiddenParams) -> Self:
        """Read the design that the arguments of `hidden` name, and refuse one with an empty arm."""
        chosen, interaction = (
            cell_mask(cells, arguments["mask_obs"], "mask_obs"),
            arguments.get("interaction"),
        )
        params.check_term(
            is_trend=arguments["control"] is None, has_interaction=interaction is not None
        )
        options = {name: arguments[name] for name in DESIGN_OPTIONS}
        design = Design.read(cells.obs, **options, interaction=interaction, chosen=chosen)
        eligibility = annotated_cells(design.table, chosen, arguments)
        known = known_case_levels(design.table, arguments["known_case"], params)
        if design.is_two_arms and design.has_samples:
            refuse_a_level_for_each_number(design.table[eligibility.mask], arguments, params)
        used, in_design, nesting = eligibility.mask, design_columns(arguments), None
        if _may_be_nested(design.subset(used), arguments) and (
            nesting := find_nesting(cells, design, used, users_columns(cells, in_design))
        ):
            design, in_design = design.nested_in(nesting.table), [*in_design, nesting.key]
        names = covariate_names(cells, arguments["covariates"], design, used, in_design)
        hashes = hashed(cells.obs_names) if len(design) <= _MAX_NAMES else None
        design = replace(design, covariates=read_covariates(cells.obs, names), hashes=hashes)
        question = [Caution("trend", arguments["condition"])] * (design.amount is not None)
        if interaction is not None:
            question = [Caution("interaction", *map(str, interaction))]
        return cls(cells, design, eligibility, known, nesting, tuple(question))

    def notes(self, arguments: dict[str, Any]) -> list[str]:
        """Say where the covariates or the replicates are not those named, and what to do."""
        found = too_fine(self.design)
        if self.nesting is None:
            return found
        way_out = f"pass pair_key={arguments['sample_key']!r} (--pair-key)"
        return [*found, f"{self.nesting.caution} If the samples are independent, {way_out}."]

    def cautions(
        self, comparisons: list[Comparison], unmeasured: Sequence[str]
    ) -> dict[Key, list[Caution]]:
        """Give what each verdict should say of the replicates, the genes and the covariates."""
        shared = [*self.question, *([self.nesting.caution] if self.nesting else [])]
        shared += [left_out_genes(unmeasured)] if unmeasured else []
        has_gaps = self.design.covariates.isna().any(axis=None)
        return {
            (each.group, each.level): (gaps(self.design.subset(each.rows)) if has_gaps else [])
            + shared
            for each in comparisons
            if not each.skip_reason
        }

    def record(self) -> dict[str, Any]:
        """Give what readers need, beside the arguments, to have the same replicates."""
        found = self.nesting
        return {"replicate_key": found.key, "replicates": found.table} if found else {}

    def suspects(self, in_design: Sequence[Any]) -> pd.DataFrame:
        """Read the columns outside the design that could stand behind the condition."""
        in_design = [*in_design, self.nesting and self.nesting.key]
        return suspects(self.cells, self.design, self.eligibility.mask, in_design)

    def comparisons(self, params: HiddenParams) -> list[Comparison]:
        return list_comparisons(self.design.restricted(self.eligibility.mask), params)

    def load(self, run: Run, matrix: MatrixRef, genes: Any, params: HiddenParams) -> Inputs:
        return load_inputs(self.cells, run, matrix, genes, self.design, self.eligibility, params)

    def fits(
        self,
        inputs: Inputs,
        params: HiddenParams,
        run: Run,
        name: str,
        controls: ControlScores | None = None,
        comparisons: list[Comparison] | None = None,
    ) -> FitCollector:
        """Run every fit, resuming from the checkpoints called `name`."""
        comparisons = comparisons or self.comparisons(params)
        plans = plan_fits(self.design, comparisons, params, self.known_levels)
        collector = FitCollector(len(self.design), len(plans), controls)
        for plan, result in run_fits(
            plans, self.design, inputs, params, run.context, run.checkpoints(name)
        ):
            collector.add(plan, result)
        return collector

    def confirm(
        self, fits: FitCollector, doubt: Confirmation, run: Run, genes: Any, params: HiddenParams
    ) -> tuple[str, ...]:
        """Test the other matrix too, and let the larger p count. Name its unmeasured genes."""
        other, unmeasured = FitCollector(len(self.design)), tuple[str, ...]()
        if (source := doubt.matrix) is not None:
            plain = HiddenParams(
                source.obsm,
                fit=params.fit,
                seed=params.seed,
                named_covariates=params.named_covariates,
            )
            study = replace(self, eligibility=Eligibility(self.eligibility.mask))
            same_genes = genes is not None and len(genes) == len(self.cells.genes(source.layer))
            chosen = genes if same_genes and not (source.genes or source.obsm) else None
            inputs = study.load(run, source, chosen, plain)
            other, unmeasured = study.fits(inputs, plain, run, "confirming"), inputs.unmeasured
        fits.confirm_with(other, doubt)
        return unmeasured

    def confounders(
        self, comparisons: list[Comparison], fits: FitCollector, in_design: Sequence[Any]
    ) -> dict[Key, dict[str, bool]]:
        """Name what follows each fitted comparison's condition and was not allowed for."""
        columns = self.suspects(in_design)
        design, found = replace(self.design, covariates=columns), {}
        for each in comparisons if columns.size else ():
            if (test := fits.tests.get(key := (each.group, each.level))) is not None:
                others = [name for name in columns if name not in test.adjusted_for]
                found[key] = confounders(design.subset(each.rows).allowing_for(others))
        return found

    def require_a_fit(self, comparisons: list[Comparison], skip_reasons: list[str]) -> None:
        """Refuse a run in which every comparison has an obstacle, naming the largest one's."""
        if not all(skip_reasons):
            return
        left_out = self.eligibility.in_words()
        if not comparisons:
            raise InputError(f"No case cell is left to work on. {left_out}")
        best = int(np.argmax([min(len(each.cases), len(each.controls)) for each in comparisons]))
        name = f"the level {comparisons[best].level!r} in the group {comparisons[best].group!r}"
        if len(comparisons) > 1:
            name = f"any of the {count(len(comparisons), 'comparison')}. The largest is {name}"
        raise InputError(f"Cannot fit {name}: {skip_reasons[best]}. {left_out}".strip())
