"""How much each component says about the condition, beside the noise between samples."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import isotonic_regression
from scipy.special import expit

from ..stats import Codes, Floats, Mask, group_sums

CRITERION = "aic"

# A component's noise is averaged with the typical one, which counts as this many samples.
_PRIOR_SAMPLES = 4
# The prior odds that some late component carries an effect on its own.
_LONE_EFFECT_ODDS = 0.15


@dataclass(frozen=True)
class Cells:
    """Training cells. `weights` sum to 1 in each arm; `donors` is None if cells are replicates."""

    x: Floats
    is_case: Mask
    weights: Floats
    donors: Codes | None

    @cached_property
    def arm_weights(self) -> Floats:
        """Two rows that average the controls and the cases."""
        return np.asarray(np.stack([~self.is_case, self.is_case]) * self.weights)

    @property
    def control_weights(self) -> Floats:
        """The row that averages the controls."""
        return np.asarray(self.arm_weights[0])

    @property
    def signed_weights(self) -> Floats:
        """The row that takes the controls' mean from the cases'."""
        return np.asarray(self.arm_weights[1] - self.arm_weights[0])

    def first(self, n_columns: int) -> "Cells":
        """Keep the leading components."""
        return replace(self, x=self.x[:, :n_columns])

    def standardized(self, directions: Floats) -> Floats:
        """Scale each column so that the controls have unit spread along it."""
        positions = self.x @ directions
        variance = self.control_weights @ (positions - self.control_weights @ positions) ** 2
        floor = 1e-6 * np.abs(positions).max(axis=0) + 1e-30
        return np.asarray(directions / (np.sqrt(variance) + floor))


@dataclass(frozen=True)
class Contrast:
    """A difference between the arms on each whitened component, and its sampling variance."""

    difference: Floats
    variance: Floats

    def gains(self, cost: float = 2) -> Floats:
        """Give the AIC gained by using the first 1, 2, ... components."""
        return np.cumsum(self.difference**2 / self.variance - cost)

    def reliability(self) -> Floats:
        """Estimate the share of each difference that is real, by empirical Bayes.

        Real effects are taken to fade with a component's rank, but any one may stand out.
        """
        evidence = np.maximum(self.difference**2 / self.variance, 1e-12)
        fading = 1 - 1 / isotonic_regression(evidence, increasing=False).x
        stands_out = expit(evidence / 2 + np.log(_LONE_EFFECT_ODDS / len(evidence)))
        return np.asarray(np.maximum(fading, stands_out * (1 - 1 / evidence)).clip(1e-3, 1 - 1e-6))

    def shrunken(self) -> Floats:
        """Give the real part of each difference."""
        return self.difference * self.reliability()


def whitening(cells: Cells) -> Floats:
    """Give the triangular map to unit covariance within arms, which keeps components in order."""
    n_cells, n_columns = cells.x.shape
    rows = cells.x * np.sqrt(cells.weights / 2)[:, None]
    total = rows.T @ rows
    means = cells.arm_weights @ cells.x
    within = total - means.T @ means / 2
    # The floor serves constant columns and arms that have no spread at all.
    variances = np.diag(within) + 1e-9 * np.diag(total) + 1e-18 * np.trace(total) + 1e-30
    # Correlations cannot be estimated from about as many cells as components.
    trust = min(n_cells / (n_cells + n_columns), 0.999)
    root = np.linalg.cholesky(trust * within + (1 - trust) * np.diag(variances))
    return np.asarray(solve_triangular(root, np.eye(n_columns), lower=True).T)


def contrast(cells: Cells, values: Floats) -> Contrast:
    """Compare the arms' means of `values`, with a variance that counts donors, not cells."""
    means = cells.arm_weights @ values
    influence = values - means[cells.is_case.astype(np.intp)]
    influence *= cells.signed_weights[:, None]
    variance = np.einsum("ij,ij->j", influence, influence) + 1e-12
    if cells.donors is not None:
        variance *= _inflation(cells, cells.donors, influence, variance)
    return Contrast(means[1] - means[0], variance)


def _inflation(cells: Cells, donors: Codes, influence: Floats, cell_variance: Floats) -> Floats:
    """Give the factor by which donors widen each component's variance."""
    replicates, n_donors = 2 * donors + cells.is_case, int(donors.max()) + 1
    share = np.bincount(replicates, cells.weights, 2 * n_donors)
    # A large sample pulls its arm's mean towards itself, which hides part of its deviation.
    sums = group_sums(influence, replicates, 2 * n_donors)
    sums /= np.sqrt(np.maximum(1 - share, 1e-6))[:, None]
    observed = ((sums[::2] + sums[1::2]) ** 2).sum(axis=0) / cell_variance
    if (share > 1 - 1e-6).sum() == 1:
        # The only sample of an arm shows no deviation: take it to vary as the other arm's do.
        observed *= (share > 0).sum()
    dof = max(n_donors - 2, 0)
    moderated = dof * observed + _PRIOR_SAMPLES * np.median(observed)
    return np.asarray(np.maximum(moderated / (dof + _PRIOR_SAMPLES), 1))
