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
from .mixture import Mixture
from .params import HiddenParams
from .scoring import Scores, refine
from .states import choose_states, lost_share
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

    def fitted(self, fold: Codes) -> "Model":
        """Run steps 4 and 5 on the learning cells. `fold` is that of every cell of the fit."""
        test, fold = self.association, fold[self.features.rows]
        refined = refine(self.candidates, test.evidence(), fold)
        scores, first = choose_states(refined, self.candidates, test, fold)
        lost = lost_share(first, self.candidates.scores, test, self.features.design)
        return Model(scores, first, lost)

    def _association(self, units: Units, pseudobulk: Floats) -> Association:
        residuals, has_samples = self.candidates.residuals, self.cells.design.has_samples
        return Association(units, pseudobulk, residuals, has_samples=has_samples)


@dataclass(frozen=True, eq=False)
class Model:
    """The fitted states, whose gene weights score any cells that have the same genes."""

    scores: Scores
    #: The mixture of the first state, among the learning cells.
    first: Mixture
    #: The share of the controls in a state that the cases lack, if that is what differs, or NaN.
    lost_share: float

    def score(self, cells: Cells, ctx: Context, fold: Codes | None = None) -> Narrow:
        """Give cells × states. Cells of new donors have no `fold`, and get the mean of all."""
        weights, center = self.scores.weights, self.scores.center
        found = cells.scores(weights.reshape(len(weights), -1), ctx)
        found = found.reshape(-1, *center.shape) - center
        return np.asarray(found.mean(axis=2)) if fold is None else held_out(found, fold)


def _times(weights: Narrow, block: Any) -> tuple[Any]:
    return (times(block, weights),)
