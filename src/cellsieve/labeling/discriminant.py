"""The linear score that best tells a contrast of cells, which steps 2 and 4 both use.

    d_g = t_g·P(gene g is part of the state | t_g)      t_g = Σ_i c_i·z_ig, standardised

The score is the least-squares fit of the contrast c on z·d and the principal components: Fisher's
discriminant, with the genes reduced to one column by pre-validation (Tibshirani and Efron 2002).
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from ..decomposition import leading_eigenvectors, random_start
from ..matrix import TILE_LANES
from ..stats import Codes, Floats, lengths
from . import priors
from .features import Features
from .values import held_out
from .within import Narrow


def principal_axes(multiply: Any, scale: Narrow, count: int, n_rows: int) -> tuple[Narrow, Narrow]:
    """Give the leading eigenvalues and vectors of scale·S·scale, where `multiply` applies S."""
    # A fixed start, so that the seed decides nothing.
    start = random_start(len(scale), count, np.random.default_rng(0))
    # A second strip of lanes doubles the cost of a product, and spares hardly one of them.
    start = start[:, : max(TILE_LANES, count // 2)] * (scale > 0)
    # Noise spreads the eigenvalues by about this much, and no finer difference tells of a state.
    blur = min(np.sqrt(np.count_nonzero(scale) / n_rows), 2)
    sizes, axes = leading_eigenvectors(
        lambda v: scale * multiply(scale * v), start, count, priors.MIN_GAIN * blur
    )
    return sizes.astype(np.float32), axes


@dataclass(frozen=True, eq=False)
class Components:
    """Principal components of the features, which so cannot recognise a donor."""

    features: Features
    variances: Narrow
    #: Genes × components, of z.
    axes: Narrow
    #: Cells × components, with a variance of 1 within samples.
    scores: Narrow

    @classmethod
    def of(cls, features: Features, count: int) -> Self:
        sizes, axes = principal_axes(features.scatter_times, features.scale, count, len(features))
        variances = np.asarray(sizes / len(features), np.float32)
        scores = features.scores(features.scale * axes / np.sqrt(variances))
        return cls(features, variances, axes, scores)

    @classmethod
    def spanning(cls, features: Features, weights: Narrow, scores: Narrow) -> Self:
        """Give the components within the span of `weights`, from their `scores` (Rayleigh–Ritz)."""
        axes = np.divide(weights, features.scale, np.zeros_like(weights), where=features.scale > 0)
        residuals = features.within.centered(scores)
        variances, turn = np.linalg.eigh(residuals.T @ residuals / len(features))
        kept = np.flatnonzero(variances > 1e-5 * variances[-1])[::-1]
        variances, turn = variances[kept], turn[:, kept]
        return cls(features, variances, axes @ turn, scores @ (turn / np.sqrt(variances)))

    @property
    def explained(self) -> Narrow:
        """The share of the variance in the first 1, 2, ... components."""
        features = self.features
        return np.asarray(np.cumsum(self.variances) / (features.variance @ features.scale**2))

    @cached_property
    def weights(self) -> Narrow:
        """The gene weights that give each component a variance of 1 within samples."""
        return np.asarray(self.features.scale * self.axes / np.sqrt(self.variances))

    @cached_property
    def residuals(self) -> Narrow:
        return self.features.within.centered(self.scores)

    @cached_property
    def between(self) -> tuple[Floats, ...]:
        """Columns × 1 of τ² within the arms, averaged with their mean: of components, of genes."""
        if not self.features.design.has_samples:
            return np.zeros((1, 1)), np.zeros((1, 1))
        units = self.features.units
        levels = units.means(self.scores), self.features.levels
        found = (units.model.between(each, units.sizes, null=False) for each in levels)
        return tuple((each + each.mean())[:, None] / 2 for each in found)

    def signatures(self, probabilities: Floats) -> Narrow:
        """Give genes × states: d of each column, as a difference in standard deviations."""
        features = self.features
        contrast = (probabilities - probabilities.mean(axis=0)).astype(np.float32)
        length = np.linalg.norm(contrast, axis=0) + 1e-30
        contrast /= length
        # A state of a few cells shows within samples, whatever their levels do.
        both = np.hstack([contrast, features.within.centered(contrast)])
        t, within = np.hsplit(features.gene_sums(both) / features.spread, 2)
        between = self.between[1] * (features.units.sums(contrast) ** 2).sum(axis=0)
        included = _included(np.maximum(t**2 / (1 + between), within**2))
        return np.asarray(t * included * (features.scale > 0) / length, np.float32)

    def discriminant(
        self, contrasts: Narrow, fold: Codes, between: tuple[Any, ...] = (0, 0)
    ) -> tuple[Narrow, Narrow]:
        """Give gene weights and scores for cells × columns × folds of contrasts of unit length.

        A contrast is zero on its own fold, unless there is only one. `between` is the variance that
        samples add to the contrast of each component, and of each gene.
        """
        features, (n_cells, _, n_folds) = self.features, contrasts.shape
        flat = contrasts.reshape(n_cells, -1)
        on_components = self.scores.T @ flat
        if n_folds > 1:
            squares = on_components**2 / (1 + between[0])
            on_components *= squares / (squares + priors.SHRINK)
        t = features.gene_sums(flat) / features.spread
        included = _included(t**2 / (1 + between[1]))
        weights = (t * included * features.scale**2 * features.spread).astype(np.float32)
        scores = features.scores(weights)
        # What the genes add beyond the components.
        residuals = features.within.centered(scores)
        overlap = self.residuals.T @ residuals / n_cells
        spread = lengths(residuals)
        residuals -= self.residuals @ overlap
        beyond = np.hypot(lengths(residuals), 0.01 * spread) / np.sqrt(n_cells, dtype=np.float32)
        del residuals
        scores -= self.scores @ overlap
        own = held_out((scores - scores.mean(axis=0)).reshape(contrasts.shape), fold)
        own /= beyond if n_folds == 1 else beyond.reshape(-1, n_folds).T[fold]
        target = contrasts.sum(axis=2)
        gain = (np.einsum("ik,ik->k", own, target) / lengths(target)).clip(0)
        gain = np.repeat(gain, n_folds) / beyond
        del own, target
        scores *= gain
        scores += self.scores @ on_components
        weights = self.weights @ (on_components - overlap * gain) + weights * gain
        return weights, scores


def _included(t_squared: Any) -> Any:
    return 1 / (1 + np.exp(priors.GENE_LOG_ODDS - t_squared / 2))
