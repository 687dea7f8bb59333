"""How much each component says about the condition, beside the noise between samples."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular
from scipy.optimize import isotonic_regression
from scipy.special import expit

from .arrays import Codes, Floats, Mask, dense_codes, group_sums

CRITERION = "aic"

# A component's noise is averaged with the typical one, which counts as this many samples.
_PRIOR_SAMPLES = 4
# The prior odds that one late component carries an effect on its own, over all components.
_LONE_EFFECT_ODDS = 0.15


@dataclass(frozen=True)
class Cells:
    """Training cells. `weights` sum to 1 in each arm; `donors` is None if cells are replicates."""

    x: Floats
    is_case: Mask
    weights: Floats
    donors: Codes | None


@dataclass(frozen=True)
class Contrast:
    """A difference between the arms on each whitened component, and its sampling variance."""

    difference: Floats
    variance: Floats
    cell_variance: Floats

    def gains(self) -> Floats:
        """Give the AIC gained by using the first 1, 2, ... components."""
        return np.cumsum(self.difference**2 / self.variance - 2)

    def reliability(self) -> Floats:
        """Estimate the share of each difference that is real, by empirical Bayes.

        Real effects are taken to fade with a component's rank, but any one may stand out.
        """
        evidence = np.maximum(self.difference**2 / self.variance, 1e-12)
        fading = 1 - 1 / isotonic_regression(evidence, increasing=False).x
        stands_out = expit(evidence / 2 + np.log(_LONE_EFFECT_ODDS / len(evidence)))
        return np.asarray(np.maximum(fading, stands_out * (1 - 1 / evidence)).clip(1e-3, 1 - 1e-6))


def whitening(cells: Cells) -> Floats:
    """Give the triangular map to unit covariance within arms, which keeps components in order."""
    n_cells, n_columns = cells.x.shape
    rows = cells.x * np.sqrt(cells.weights / 2)[:, None]
    total = rows.T @ rows
    means = _arm_weights(cells) @ cells.x
    within = total - means.T @ means / 2
    # The floor serves constant columns and arms that have no spread at all.
    variances = np.diag(within) + 1e-9 * np.diag(total) + 1e-30
    # Correlations cannot be estimated from about as many cells as components.
    trust = min(n_cells / (n_cells + n_columns), 0.999)
    root = np.linalg.cholesky(trust * within + (1 - trust) * np.diag(variances))
    return np.asarray(solve_triangular(root, np.eye(n_columns), lower=True).T)


def contrast(cells: Cells, values: Floats) -> Contrast:
    """Compare the arms' means of `values`, with a variance that counts donors, not cells."""
    means = _arm_weights(cells) @ values
    influence = values - means[cells.is_case.astype(np.intp)]
    influence *= np.where(cells.is_case, cells.weights, -cells.weights)[:, None]
    cell_variance = np.einsum("ij,ij->j", influence, influence) + 1e-12
    inflation = 1.0 if cells.donors is None else _inflation(cells, influence, cell_variance)
    return Contrast(means[1] - means[0], cell_variance * inflation, cell_variance)


def _arm_weights(cells: Cells) -> Floats:
    return np.stack([~cells.is_case, cells.is_case]) * cells.weights


def _inflation(cells: Cells, influence: Floats, cell_variance: Floats) -> Floats:
    """Give the factor by which donors widen each component's variance."""
    assert cells.donors is not None
    donors = dense_codes(cells.donors)
    replicates = 2 * donors + cells.is_case
    n_donors = int(donors.max()) + 1
    share = np.bincount(replicates, cells.weights, 2 * n_donors)
    # A large sample pulls its arm's mean towards itself, which hides part of its deviation.
    sums = group_sums(influence, replicates, 2 * n_donors)
    sums /= np.sqrt(np.maximum(1 - share, 1e-6))[:, None]
    observed = ((sums[::2] + sums[1::2]) ** 2).sum(axis=0) / cell_variance
    n_lone = int((share > 1 - 1e-9).sum())
    if n_lone == 1:
        observed *= 2
    freedom = max(n_donors - 2, 0)
    moderated = freedom * observed + _PRIOR_SAMPLES * np.median(observed)
    return np.asarray(np.maximum(moderated / (freedom + _PRIOR_SAMPLES), 1))
