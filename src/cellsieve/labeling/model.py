"""The default model: five steps that the data passes once, and the fitted object that they leave.

    features → candidates → association → scoring → mixture

Each is a file with its equations. The first three ignore the labels until the test, and serve the
method as published too.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from ..matrix import Context, Source, map_rows, times
from ..results import Design
from ..stats import Codes, Floats, Mask
from .association import Association
from .candidates import Candidates
from .confounding import estimable_covariates
from .discriminant import held_out
from .features import Features, learning_rows, stabilized
from .fit import FitInput
from .params import HiddenParams
from .scoring import Scores, refine
from .units import Units
from .within import Narrow, WithinSamples


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells that can be scored: their y, the roots of their relative depths, and their design."""

    values: Source
    roots: NDArray[np.float32]
    design: Design

    def scores(self, weights: Narrow, ctx: Context) -> Narrow:
        """Give the weighted sum of each cell's genes, less depth and covariates."""
        width, task = weights.shape[1], partial(_times, weights)
        raw = map_rows(self.values, task, replace(ctx, device="cpu"), width=width, label="Scoring")
        return WithinSamples(self.design, self.roots).adjusted(raw)


@dataclass(frozen=True, eq=False)
class Learnt:
    """What the first three steps leave of a fit."""

    cells: Cells
    candidates: Candidates

    @classmethod
    def of(
        cls,
        data: FitInput,
        embedding: Source | None,
        n_components: int | None,
        params: HiddenParams,
        ctx: Context,
    ) -> Self | None:
        """Learn from `embedding`, or else from the genes. None says that nothing varies."""
        design = estimable_covariates(data.design, insist=params.named_covariates)
        if embedding is None:
            assert data.genes is not None
            cells = Cells(
                *stabilized(data.genes, data.depths, design, data.kept_shares(design)), design
            )
        else:
            cells = Cells(embedding, np.ones(len(design), np.float32), design)
        features = Features(cells.values, cells.roots, design, learning_rows(design), ctx)
        if not features.variance.any():
            return None
        return cls(cells, Candidates.find(features, n_components))

    @property
    def features(self) -> Features:
        return self.candidates.components.features

    @cached_property
    def association(self) -> Association:
        """The test of all case cells."""
        return self._association(self.features.units, self.features.levels)

    def association_of(self, chosen: Mask, design: Design) -> Association:
        """Give the test of the `chosen` learning cells, whose design this is."""
        units, of_cell = Units.of(design), np.full(len(chosen), -1)
        of_cell[chosen] = units.of_cell
        units = replace(units, of_cell=of_cell)
        return self._association(units, self.features.pseudobulk(units))

    def refined(self, fold: Codes) -> Scores:
        """Run step 4. `fold` is that of every cell of the fit."""
        evidence = self.association.evidence()
        return refine(self.candidates, evidence, fold[self.features.rows])

    def extended(self, scores: Scores, fold: Codes, ctx: Context) -> Narrow:
        """Give all cells of the fit their held-out values of the `scores`."""
        if len(self.features) == len(fold):
            return scores.values
        found = self.cells.scores(scores.weights.reshape(len(scores.weights), -1), ctx)
        return held_out(found.reshape(-1, *scores.center.shape) - scores.center, fold)

    def _association(self, units: Units, pseudobulk: Floats) -> Association:
        residuals, has_samples = self.candidates.residuals, self.cells.design.has_samples
        return Association(units, pseudobulk, residuals, has_samples=has_samples)


def _times(weights: Narrow, block: Any) -> tuple[Any]:
    return (times(block, weights),)
