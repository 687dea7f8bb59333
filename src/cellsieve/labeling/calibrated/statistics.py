"""Two statistics of a labelling, and their p-values under random rotation of the samples.

`spread` adds up the shifts of all components. `peak` is the one most striking shift or crowded
tail. If sample means are normal with any covariance, the case-control contrast is as likely to
point in any direction of the space of samples, which gives a p-value with no permutation floor.
"""

from functools import cached_property

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, ndtr

from .arrays import Floats, Mask, group_sums
from .summaries import Features, Units

# A feature's variance is averaged with the typical one, which counts as this many samples.
_PRIOR_SAMPLES = 10


class Statistics:
    """Weighted contrasts of the units' features. Nothing here depends on the real labels."""

    def __init__(self, features: Features, units: Units) -> None:
        self._block, self._n_means = units.block, features.n_means
        self._n_blocks = int(units.block.max()) + 1
        self._freedom = len(units.block) - self._n_blocks
        rank = np.arange(features.values.shape[1]) % features.n_means + 1
        # Conditions move strong components more often than weak ones.
        self._handicap = 2 * np.log(rank)
        self._importance = rank[: features.n_means] ** -0.5
        self._weights = self._precisions(features.values[:, : features.n_means], units)

        residuals = self._centred(features.values, self._weights) * np.sqrt(self._weights)[:, None]
        squares = (residuals**2).sum(axis=0)
        typical = np.median(squares) / self._freedom + 1e-12
        variance = (squares + _PRIOR_SAMPLES * typical) / (self._freedom + _PRIOR_SAMPLES)
        self._residuals = residuals / np.sqrt(variance)

    def of(self, labellings: Mask) -> tuple[Floats, Floats]:
        """Give the spread and the peak of each row of labels."""
        contrasts = self._centred(labellings.T.astype(np.float64), self._weights).T
        contrasts *= np.sqrt(self._weights)
        contrasts /= np.linalg.norm(contrasts, axis=1, keepdims=True)
        z = contrasts @ self._residuals
        shifts = z[:, : self._n_means]
        np.abs(shifts, out=shifts)
        return shifts**2 @ self._importance, (z * np.abs(z) - self._handicap).max(axis=1)

    def spread_p(self, spread: float) -> float:
        """Give the chance that a random direction has this spread or more."""
        return _chance_positive(self._eigenvalues - spread)

    def peak_p(self, peak: float) -> float:
        """Bound the chance of this peak or more by the sum over features. It may exceed 1."""
        if self._freedom == 1:
            return 1.0
        cosines = ((peak + self._handicap) / self._lengths).clip(0, 1)
        two_sided = betainc((self._freedom - 1) / 2, 0.5, 1 - cosines)
        return float(two_sided[: self._n_means].sum() + two_sided[self._n_means :].sum() / 2)

    @cached_property
    def _lengths(self) -> Floats:
        return np.asarray((self._residuals**2).sum(axis=0) + 1e-30)

    @cached_property
    def _eigenvalues(self) -> Floats:
        shifts = self._residuals[:, : self._n_means] * np.sqrt(self._importance)
        found = np.linalg.svd(shifts, compute_uv=False)[: self._freedom] ** 2
        return np.pad(found, (0, self._freedom - len(found)))

    def _centred(self, values: Floats, weights: Floats) -> Floats:
        sums = group_sums(values * weights[:, None], self._block, self._n_blocks)
        return values - (sums / np.bincount(self._block, weights)[:, None])[self._block]

    def _precisions(self, means: Floats, units: Units) -> Floats:
        """Weight a unit by 1 / (variance between donors + 1 / cells), after DerSimonian and Laird."""
        sizes = units.sizes.astype(np.float64)
        squares = sizes * (self._centred(means, sizes) ** 2 @ self._importance)
        room = 1 - sizes / np.bincount(self._block, sizes)[self._block]
        between = np.zeros(len(sizes))
        # A pair shares its donor, so its samples differ less than unpaired ones.
        for kind in units.is_paired, ~units.is_paired:
            if kind.any():
                excess = squares[kind].sum() / self._importance.sum() - room[kind].sum()
                between[kind] = max(excess, 0) / (sizes * room)[kind].sum()
        return np.asarray(1 / (between + 1 / sizes))


def _chance_positive(weights: Floats) -> float:
    """Give P(Σ weight · χ²₁ ≥ 0) by the saddlepoint formula of Barndorff-Nielsen."""
    if weights.min() >= 0:
        return 1.0
    weights = weights / -weights.min()
    # The contrast is exactly the leading direction: nothing but rounding is left to measure.
    weights[0] = max(weights[0], 1e-12)
    inside = 0.5 * (1 - 1e-9)
    saddle = brentq(lambda t: (weights / (1 - 2 * t * weights)).sum(), -inside, inside / weights[0])
    root = np.sign(saddle) * np.sqrt(max(np.log1p(-2 * saddle * weights).sum(), 0))
    if abs(root) < 1e-4:
        return 0.5
    curvature = 2 * ((weights / (1 - 2 * saddle * weights)) ** 2).sum()
    return float(ndtr(-root - np.log(saddle * np.sqrt(curvature) / root) / root))
