"""The default classifier: shrunken logistic regression, and two sharper views of its top cells.

Logistic regression sees a small affected population diluted among all case cells. The case cells
at the top of a direction, less the controls that lie as high, show it undiluted.
"""

from dataclasses import dataclass, replace

import numpy as np

from ..stats import Floats, dense_codes, fit_logistic, group_sums
from .components import Cells, Contrast, contrast, whitening

# The scores on offer, as mixes of the views: the regression, its sharpened form, a rare population.
BLENDS = np.array([[1, 0, 0], [1, 1, 0], [0, 1, 0], [0, 0, 1]])
# Where the top of a direction may begin, in standard deviations above the controls' mean.
_CUTS = np.array([0.0, 0.5, 1, 1.5, 2, 2.5, 3, 4, 5])


@dataclass(frozen=True)
class _Tail:
    """Where the excess of case cells at the top of a direction lies, and how sure the excess is."""

    location: Contrast
    evidence: float


def scan_components(cells: Cells) -> Floats:
    """Give, for each view, the AIC gained by the first 1, 2, ... components."""
    white, _ = _whitened(cells)
    overall = contrast(white, white.x)
    sharp = _climb(white, overall.shrunken()).location
    rare = _rare_population(cells)[0].location
    # A tail is picked with the cells that then locate it, so its components pay twice AIC's price.
    return np.stack([overall.gains(), sharp.gains(cost=4), rare.gains(cost=4)])


def fit_directions(cells: Cells, sizes: list[int]) -> Floats:
    """Give a column of coefficients for each view, which uses its own number of components."""
    n_broad, n_sharp, n_rare = sizes
    directions = np.zeros((cells.x.shape[1], 3))
    white, to_white = _whitened(cells.first(max(n_broad, n_sharp)))
    broad = np.pad(_shrunken_logistic(white.first(n_broad)), (0, len(to_white) - n_broad))
    sharp = _climb(white, broad).location.shrunken()
    sharp[n_sharp:] = 0
    directions[: len(to_white), :2] = to_white @ np.stack([broad, sharp], axis=1)
    rare, to_white = _rare_population(cells.first(n_rare))
    directions[:n_rare, 2] = to_white @ rare.location.shrunken()
    return directions


def _whitened(cells: Cells) -> tuple[Cells, Floats]:
    to_white = whitening(cells)
    x = cells.x @ to_white
    x -= cells.control_weights @ x
    return replace(cells, x=x), to_white


def _shrunken_logistic(white: Cells) -> Floats:
    """Penalise each component so that about its reliable share of the coefficient is left."""
    reliability = contrast(white, white.x).reliability()
    # These weights give the likelihood the curvature of the cells' own information.
    n_effective = 2 / (white.weights**2).sum()
    penalty = n_effective / 2 * (1 - reliability) / reliability + 1
    weights = white.weights * n_effective
    return fit_logistic(white.x, white.is_case, weights=weights, penalty=penalty).coefficients[1:]


def _rare_population(cells: Cells) -> tuple[_Tail, Floats]:
    """Look for case cells far from the rest of their own sample, where donors cannot mislead."""
    if cells.donors is not None:
        sample = dense_codes(2 * cells.donors + cells.is_case)
        sizes = np.bincount(sample)
        means = group_sums(cells.x, sample, len(sizes)) / sizes[:, None]
        cells = replace(cells, x=cells.x - means[sample], donors=None)
    white, to_white = _whitened(cells)
    signed = white.signed_weights

    def crowding(sign: int) -> Floats:
        far = (sign * white.x - 2).clip(0, 1)
        return np.asarray(signed @ far / np.sqrt(signed**2 @ far**2 + 1e-30)).clip(0)

    distance = np.einsum("ij,ij->i", white.x, white.x)
    near, far = np.quantile(distance, [0.75, 0.95])
    outer = ((distance - near) / (far - near + 1e-9)).clip(0, 1)
    # One start is the components whose tails are crowded; one suits a population between them.
    starts = crowding(1) ** 3 - crowding(-1) ** 3, (signed * outer) @ white.x
    tails = (_climb(white, start) for start in starts)
    return max(tails, key=lambda tail: tail.evidence), to_white


def _climb(white: Cells, direction: Floats) -> _Tail:
    """Take two steps: more would start to follow noise."""
    return _tail(white, _tail(white, direction).location.shrunken())


def _tail(white: Cells, direction: Floats) -> _Tail:
    logits = white.x @ white.standardized(direction[:, None])
    above = (0.5 + (logits - _CUTS) / 2).clip(0, 1)
    excess = contrast(white, above)
    evidence = excess.difference / np.sqrt(excess.variance)
    top = above[:, np.argmax(evidence)]
    controls_below, cases_below = white.arm_weights @ (1 - top)
    unaffected = min(cases_below / controls_below, 1)
    location = contrast(white, white.x * (top * np.where(white.is_case, 1, unaffected))[:, None])
    return _Tail(location, float(evidence.max()))
