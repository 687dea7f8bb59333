"""Statistics of a labelling, and their p-values under random rotation of the samples.

If sample means are normal, with any covariance, and the condition has no effect, the contrast of
cases with controls is as likely to point in any direction of the space of samples. That gives
every statistic a p-value with no permutation floor. Nothing here depends on the real labels.
"""

from typing import Protocol

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, fdtrc, ndtr

from ..stats import Floats, Mask, group_sums
from .summaries import Features
from .units import Units

# A feature's variance is averaged with the typical one, which counts as this many samples.
_PRIOR_SAMPLES = 5
# Donors move means far more than the shape of a tail, so a tail leans more on the typical one.
_TAIL_PRIOR = 4
# Features are already scaled by the variance of cells, so bundles have nothing to add to it.
_PRIOR_BUNDLES = 1e6
# The pooled test never counts on more independent components than this.
_MAX_WAYS = 6


class Statistic(Protocol):
    """A measure of how far the arms differ."""

    def of(self, contrasts: Floats) -> Floats:
        """Give the value for each row of unit length."""

    def p_value(self, value: float) -> float:
        """Give the chance that a random direction has this value or more."""


class RotationTest:
    """Units weighted by their precision, with each block's mean taken out."""

    def __init__(self, features: Features, units: Units) -> None:
        self.units, self._features = units, features
        self._n_blocks = int(units.block.max()) + 1
        self.dof = len(units.block) - self._n_blocks
        self._weights = self._precisions(features.values[:, : features.n_means])

    def contrasts(self, permutations: Mask) -> Floats:
        """Turn rows of labels into directions."""
        contrasts = self._project(permutations.T.astype(np.float64)).T
        return np.asarray(contrasts / np.linalg.norm(contrasts, axis=1, keepdims=True))

    def statistics(self, are_samples: bool) -> list[Statistic]:
        """Look for a shift of the leading components, of all of them, and for one peak."""
        residuals, n_means = self._project(self._features.values), self._features.n_means
        prior = _PRIOR_SAMPLES if are_samples else _PRIOR_BUNDLES
        return [
            _Shift(residuals[:, : round(n_means**0.5)], self.dof, max(prior, n_means)),
            _Shift(residuals[:, :n_means], self.dof, max(prior, n_means)),
            _Peak(residuals, self._features, self, prior),
        ]

    def pooled_p_value(self, contrast: Floats) -> float:
        """Give an F test with the variance pooled over components, for the smallest designs.

        Rotation judges a contrast by its direction alone, and four samples hold few directions.
        This judges its size, and assumes that samples differ in as many ways as they seem to.
        """
        shifts = self._project(self._features.values[:, : self._features.n_means])
        explained = (contrast @ shifts) ** 2
        left = ((shifts**2).sum(axis=0) - explained).clip(1e-12)
        dof = self.dof - 1
        ways = min(left.sum() ** 2 / (left @ left), _MAX_WAYS)
        return float(fdtrc(ways, ways * dof, explained.sum() / left.sum() * dof))

    def _project(self, values: Floats) -> Floats:
        return np.asarray(self._centered(values, self._weights) * np.sqrt(self._weights)[:, None])

    def _centered(self, values: Floats, weights: Floats) -> Floats:
        block = self.units.block
        sums = group_sums(values * weights[:, None], block, self._n_blocks)
        return np.asarray(values - (sums / np.bincount(block, weights)[:, None])[block])

    def _precisions(self, means: Floats) -> Floats:
        """Weight a unit by 1 / (variance between donors + 1 / cells): DerSimonian and Laird."""
        block, is_paired = self.units.block, self.units.is_paired
        sizes = self.units.sizes.astype(np.float64)
        squares = sizes * (self._centered(means, sizes) ** 2).mean(axis=1)
        room = 1 - sizes / np.bincount(block, sizes)[block]
        between = np.zeros(len(sizes))
        # A pair shares its donor, so its samples differ less than unpaired ones.
        for kind in is_paired, ~is_paired:
            if kind.any():
                excess = squares[kind].sum() - room[kind].sum()
                between[kind] = max(excess, 0) / (sizes * room)[kind].sum()
        return np.asarray(1 / (between + 1 / sizes))


class _Shift:
    """Hotelling's statistic, with the covariance of samples shrunk towards that of cells."""

    def __init__(self, shifts: Floats, dof: int, prior: float) -> None:
        directions, singular, _ = np.linalg.svd(shifts, full_matrices=False)
        strength = singular[:dof] ** 2 + 1e-30
        typical = strength @ strength / strength.sum() / dof
        strength /= strength + prior * typical
        strength /= strength[0]
        self._directions = directions[:, : len(strength)] * np.sqrt(strength)
        self._eigenvalues = np.pad(strength, (0, dof - len(strength)))

    def of(self, contrasts: Floats) -> Floats:
        return np.asarray(((contrasts @ self._directions) ** 2).sum(axis=1))

    def p_value(self, value: float) -> float:
        return chance_positive(self._eigenvalues - value)


class _Peak:
    """The most striking shift of one component, or crowding of one tail by case cells."""

    def __init__(
        self, residuals: Floats, features: Features, space: RotationTest, prior: float
    ) -> None:
        self._n_means, self._skewness = features.n_means, features.skewness
        self._sizes, self._dof = space.units.sizes, space.dof
        squares = (residuals**2).sum(axis=0)
        is_mean = np.arange(len(squares)) < features.n_means
        typical = np.where(is_mean, np.median(squares[is_mean]), np.median(squares[~is_mean]))
        priors = np.where(is_mean, prior, _TAIL_PRIOR * prior)
        self._ceiling = space.dof + priors
        variance = (squares + priors * typical / space.dof + 1e-12) / self._ceiling
        self._residuals, self._squares = residuals / np.sqrt(variance), squares / variance + 1e-30
        # Conditions move strong components more often than weak ones.
        self._handicap = 2 * np.log(np.arange(len(squares)) % features.n_means + 1)

    def of(self, contrasts: Floats) -> Floats:
        z = contrasts @ self._residuals
        # Counts of rare cells in small samples are skewed: take Wilson and Hilferty's cube root.
        lopsided = (contrasts**2 * contrasts) @ self._sizes**-0.5
        skew = np.maximum(lopsided[:, None] * self._skewness, 1e-3)
        tails = z[:, self._n_means :]
        tails[:] = 6 / skew * (np.cbrt(1 + skew * tails.clip(0) / 2) - 1)
        # With few samples z² saturates, so the handicap is taken from a log likelihood ratio.
        ratios = -self._ceiling * np.log1p(-(z**2 / self._ceiling).clip(0, 1 - 1e-12))
        return np.asarray((ratios - self._handicap).max(axis=1))

    def p_value(self, value: float) -> float:
        """Add up the features' chances. This bound may exceed 1."""
        needed = -self._ceiling * np.expm1(-(value + self._handicap) / self._ceiling)
        cosines = (needed / self._squares).clip(0, 1)
        two_sided = betainc((self._dof - 1) / 2, 0.5, 1 - cosines)
        return float(two_sided[: self._n_means].sum() + two_sided[self._n_means :].sum() / 2)


def chance_positive(weights: Floats) -> float:
    """Give P(Σ weight · χ²₁ ≥ 0) by Barndorff-Nielsen's saddlepoint formula."""
    if weights.min() >= 0:
        return 1.0
    if weights.max() <= 0:
        return 0.0
    weights = weights / -weights.min()
    inside = 0.5 * (1 - 1e-9)
    saddle = brentq(
        lambda t: (weights / (1 - 2 * t * weights)).sum(),
        -inside,
        inside / weights.max(),
        maxiter=500,
    )
    root = np.sign(saddle) * np.sqrt(max(np.log1p(-2 * saddle * weights).sum(), 0))
    curvature = 2 * ((weights / (1 - 2 * saddle * weights)) ** 2).sum()
    if abs(root) < 1e-3:
        # At the mean the formula is 0 / 0, and this is its limit.
        return float(ndtr(-root - 8 * (weights**3).sum() / curvature**1.5 / 6))
    return float(ndtr(-root - np.log(saddle * np.sqrt(curvature) / root) / root))
