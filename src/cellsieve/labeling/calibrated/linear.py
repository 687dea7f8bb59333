"""The default classifier: shrunken logistic regression, and a sharper view of its top cells."""

from dataclasses import replace

import numpy as np
from scipy.special import expit

from .arrays import Floats, weighted_quantiles
from .components import Cells, Contrast, contrast, whitening

_SHARPENING_STEPS = 2
# The shares of case cells that may lie under the affected ones.
_CUTS = np.array([0, 0.2, 0.4, 0.6, 0.7, 0.8, 0.9, 0.95, 0.975, 0.99, 0.997])


def scan_components(cells: Cells) -> Floats:
    """Give the AIC gained by the first 1, 2, ... components."""
    white = replace(cells, x=cells.x @ whitening(cells))
    overall = contrast(white, white.x)
    in_tail = _tail_contrast(white, overall.difference * overall.reliability())
    gains = overall.gains(), in_tail.gains()
    return max(gains, key=np.argmax)


def fit_directions(cells: Cells) -> Floats:
    """Give two columns of coefficients: the logistic regression's, and the sharpened ones.

    Logistic regression sees a small affected population diluted among all case cells. The
    case cells that score highest, less the controls that score as high, show it undiluted.
    """
    to_white = whitening(cells)
    white = replace(cells, x=cells.x @ to_white)
    broad = sharp = _shrunken_logistic(white)
    for _ in range(_SHARPENING_STEPS):
        in_tail = _tail_contrast(white, sharp)
        sharp = in_tail.difference * in_tail.reliability()
    return to_white @ np.stack([broad, sharp], axis=1)


def _shrunken_logistic(white: Cells) -> Floats:
    """Penalise each component so that about its reliable share of the coefficient is left."""
    from sklearn.linear_model import LogisticRegression

    overall = contrast(white, white.x)
    reliability = overall.reliability()
    # These weights give the likelihood the curvature of the cells' own information.
    n_effective = 2 / (white.weights**2).sum()
    penalty = n_effective / 2 * (1 - reliability) / reliability + 1
    model = LogisticRegression(solver="newton-cholesky", tol=1e-7)
    model.fit(white.x / np.sqrt(penalty), white.is_case, white.weights * n_effective)
    return np.asarray(model.coef_[0] / np.sqrt(penalty))


def _tail_contrast(white: Cells, direction: Floats) -> Contrast:
    """Locate the excess of case cells at the top of a direction, relative to the controls."""
    case, weights = white.is_case, white.weights
    centred = white.x - (weights * ~case) @ white.x
    position = centred @ direction
    position /= np.sqrt((weights * ~case) @ position**2) + 1e-6 * np.abs(position).max() + 1e-30
    cuts = weighted_quantiles(position[case], weights[case], _CUTS)
    above = expit(2 * (position[:, None] - cuts))
    in_control, in_case = (weights * ~case) @ above, (weights * case) @ above
    best = np.argmax((in_case - in_control) / np.sqrt(weights**2 @ above**2))
    unaffected = min((1 - in_case[best]) / (1 - in_control[best]), 1)
    centred *= (above[:, best] * np.where(case, 1, unaffected))[:, None]
    return contrast(white, centred)
