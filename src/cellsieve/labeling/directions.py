"""Linear scores on principal components and on what each gene adds beyond them.

A score weighs a contrast of cells by the inverse covariance: low rank along the components, and
even elsewhere. Each term is shrunk by empirical Bayes, and a cell is scored without its own part in
the contrast. Components are learnt within samples, so they cannot recognise a donor.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special
from scipy.special import expit

from ..decomposition import leading_eigenvectors, random_start, varimax
from ..matrix import Context, Matrix, dense, times, transposed_times
from ..results import Design
from ..stats import Floats, group_sums, shrinkage_factors
from .gene_modules import gene_modules
from .training import TrainingCells
from .units import UnitModel, Units
from .within import PRIOR_CELLS, WithinSamples

MAX_COMPONENTS = 24
# A state can lie just under the edge of the noise, and is then spread over the next components.
_SPARE_COMPONENTS = 8
_LEADING = 6
_NARROW_PROGRAMS = 12
# Modules are sought among the most detected genes, beyond the strongest components.
_MODULES, _MODULE_GENES, _BEFORE_MODULES = 4, 1000, 8
# More steps would start to follow noise.
_UNLABELED_STEPS, _LABELED_STEPS = 4, 2
_GENE_GROUPS = np.array([0.5, 0.8, 0.95])
# The top of a score begins softly at one of these, in standard deviations.
_CUTS = np.arange(-0.5, 5.1, 0.75, dtype=np.float32)
_UNLABELED_CUT, _STEEPNESS = 1.5, 2.5
# The variance between samples of a gene is averaged with the typical one, as of this many samples.
_PRIOR_SAMPLES = 4


@dataclass(frozen=True, eq=False)
class Scores:
    """Scores of the training cells, and the `weights` that give `x @ weights` for other cells."""

    values: NDArray[np.float32]
    weights: NDArray[np.float32]


class Learner:
    """Learns scores from the training cells of a fit."""

    def __init__(self, cells: TrainingCells, design: Design, n_pcs: int | None, seed: int) -> None:
        self.cells, self.design, self.within = (
            cells,
            design.subset(cells.rows),
            WithinSamples(design, cells.rows),
        )
        x, n_cells = cells.x, len(cells.rows)
        self.has_genes = cells.scaling is not None
        self._mean = np.asarray(x.mean(axis=0, dtype=np.float64), np.float32)[:, None]
        self._squares = _less_constant_squares(x, self._mean[:, 0])
        self._variance = self._weighted_squares(np.full((n_cells, 1), 1 / n_cells, np.float32))
        self.scan: dict[int, float] = {}
        self._axes = (
            self._find_axes(n_pcs, seed) if self.has_genes else _principal_axes(self.within(x))
        )
        self.components = self._times(self._axes)
        self._spread = (
            self.within(self.components)
            .std(axis=0)
            .clip(1e-3 * self.components.std(axis=0) + 1e-30)
        )
        explained = ((self._axes * self._spread) ** 2).sum(axis=1, keepdims=True)
        self._left = (1 - explained / self._variance).clip(0.05, 1)
        self._noise = float((self._variance * self._left).mean())
        order = np.argsort(cells.detected, kind="stable")
        self._gene_groups = np.split(order, (_GENE_GROUPS * len(order)).astype(int))

    @property
    def n_components(self) -> int:
        return int(self._axes.shape[1])

    @property
    def as_components(self) -> Scores:
        """The components themselves, or an embedding's own columns."""
        axes = self._axes if self.has_genes else np.eye(len(self._axes), dtype=np.float32)
        return Scores(self._times(axes), axes)

    def unlabeled_states(self) -> Scores:
        """Sharpen both tails of each leading component, and narrow programmes, without labels."""
        whiten = np.diag(1 / self._spread).astype(np.float32)
        starts = whiten[:, :MAX_COMPONENTS]
        starts = np.hstack([starts, -starts, self._narrow_programs(starts)])
        weights = np.hstack([self._axes @ starts, self._modules()])
        found = Scores(self._times(weights), weights)
        for _ in range(_UNLABELED_STEPS):
            scores = self.within(found.values)
            low, middle = np.quantile(scores, [0.16, 0.5], axis=0).astype(np.float32)
            scores = (scores - middle) / np.sqrt(
                ((middle - low) ** 2 + scores.var(axis=0)) / 2 + 1e-30
            )
            top = expit(_STEEPNESS * (scores - _UNLABELED_CUT))
            # Part of Newton's step in FastICA: a merely normal tail pulls less.
            top -= 0.3 * _STEEPNESS * (top * (1 - top)).mean(axis=0) * scores
            sharper = self._along(self.within(top), whiten)
            # With nothing but noise to go by, a score stays what it was.
            found = _blend(sharper, found, 0.02)
        return found

    def labeled_states(self, starts: NDArray[Any], trains: NDArray[np.bool_]) -> Scores:
        """Refine cells × starts by the case cells at their top. `trains` has a column for each."""
        is_case = self.design.is_case[:, None]
        cases, controls = _shares(trains & is_case), _shares(trains & ~is_case)
        found = Scores(starts, np.empty(0, np.float32))
        top = np.zeros_like(starts)
        for _ in range(_LABELED_STEPS):
            top = _surest_top(self._from_own_sample(found.values, top, controls), cases, controls)
            unaffected = (
                (cases * (1 - top)).sum(axis=0) / (controls * (1 - top)).sum(axis=0)
            ).clip(0, 1)
            # Controls that score as high show what the score picks up by itself.
            contrast = top * (cases - unaffected * controls)
            if not self.design.has_samples:
                contrast -= contrast.sum(axis=0) * controls
            contrast = self.within(contrast) * trains
            contrast -= contrast.sum(axis=0) * (cases + controls) / 2
            found = self._along(contrast, self._whitening)
        return found

    def arm_difference(self, units: Units, trains: NDArray[np.bool_]) -> Scores:
        """Score by the difference of the arms' means, counting the variance between samples."""
        components = self.within.adjusted(self.components) @ self._whitening
        means = [units.means(components), self.gene_means(units)]
        model = UnitModel(units, units.precisions(means[0]))
        between = [_between_samples(each, model) for each in means]
        contrasts, of_samples = np.zeros(trains.shape, np.float32), np.zeros(trains.shape[1])
        for fold, cells in enumerate(trains.T):
            unit = np.where(cells, units.of_cell + 1, 0)
            sizes = np.bincount(unit, minlength=len(units) + 1)[1:]
            by_unit = UnitModel(units, model.roots[:, 0] ** 2 * sizes / units.sizes).contrast
            contrasts[:, fold] = np.append(0, by_unit / sizes.clip(1))[unit]
            of_samples[fold] = by_unit @ by_unit
        extra = between[0] * of_samples, between[1] * of_samples * self._variance * self._left
        return self._along(contrasts, self._whitening, extra)

    def extend(self, scores: Scores, ctx: Context) -> NDArray[np.float32]:
        """Score all cells of the fit, less the covariates of cells."""
        center = self._mean.T @ scores.weights
        found = self.cells.extend(scores.values + center, scores.weights, ctx) - center
        if self.within.terms.shape[1]:
            found -= self.within.all_terms @ self.within.slopes(scores.values)
        return np.asarray(found)

    def gene_means(self, units: Units) -> Floats:
        """Give units × genes beyond the components, in standard deviations of a cell."""
        if not self.has_genes:
            return np.zeros((len(units), self._axes.shape[0]))
        x = self.cells.x
        means = units.means(x) - self._mean.T
        if self.within.terms.shape[1]:
            terms = units.means(self.within.terms) - self.within.terms.mean(axis=0)
            means -= terms @ self.within.slopes(x)
        means *= np.isin(np.arange(len(units)), units.of_cell)[:, None]
        means -= means @ self._axes @ self._axes.T
        return np.asarray(means / np.sqrt(self._variance * self._left).T)

    def covariance_along(self, axes: Floats) -> Floats:
        """Give the covariance of cells, within samples, along axes in the space of `gene_means`."""
        weights = self._beyond((axes / np.sqrt(self._variance * self._left)).astype(np.float32))
        scores = self.within(self._times(weights)).astype(np.float64)
        return np.asarray(scores.T @ scores / len(scores))

    def _narrow_programs(self, whiten: Any) -> Any:
        """Gather programmes of few genes, which lie spread over several weak components.

        Each is turned so that its longer tail is the top.
        """
        if not self.has_genes:
            return whiten[:, :0]
        rotation = varimax(self._axes[:, : whiten.shape[1]])
        narrowness = ((self._axes[:, : len(rotation)] @ rotation) ** 4).sum(axis=0)
        starts = whiten @ rotation[:, np.argsort(-narrowness, kind="stable")[:_NARROW_PROGRAMS]]
        skew = (self.within(self.components @ starts) ** 3).sum(axis=0)
        return np.where(skew < 0, -starts, starts)

    def _modules(self) -> NDArray[np.float32]:
        """Give the weights of gene modules that the first components leave."""
        if not self.has_genes:
            return self._axes[:, :0]
        genes = np.sort(np.argsort(-self.cells.detected, kind="stable")[:_MODULE_GENES])
        axes, known = self._axes[:, :_BEFORE_MODULES], self.components[:, :_BEFORE_MODULES]
        x = self.within(dense(self.cells.x[:, genes]))
        loadings = gene_modules(x, self.within(known), _MODULES)
        weights = -axes @ (axes[genes].T @ loadings)
        weights[genes] += loadings
        return np.asarray(weights)

    def _find_axes(self, n_pcs: int | None, seed: int) -> NDArray[np.float32]:
        x = self.cells.x
        n_cells, n_genes = x.shape

        def scatter_times(vectors: Any) -> Any:
            return transposed_times(x, self.within(self.within(times(x, vectors))))

        most = n_pcs or max(min(MAX_COMPONENTS, n_cells // 8, n_genes // 2), 1)
        start = random_start(n_genes, most, np.random.default_rng(seed))
        sizes, axes = leading_eigenvectors(scatter_times, start, most)
        if n_pcs is not None:
            return axes
        # Marchenko and Pastur's edge, for the variance of a gene beyond the components.
        noise = (self._variance.sum() - sizes.sum() / n_cells) / max(n_genes - len(sizes), 1)
        excess = sizes / n_cells - 1.15 * noise * (1 + np.sqrt(n_genes / n_cells)) ** 2
        self.scan = dict(enumerate(np.cumsum(excess).tolist(), 1))
        return axes[:, : (excess > 0).sum() + _SPARE_COMPONENTS]

    @cached_property
    def _whitening(self) -> NDArray[np.float32]:
        """The triangular map to unit covariance within the arms, which keeps the order."""
        x, is_case = self.within.adjusted(self.components) / self._spread, self.design.is_case
        covariance = (
            sum(np.atleast_2d(np.cov(x[arm].T, bias=True)) for arm in (is_case, ~is_case)) / 2
        )
        # Correlations cannot be estimated from about as many cells as components.
        trust = min(len(x) / (len(x) + 2 * self.n_components), 0.95)
        covariance = trust * covariance + (1 - trust) * np.eye(self.n_components)
        inverse = np.linalg.inv(np.linalg.cholesky(covariance)).T
        return np.asarray(inverse / self._spread[:, None], np.float32)

    def _along(self, contrast: Any, whiten: Any, extra: tuple[Any, Any] = (0, 0)) -> Scores:
        """Score along cells × contrasts that sum to zero. `extra` is variance between samples."""
        contrast = np.asarray(contrast, np.float32)
        squares = contrast**2
        white = self.components @ whiten
        own = self.within(white) ** 2
        difference = white.T @ contrast
        variance = np.maximum(own.T @ squares, squares.sum(axis=0)) + extra[0] + 1e-30
        real = shrinkage_factors(
            difference**2 / variance, np.split(np.arange(len(variance)), [_LEADING])
        )
        weights = self._axes @ (whiten @ (real * difference))
        itself = own @ real
        if self.has_genes:
            difference = self._beyond(transposed_times(self.cells.x, contrast))
            variance = np.maximum(
                self._weighted_squares(squares), self._variance * squares.sum(axis=0)
            )
            variance = variance * self._left + extra[1] + 1e-30
            real = shrinkage_factors(difference**2 / variance, self._gene_groups) / np.float32(
                self._noise
            )
            weights += self._beyond(real * difference)
            real *= self._left
            itself += times(self._squares, real) + self._mean.T**2 @ real
        return Scores(self._times(weights) - contrast * itself, weights)

    def _times(self, weights: Any) -> NDArray[np.float32]:
        return np.asarray(times(self.cells.x, weights) - self._mean.T @ weights, np.float32)

    def _beyond(self, by_gene: Any) -> Any:
        return by_gene - self._axes @ (self._axes.T @ by_gene)

    def _weighted_squares(self, weights: Any) -> Any:
        return transposed_times(self._squares, weights) + self._mean**2 * weights.sum(axis=0)

    def _from_own_sample(self, scores: Any, top: Any, controls: Any) -> Any:
        """Measure from the unaffected cells of each sample, in the controls' spread."""
        scores = self.within.adjusted(scores)
        scores = scores - (controls * scores).sum(axis=0)
        if self.design.has_samples:
            sample, n_samples = self.design.replicates, self.design.replicates.max() + 1
            sums, sizes = (
                group_sums(each, sample, n_samples) for each in ((1 - top) * scores, 1 - top)
            )
            scores -= (sums / (sizes + PRIOR_CELLS))[sample]
            scores -= (controls * scores).sum(axis=0)
        spread = np.sqrt((controls * scores**2).sum(axis=0)) + 1e-3 * scores.std(axis=0) + 1e-30
        return (scores / spread).astype(np.float32)


def _less_constant_squares(x: Matrix, mean: Any) -> Matrix:
    """Give (x − mean)² − mean², which keeps the zeros."""
    if not sparse.issparse(x):
        return x * (x - 2 * mean)
    return sparse.csr_array((x.data * (x.data - 2 * mean[x.indices]), x.indices, x.indptr), x.shape)


def _principal_axes(centered: NDArray[Any]) -> NDArray[np.float32]:
    """Turn an embedding to its principal axes, along which small populations tend to lie."""
    covariance = centered.T.astype(np.float64) @ centered
    # Equal variances would leave the axes to rounding error: favour the earlier column.
    covariance += np.diag(np.diag(covariance) * np.linspace(0.01, 0, len(covariance)))
    return np.linalg.eigh(covariance)[1][:, ::-1].astype(np.float32)


def _blend(first: Scores, second: Scores, share: float) -> Scores:
    one, other = (each.values.std(axis=0) + 1e-30 for each in (first, second))
    return Scores(
        first.values / one + share * second.values / other,
        first.weights / one + share * second.weights / other,
    )


def _shares(cells: NDArray[np.bool_]) -> NDArray[np.float32]:
    return np.asarray(cells / cells.sum(axis=0).clip(1), np.float32)


def _surest_top(scores: Any, cases: Any, controls: Any) -> Any:
    """Say how far each cell is in the top, with the cuts weighted by the excess of case cells."""
    tops = expit(_STEEPNESS * (scores - _CUTS[:, None, None]))
    excess, variance = 0, 0
    for sign, arm in (1, cases), (-1, controls):
        share = np.einsum("knc,nc->kc", tops, arm)
        spread = np.einsum("knc,knc,nc->kc", tops, tops, arm) - share**2 + 2e-3
        excess, variance = excess + sign * share, variance + spread * (arm**2).sum(axis=0)
    return np.einsum("kc,knc->nc", special.softmax(2 * excess / np.sqrt(variance), axis=0), tops)


def _between_samples(means: Floats, model: UnitModel) -> Floats:
    """Estimate each column's variance between the samples of an arm: columns × 1."""
    residuals, dof = model.project(means), model.dof - 1
    if dof < 1:
        return np.zeros((means.shape[1], 1))
    residuals -= np.outer(model.arm, model.contrast @ means)
    weights = model.roots[:, 0] ** 2
    between = (
        (residuals**2).sum(axis=0) / dof - np.mean(weights / model.units.sizes)
    ) / weights.mean()
    moderated = dof * between.clip(0) + _PRIOR_SAMPLES * max(between.mean(), 0)
    return np.asarray(moderated / (dof + _PRIOR_SAMPLES))[:, None]
