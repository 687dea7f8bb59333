"""Step 5: from a held-out score x to each cell's probability of being affected.

    f_s(x) = (1 − π_s)·f₀(x − δ_s) + π_s·f₁(x − δ_s)      P(affected | x) = π_s·f₁ / f_s

f₀ is the controls' density, f₁ a normal state above it, and δ_s the offset of case sample s. The
share π_s is the same in all samples, or varies between them. Offsets, shares and states lie on
grids, and the probability is the posterior mean over them: Efron's (2008) two-groups model.
"""

from dataclasses import dataclass
from functools import cache
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import special
from scipy.special import logsumexp, ndtri

from ..results import Design
from ..stats import Floats, dense_codes, squared_margin
from . import priors
from .densities import GRID, best_cut, compress, histograms, places, smoothed

_ANGLES = np.concatenate([[0, 0.0125, 0.025, 0.035], np.linspace(0, np.pi / 2, 33)[1:]])
_SHARES = np.sin(_ANGLES) ** 2
# In standard deviations of the offsets.
_OFFSETS = np.linspace(-3.6, 3.6, 9)
# More samples than this are taken together, a few at a time.
_MAX_SAMPLES = 400
_NEGLIGIBLE = 1e-10
_Z = float(ndtri(0.975))

#: What limits the share: the variance of its arcsine root from counting, and from not knowing the
#: state; and the squared margin of how many control cells look affected.
Errors: TypeAlias = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Mixture:
    """The fit of one score."""

    #: Every cell's score less its sample's offset, in standard deviations of the controls.
    scores: Floats
    #: 0 for controls, but for those of a trend.
    probability: Floats
    #: The score above which a case cell is labelled.
    cut: float
    #: The log Bayes factor over no affected cell.
    gain: float
    errors: Errors


@dataclass(frozen=True, eq=False)
class _Posterior:
    #: Case samples × bins.
    chance: Floats
    offsets: Floats
    gain: float
    variances: tuple[float, float]


def fit_mixture(score: NDArray[Any], design: Design, compared: Any = True) -> Mixture:
    """Fit the cells that are `compared`, and apply the result to all."""
    is_case = design.is_case
    cases, controls = is_case & compared, ~is_case & compared
    measured = _standardized(score, design, controls)
    scores, offset_sd = _less_control_offsets(measured, design, controls)
    place = places(scores)
    sample = np.zeros(len(design), np.intp)
    if design.has_samples:
        sample[is_case] = dense_codes(design.replicates[is_case]) % _MAX_SAMPLES
    counts = histograms(place[cases], sample[cases], int(sample.max()) + 1, np.ones(cases.sum()))
    weights = design.matched_weights[controls] + 1e-12
    n_controls = float(weights.sum() ** 2 / (weights @ weights))
    null = smoothed(histograms(place[controls], sample[controls], 1, weights), n_controls)[0]
    counts /= 1 + counts.sum() * (0.5 / n_controls + 1 / priors.MAX_EFFECTIVE_CELLS)
    fit = _posterior(counts, null, offset_sd)

    below = place[is_case].astype(np.intp)
    lower, upper = (fit.chance[sample[is_case], below + step] for step in (0, 1))
    probability = np.zeros(len(design))
    probability[is_case] = lower + (upper - lower) * (place[is_case] - below)
    scores[is_case] -= fit.offsets[sample[is_case]]
    typical = np.average(
        [np.interp(GRID + at, GRID, own) for at, own in zip(fit.offsets, fit.chance, strict=True)],
        axis=0,
        weights=(counts * fit.chance).sum(axis=1) + 1e-9,
    )
    of_controls = 0.0
    if design.has_samples:
        alike = np.interp(compress(measured[controls]), GRID, typical)
        of_controls = squared_margin(alike, design.replicates[controls])
    cut = best_cut(typical, probability[cases], priors.MIN_PROBABILITY)
    return Mixture(scores, probability, cut, fit.gain, (*fit.variances, of_controls))


def share_interval(
    probability: Floats, design: Design, errors: Errors
) -> tuple[float, float, float]:
    """Give the affected share of the case cells, and its 95 % interval in the population."""
    chances = probability[design.is_case]
    share, (counting, state, of_controls) = float(chances.mean()), errors
    squared = _Z**2 * max(counting, 1 / (4 * len(chances)))
    if design.has_samples:
        between = squared_margin(chances, design.replicates[design.is_case])
        between += of_controls * (1 - share) ** 2
        squared = max(squared, between / max(4 * share * (1 - share), 1e-3))
    margin = np.sqrt(squared + _Z**2 * state)
    ends = np.arcsin(np.sqrt(share)) + np.array([-margin, margin])
    low, high = np.sin(ends.clip(0, np.pi / 2)) ** 2
    # Where the states overlap, affected cells that score as controls do cannot be counted.
    unseen = priors.UNSEEN * np.mean(chances * (1 - chances))
    return share, float(low), min(float(high + unseen), 1)


def _standardized(score: NDArray[Any], design: Design, controls: Any) -> Floats:
    scores = design.adjust(score[:, None].astype(np.float64), within_pairs=True)[:, 0]
    low, high = np.quantile(scores[controls], [0.02, 0.98])
    usual = scores[controls].clip(low, high)
    return np.asarray((scores - usual.mean()) / (usual.std() + 1e-4 * np.ptp(scores) + 1e-30))


def _less_control_offsets(scores: Floats, design: Design, controls: Any) -> tuple[Floats, float]:
    """Take each control sample's offset out, and give the spread of a case sample's."""
    if not design.has_samples:
        return scores.copy(), 0.0
    sample = design.replicates
    sizes = np.bincount(sample, controls)
    levels = np.bincount(sample, scores.clip(-3, 3) * controls) / sizes.clip(1)
    weights = sizes / (sizes + 30)
    center = weights @ levels / weights.sum()
    n_samples = np.count_nonzero(sizes)
    n_terms = sum(not design.is_of_cells(name) for name in design.covariates)
    between = priors.MIN_OFFSET_VARIANCE
    if (dof := n_samples - len(design.stratum_sizes) - n_terms) > 0:
        squares = (levels - center) ** 2 * n_samples / dof - 0.9 / sizes.clip(1)
        between = max(float(weights @ squares / weights.sum()), between)
    offsets = center + (levels - center) * sizes * between / (1 + sizes * between)
    if design.pair is not None:  # A donor's own controls are only so many.
        between += float(np.mean(1 / (sizes[sizes > 0] + 3)))
    return scores - offsets[sample], float(np.sqrt(between))


@cache
def _share_priors(has_several: bool) -> tuple[Floats, Floats]:
    """Give the ways in which samples' shares may be spread, and the log prior of each."""
    same = np.eye(len(_SHARES))[1:]
    of_share = np.log(np.where(_SHARES[1:] < 1, 1, 4) / (len(same) + 3))
    if not has_several:
        return same, of_share
    varying = np.exp(-((_ANGLES[1:, None] - _ANGLES) ** 2) / (2 * priors.SHARE_SD**2))
    varying /= varying.sum(axis=1, keepdims=True)
    return np.vstack([same, varying]), np.tile(of_share - np.log(2), 2)


def _posterior(counts: Floats, null: Floats, offset_sd: float) -> _Posterior:
    knots = _OFFSETS if offset_sd else np.zeros(1)
    log_offsets = special.log_softmax(
        -(priors.OFFSET_DOF + 1) / 2 * np.log1p(knots**2 / priors.OFFSET_DOF)
    )
    at = GRID - offset_sd * knots[:, None]
    nulls = np.interp(at, GRID, null)
    nulls /= nulls.sum(axis=1, keepdims=True)
    means, sds = priors.STATES.T[:, :, None, None]
    states = (
        np.exp(-(((at - means) / sds) ** 2) / 2) * special.expit(3 * (at - priors.LOWEST)) + 1e-12
    )
    states /= states.sum(axis=2, keepdims=True)
    grid = len(priors.STATES), len(_SHARES), len(knots)
    shares, f1, f0 = (each.astype(np.float32) for each in (_SHARES[:, None], states, nulls))

    def parts(places: Any, bins: Any) -> tuple[Any, Any]:
        """Give π·f₁ and f at these places of the grid."""
        state, share, offset = places
        affected = shares[share] * f1[..., bins][state, offset]
        return affected, affected + ((1 - shares[share]) * f0[:, bins][offset] + 1e-6)

    bins = np.flatnonzero(counts.any(axis=0))
    mixed = parts(np.indices(grid, sparse=True), bins)[1].reshape(-1, len(bins))
    joint = counts[:, bins] @ np.log(mixed, out=mixed).T.astype(np.float64)
    joint = joint.reshape(len(counts), *grid) + log_offsets
    peaks = joint.max(axis=(1, 2, 3))
    likelihood = np.exp(joint - peaks[:, None, None, None])

    shares_of, log_priors = _share_priors(len(counts) > 1)
    by_share = likelihood.sum(axis=3)
    marginal = by_share @ shares_of.T + 1e-200
    fits = np.log(marginal).sum(axis=0) + log_priors - np.log(len(priors.STATES))
    weights = special.softmax(fits)
    without = logsumexp(joint[:, 0, 0], axis=1) - peaks
    gain = float(logsumexp(fits) - without.sum())

    posterior = likelihood * ((weights / marginal) @ shares_of)[..., None]
    posterior /= posterior.sum(axis=(1, 2, 3), keepdims=True).clip(1e-300)
    likely = np.nonzero(posterior.max(axis=0) > _NEGLIGIBLE)
    chance = posterior[:, *likely] @ np.divide(*parts(likely, slice(None)))
    # The chance never falls as the score rises.
    middle = int(np.searchsorted(GRID, 0))
    chance[:, middle:] = np.maximum.accumulate(chance[:, middle:], axis=1)
    chance[:, middle::-1] = np.minimum.accumulate(chance[:, middle::-1], axis=1)
    offsets = offset_sd * posterior.sum(axis=(1, 2)) @ knots

    sizes = counts.sum(axis=1) / counts.sum()
    share = np.tensordot(sizes, (by_share * _SHARES) @ shares_of.T / marginal, 1)
    angle = np.arcsin(np.sqrt(share.clip(0, 1)))
    of_state = (weights * angle).sum(axis=1) / weights.sum(axis=1).clip(1e-300)
    within = float((weights * (angle - of_state[:, None]) ** 2).sum())
    between = float(weights.sum(axis=1) @ (of_state - (weights * angle).sum()) ** 2)
    return _Posterior(chance.clip(0, 1), offsets, gain, (within, between))
