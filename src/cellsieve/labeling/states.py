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
from .mixture import Mixture, fit_mixture
from .scoring import Scores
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

    That one is the best of the refined `scores`. A further state is a candidate whose tail is
    gained among the cells that the earlier states leave.
    """
    design, within = candidates.components.features.design, candidates.components.features.within
    fits = [fit_mixture(score, design) for score in scores.values.T]
    evidence = test.evidence(within.centered(scores.values)).clip(None, priors.SURE)
    merit = np.log([max(each.gain, 1) for each in fits]) + priors.TAIL_FAVOR * evidence
    best = int(merit.argmax())
    chosen, latest, left = scores[[best]], fits[best], np.ones(len(design), dtype=bool)
    while chosen.values.shape[1] < priors.MAX_STATES:
        left &= latest.scores < latest.cut
        if np.bincount(design.is_case[left], minlength=2).min() < 2 * MIN_CELLS:
            break
        both = np.hstack([candidates.scores, -candidates.scores])
        residuals, taken = (within.centered(each, among=left) for each in (both, chosen.values))
        evidence = test.evidence(residuals, among=left)
        # The cells that a state's cut has missed are no other state.
        alike = unit_columns(residuals[left]).T @ unit_columns(taken[left])
        evidence[alike.max(axis=1) > priors.MAX_CORRELATION] = -np.inf
        if evidence[at := int(evidence.argmax())] < priors.SHOWN:
            break
        weights = np.hstack([candidates.weights, -candidates.weights])
        further = Scores.of(weights[:, [at]], both[:, [at]], design, fold)
        if (latest := fit_mixture(further.values[:, 0], design, left)).gain < priors.FURTHER_GAIN:
            break
        chosen += further
    return chosen, fits[best]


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
