"""Scores learnt without the labels, and the test of the arms on them. Both strategies use it."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..compute import ONE_BLAS_THREAD
from ..matrix import Context, Source, Thinned
from ..results import Design
from ..stats import Floats
from .admixture import is_admixture
from .ambient import ambient_share, count_shares
from .comparisons import Rows
from .confounding import bearable
from .directions import Learner
from .effect import effect_test
from .features import gene_features, score_features
from .fit import CaseResult, FitInput
from .params import HiddenParams
from .rotation import RotationTest
from .training import TrainingCells
from .units import UnitModel, Units

# No adjustment for several comparisons calls cells at a larger p.
_WORTH_EXPLAINING = 0.05


@dataclass(frozen=True, eq=False)
class Candidates:
    """Every cell's score on each candidate state: a tail of a component, sharpened."""

    learner: Learner
    #: With the covariates that the fit can bear.
    design: Design
    scores: NDArray[np.float32]
    seed: int

    @classmethod
    def find(
        cls,
        data: FitInput,
        embedding: Source | None,
        n_pcs: int | None,
        params: HiddenParams,
        ctx: Context,
    ) -> Self | None:
        """Learn from `embedding`, or else from the genes. None says that nothing varies."""
        design = bearable(data.design, insist=params.named_covariates)
        if embedding is None:
            assert data.depths is not None
            source, per_cell = data.equalized(design, ctx.seed), float(data.depths.n_genes.mean())
        else:
            source, per_cell = embedding, None
        cells = TrainingCells.draw(source, design, ctx, genes_per_cell=per_cell)
        if not len(cells.columns):
            return None
        with ONE_BLAS_THREAD:
            learner = Learner(cells, design, n_pcs, ctx.seed)
            states = learner.unlabeled_states()
        return cls(learner, design, learner.extend(states, ctx), ctx.seed)

    @cached_property
    def overall(self) -> tuple[RotationTest, dict[str, Floats]]:
        """The test of all case cells, and its features of each candidate."""
        rows = np.flatnonzero(self.learner.cells.compared)
        return self._rotation_test(rows, self.design.subset(rows))

    def test(
        self, data: FitInput, index: int, params: HiddenParams, chances: Floats | None = None
    ) -> CaseResult:
        """Test one case set against its controls, if the plan asks for that.

        `chances` say how likely each cell is affected, where the strategy knows that.
        """
        if not data.tested[index]:
            return CaseResult()
        chosen = data.rows_for(index)
        rows = np.flatnonzero(chosen & self.learner.cells.compared)
        with ONE_BLAS_THREAD:
            if chosen.all():
                design, test = self.design, self.overall[0]
            else:
                design = bearable(data.design.subset(rows), insist=params.named_covariates)
                test = self._rotation_test(rows, design)[0]
            found = effect_test(test, design.has_samples, np.random.default_rng(self.seed))
        ambient = 0.0
        if not found.p_value > _WORTH_EXPLAINING:
            ambient = self._ambient_share(data, rows, test.model, chances)
        return CaseResult(
            p_value=found.p_value,
            test=found.test,
            note=found.note,
            adjusted_for=list(design.covariates),
            ambient_share=ambient,
            has_other_types=data.ambient is not None,
        )

    def _rotation_test(self, rows: Rows, design: Design) -> tuple[RotationTest, dict[str, Floats]]:
        units = Units.of(design, np.random.default_rng(self.seed))
        of_scores = score_features(self.scores, rows, units, design.has_samples)
        model = UnitModel(
            units, units.precisions(np.hstack([of_scores["mean"], of_scores["tail"]]))
        )
        features = dict(of_scores)
        if self.learner.has_genes:
            means = self.learner.gene_means(self._of_training_cells(units, rows))
            features |= gene_features(means, model, self.learner.covariance_along)
        return RotationTest(model, features), of_scores

    def _of_training_cells(self, units: Units, rows: Rows) -> Units:
        of_cell = np.full(len(self.design), -1)
        of_cell[rows] = units.of_cell
        return replace(units, of_cell=of_cell[self.learner.cells.rows])

    def _ambient_share(
        self, data: FitInput, rows: Rows, model: UnitModel, chances: Floats | None
    ) -> float:
        cells = self.learner.cells
        if not isinstance(cells.source, Thinned):  # There are no counts.
            return 0.0
        depths = cells.source.depths[cells.rows].thinned(cells.source.keep[cells.rows])
        shares = count_shares(cells.unscaled, depths)
        units = self._of_training_cells(model.units, rows)
        if data.ambient is not None:
            return ambient_share(shares, units, model, data.ambient)
        if chances is None:
            return 0.0
        totals = np.nan_to_num(depths.total).astype(np.float64)
        return float(
            is_admixture(shares[:, cells.columns], totals, chances[cells.rows], units, model)
        )
