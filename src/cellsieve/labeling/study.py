"""The cells of one run and their design: from these to the findings of every fit."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd

from ..compute import Executor
from ..errors import InputError, count
from ..store import Cells, Checkpoints, Run
from .analysis import FitResult
from .calling import Findings
from .comparisons import Comparison, FitPlan, list_comparisons, plan_fits
from .eligibility import Eligibility
from .filtered import doubt_about
from .fitting import Inputs, run_fits
from .loading import Reading, load_inputs
from .options import Method


@dataclass(frozen=True)
class Study:
    """Loading leaves out nearly empty cells, so comparisons and plans are made when asked for."""

    cells: Cells
    design: pd.DataFrame
    eligibility: Eligibility
    known_levels: list[str]
    has_samples: bool
    executor: Executor

    def comparisons(self, method: Method) -> list[Comparison]:
        return list_comparisons(self.design, self.eligibility.mask, method)

    def load(self, run: Run, reading: Reading, method: Method) -> Inputs:
        plans, executor = self._plans(method), self.executor
        return load_inputs(
            self.cells, run, reading, self.design, self.eligibility, plans, method, executor
        )

    def fits(
        self, inputs: Inputs, method: Method, kept: Checkpoints
    ) -> Iterator[tuple[FitPlan, FitResult | str]]:
        plans = self._plans(method)
        return run_fits(plans, self.design, inputs, method, self.executor, self.has_samples, kept)

    def unfiltered_findings(
        self, run: Run, reading: Reading, method: Method
    ) -> tuple[Findings, str] | None:
        """If a filter that knew the design made these values, test its input, and say why."""
        used = self.eligibility.mask
        doubt = doubt_about(self.cells, reading, self.design, used, self.has_samples)
        if doubt is None:
            return None
        findings = Findings(len(self.design))
        if (source := doubt.unfiltered) is not None:
            plain = Method(source.obsm, fit=method.fit, seed=method.seed, device=method.device)
            inputs = self.load(run, source, plain)
            for plan, result in self.fits(inputs, plain, run.checkpoints("unfiltered")):
                findings.add(plan, result)
        return findings, doubt.reason

    def require_a_fit(self, comparisons: list[Comparison], obstacles: list[str]) -> None:
        """Refuse a run in which every comparison has an obstacle, naming the largest one's."""
        if not all(obstacles):
            return
        left_out = self.eligibility.in_words()
        if not comparisons:
            raise InputError(f"No case cell is left to work on. {left_out}")
        best = int(np.argmax([min(len(each.cases), len(each.controls)) for each in comparisons]))
        name = f"the level {comparisons[best].level!r} in the group {comparisons[best].group!r}"
        if len(comparisons) > 1:
            name = f"any of the {count(len(comparisons), 'comparison')}. The largest is {name}"
        raise InputError(f"Cannot fit {name}: {obstacles[best]}. {left_out}".strip())

    def _plans(self, method: Method) -> list[FitPlan]:
        return plan_fits(self.design, self.comparisons(method), method, self.known_levels)
