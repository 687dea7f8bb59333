"""The cells of one run and their design: from these to the findings of every fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..errors import InputError, count
from ..results import Comparison, Design, find_leakage
from ..store import Cells, MatrixRef, Run
from .analysis import FitResult
from .calling import FitCollector
from .comparisons import FitPlan, list_comparisons, plan_fits
from .eligibility import Eligibility
from .fitting import Inputs, run_fits
from .loading import load_inputs
from .params import HiddenParams


@dataclass(frozen=True)
class Study:
    """Loading leaves out nearly empty cells, so comparisons and plans are made when asked for."""

    cells: Cells
    design: Design
    eligibility: Eligibility
    known_levels: list[str]

    def comparisons(self, params: HiddenParams) -> list[Comparison]:
        return list_comparisons(self.design.restricted(self.eligibility.mask), params)

    def load(self, run: Run, matrix: MatrixRef, genes: Any, params: HiddenParams) -> Inputs:
        return load_inputs(self.cells, run, matrix, genes, self.design, self.eligibility, params)

    def fits(
        self, inputs: Inputs, params: HiddenParams, run: Run, name: str
    ) -> Iterator[tuple[FitPlan, FitResult | str]]:
        plans, kept = self._plans(params), run.checkpoints(name)
        return run_fits(plans, self.design, inputs, params, run.context, kept)

    def unfiltered_fits(
        self, run: Run, matrix: MatrixRef, genes: Any, params: HiddenParams
    ) -> tuple[FitCollector, str] | None:
        """If a filter that knew the design made these values, test its input, and say why."""
        leakage = find_leakage(self.cells, matrix, self.design, self.eligibility.mask)
        if leakage is None:
            return None
        collector = FitCollector(len(self.design))
        if (source := leakage.unfiltered) is not None:
            plain = HiddenParams(source.obsm, fit=params.fit, seed=params.seed)
            inputs = self.load(run, source, None if source.genes else genes, plain)
            for plan, result in self.fits(inputs, plain, run, "unfiltered"):
                collector.add(plan, result)
        return collector, leakage.reason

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

    def _plans(self, params: HiddenParams) -> list[FitPlan]:
        return plan_fits(self.design, self.comparisons(params), params, self.known_levels)
