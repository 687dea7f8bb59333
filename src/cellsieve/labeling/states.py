"""Which scores are states: the best mixture, any further ones, and a state that the cases lack."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from ..results import Design
from ..stats import Codes, Floats, unit_columns
from . import priors
from .association import Association
from .candidates import Candidates
from .comparisons import MIN_CELLS
from .discriminant import soft_tail
from .mixture import Mixture, fit_mixture
from .scoring import Scores, discriminate
from .within import Narrow


@dataclass(frozen=True, eq=False)
class States:
    """The responses, strongest first, each fitted to the cells that the earlier ones leave."""

    mixtures: list[Mixture]
    #: Cells × states: the probability of being in each.
    probabilities: Floats

    @classmethod
    def of(cls, scores: Narrow, design: Design, first: Mixture | None) -> Self:
        """Fit cells × states of scores, unless the `first` is known."""
        mixtures = [first or fit_mixture(scores[:, 0], design)]
        probabilities, left = [mixtures[0].probability], np.ones(len(design), dtype=bool)
        for score in scores.T[1:]:
            left &= mixtures[-1].scores < mixtures[-1].cut
            if np.bincount(design.is_case[left], minlength=2).min() < MIN_CELLS:
                break
            mixtures.append(fit_mixture(score, design, left))
            probabilities.append(mixtures[-1].probability * (1 - np.sum(probabilities, axis=0)))
        return cls(mixtures, np.column_stack(probabilities))


def choose_states(
    scores: Scores, candidates: Candidates, test: Association, fold: Codes
) -> tuple[Scores, Mixture]:
    """Give the states' scores, strongest first, and the mixture of the first.

    That one is the best of the refined `scores`. But the best may be the sum of two responses, so
    the first candidate takes its place if that and further states fit nearly as well.
    """
    features = candidates.components.features
    fits = [fit_mixture(score, features.design) for score in scores.values.T]
    evidence = test.evidence(features.within.centered(scores.values)).clip(None, priors.SURE)
    merit = np.log([max(each.gain, 1) for each in fits]) + priors.FAVOR * evidence
    merit -= priors.FAVOR * np.log([each.probability.mean() + 0.01 for each in fits])
    best = int(merit.argmax())
    chosen, gain = _with_further(scores[[best]], fits[best], candidates, test, fold)
    if best and gain == fits[best].gain and fits[0].gain < priors.SPLIT * gain:
        split, split_gain = _with_further(scores[[0]], fits[0], candidates, test, fold)
        if split_gain > max(priors.SPLIT * gain, fits[0].gain):
            return split, fits[0]
    return chosen, fits[best]


def _with_further(
    chosen: Scores, latest: Mixture, candidates: Candidates, test: Association, fold: Codes
) -> tuple[Scores, float]:
    """Add candidates whose tail is gained among the cells that are left. Give the total gain."""
    design, within = candidates.components.features.design, candidates.components.features.within
    weights, both = (np.hstack([x, -x]) for x in (candidates.weights, candidates.scores))
    gain, left = latest.gain, np.ones(len(design), dtype=bool)
    while chosen.values.shape[1] < priors.MAX_STATES:
        left &= latest.scores < latest.cut
        if np.bincount(design.is_case[left], minlength=2).min() < 2 * MIN_CELLS:
            break
        residuals, taken = (within.centered(each, among=left) for each in (both, chosen.values))
        evidence = test.evidence(residuals, among=left)
        # The cells that a state's cut has missed are no other state.
        alike = unit_columns(residuals[left]).T @ unit_columns(taken[left])
        is_open = (evidence >= priors.SHOWN) & (alike.max(axis=1) < priors.MAX_CORRELATION)
        tried = [at for at in np.argsort(-evidence) if is_open[at]][: priors.N_REFINED]
        fits = {at: fit_mixture(both[:, at], design, left) for at in tried}
        at = max(fits, key=lambda at: fits[at].gain, default=None)
        if at is None or (latest := fits[at]).gain < priors.FURTHER_GAIN:
            break
        further = Scores.of(weights[:, [at]], both[:, [at]], design, fold)
        top = soft_tail(latest.scores[:, None], latest.cut) * left[:, None]
        refined = discriminate(candidates.components, top, fold)
        if (fit := fit_mixture(refined.values[:, 0], design, left)).gain > latest.gain:
            further, latest = refined, fit
        chosen += further
        gain += latest.gain
    return chosen, gain


def lost_share(first: Mixture, scores: Narrow, test: Association, design: Design) -> float:
    """Give the share of controls in a state that the cases lack, if that is what differs, or NaN.

    It is the candidate whose tail is most surely lost, if it fits better with the arms swapped
    than the first state does.
    """
    losses = test.evidence(sign=-1)[: scores.shape[1]]
    if losses.max() < priors.SHOWN:
        return np.nan
    fit = fit_mixture(scores[:, losses.argmax()], replace(design, is_case=~design.is_case))
    share = float(fit.probability[~design.is_case].mean())
    # Where most cells differ, the cases have moved.
    return share if fit.gain > first.gain and share < priors.MAX_LOST else np.nan
