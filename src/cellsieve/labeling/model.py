"""The default model: five steps that the data passes once, and the fitted object that they leave.

    features → candidates → association → scoring → mixture

Each is a file with its equations. The first three ignore the labels until the test, and serve the
method as published too.
"""

from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ..compute import return_freed_memory
from ..matrix import Context, Source
from ..results import Design
from ..stats import Codes, Floats, Mask
from . import priors
from .association import Association, Expected
from .candidates import Candidates
from .confounding import estimable_covariates
from .features import Features, learning_rows, stabilized
from .fit import FitInput
from .mixture import Mixture
from .params import HiddenParams
from .scoring import Scores, refine
from .states import best_state, choose_states, gained_and_lost, private_state, stored_states
from .units import Units
from .values import Values
from .within import Narrow, WithinSamples


@dataclass(frozen=True, eq=False)
class Cells:
    """Cells that can be scored: their y, the roots of their relative depths, and their design."""

    values: Values
    roots: NDArray[np.float32]
    design: Design

    def scores(self, weights: Narrow) -> Narrow:
        """Give the weighted sum of each cell's genes, less depth and covariates."""
        raw = self.values.times(weights)
        return self._adjusted(raw)

    def held_out(self, weights: Narrow, center: Narrow, fold: Codes) -> Narrow:
        """Give each cell its own fold's `scores`, less `center`, of genes × states × folds."""
        # A score's mean grows with r as y does.
        return self._adjusted(
            self.values.times_own(weights, fold) - self.roots[:, None] * center.T[fold]
        )

    def _adjusted(self, raw: Narrow) -> Narrow:
        return WithinSamples(self.design, self.roots).adjusted(raw)


@dataclass(frozen=True, eq=False)
class Learnt:
    """What the first three steps leave of a fit."""

    cells: Cells
    candidates: Candidates
    #: Whether the candidates are another study's states, which are then not refined.
    is_stored: bool = False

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
            source, roots = stabilized(data.genes, data.depths, design, data.kept_shares(design))
        else:
            source, roots = embedding, np.ones(len(design), np.float32)
        cells, rows = Cells(Values.streamed(source, ctx), roots, design), learning_rows(design)
        features = Features(Values.kept(source, [rows], ctx), roots, design, rows)
        if not features.variance.any():
            return None
        if data.stored is not None:
            return cls(cells, Candidates.stored(features, data.stored), is_stored=True)
        return cls(cells, Candidates.find(features, n_components, data.shared))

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

    def fitted(self, fold: Codes, *, only_first: bool = False) -> "Model":
        """Run steps 4 and 5 on the learning cells. `fold` is that of every cell of the fit."""
        test, candidates, rows = self.association, self.candidates, self.features.rows
        if self.is_stored:
            return Model(*stored_states(candidates, test, fold[rows]), fold)
        refined = refine(candidates, test.evidence(), fold[rows])
        if only_first:
            return Model(*best_state(refined, candidates, test)[0], fold)
        gained = choose_states(refined, candidates, test, fold[rows])
        if (private := private_state(candidates, test, gained.gain)) is not None:
            replicates = self.cells.design.replicates
            own = np.zeros(replicates.max() + 1, np.intp)
            own[replicates[rows]] = private[1]
            return Model(*private[0], own[replicates], is_private=True)
        state, lost, is_only_lost = gained_and_lost(gained, candidates, test, fold[rows])
        return Model(*state, fold, lost and Model(*lost, fold), is_only_lost)

    def _association(self, units: Units, pseudobulk: Floats) -> Association:
        weights, scores, expected = self._expected, self.candidates.scores, None
        if weights is not None:
            expected = Expected(units.means(scores), weights.ravel(), self.is_stored)
        return self._test(units, pseudobulk, expected=expected)

    @property
    def _test(self) -> "partial[Association]":
        residuals, has_samples = self.candidates.residuals, self.cells.design.has_samples
        return partial(Association, residuals=residuals, has_samples=has_samples)

    @cached_property
    def _expected(self) -> Floats | None:
        """The prior weights of a rise and of a fall in each candidate's mean, if it has any.

        A stored state should rise. An interaction is likeliest in what the condition changes at
        all (the heredity principle), and that contrast is orthogonal to the tested one.
        """
        features, scores = self.features, self.candidates.scores
        if self.is_stored:
            return np.outer([priors.WEIGHTS[2], 0], softmax(np.zeros(scores.shape[1])))
        if features.design.factors is None:
            return None
        units = Units.of(features.design.main_effect)
        main = self._test(units, features.pseudobulk(units))
        return np.outer(priors.HEREDITY, softmax(main.level_evidence(units.means(scores))))


@dataclass(frozen=True, eq=False)
class Model:
    """The fitted states, whose gene weights score any cells that have the same genes."""

    scores: Scores
    #: The mixture of the first state, among the learning cells.
    first: Mixture
    #: For every cell of the fit, the set of weights that scores it: its fold, or its own state.
    fold: Codes
    #: A state that the cases lack, and whether they gain none.
    lost: "Model | None" = None
    is_only_lost: bool = False
    #: Whether each sample has a state of its own.
    is_private: bool = False

    def held_out(self, cells: Cells) -> tuple[Narrow, Mixture | None]:
        """Give cells × states for the fit's own cells, and the first mixture if it fits them."""
        if len(self.scores.values) == len(self.fold):
            return self.scores.values, self.first
        return_freed_memory()
        return cells.held_out(self.scores.weights, self.scores.center, self.fold), None
