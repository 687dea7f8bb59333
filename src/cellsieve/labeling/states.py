"""Which scores are states: the best mixture, any further ones, and a state that the cases lack."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from ..results import Design
from ..stats import Codes, Floats, Mask, correlations, evenly
from . import priors
from .association import Association
from .candidates import Candidates, distinct
from .comparisons import MIN_CELLS
from .excess import fit_excess
from .mixture import Mixture, fit_mixture
from .scoring import Scores, discriminate
from .tails import soft_tail
from .within import Narrow

_CELLS_FOR_CORRELATIONS = 50_000

#: Scores, and the mixture of the first among the learning cells.
State: TypeAlias = tuple[Scores, Mixture]


@dataclass(frozen=True, eq=False)
class States:
    """The responses, strongest first, each fitted to the cells that the earlier ones leave."""

    mixtures: list[Mixture]
    #: Cells × states: the probability of being in each.
    probabilities: Floats

    @classmethod
    def of(cls, scores: Narrow, design: Design, first: Mixture | None) -> Self:
        """Fit cells × states of scores, unless the `first` is known."""
        mixtures = [first or fit_state(scores[:, 0], design)]
        probabilities, left = [mixtures[0].probability], np.ones(len(design), dtype=bool)
        for score in scores.T[1:]:
            left &= mixtures[-1].scores < mixtures[-1].cut
            if np.bincount(design.is_case[left], minlength=2).min() < MIN_CELLS:
                break
            mixtures.append(fit_state(score, design, left))
            probabilities.append(mixtures[-1].probability * (1 - np.sum(probabilities, axis=0)))
        return cls(mixtures, np.column_stack(probabilities))


def fit_state(score: Any, design: Design, compared: Any = True) -> Mixture:
    """Run step 5 on one score, in the form that the design needs."""
    return fit_mixture(score, design, compared) if design.is_two_arms else fit_excess(score, design)


def stored_states(candidates: Candidates, test: Association, fold: Codes) -> State:
    """Keep the stored state that fits best, and the others that show."""
    design = candidates.components.features.design
    scores = Scores.of(candidates.weights, candidates.scores, design, fold)
    fits = [fit_state(score, design) for score in scores.values.T]
    best, *others = np.argsort([-each.gain for each in fits], kind="stable").tolist()
    evidence = test.evidence()
    others = [at for at in others if evidence[at] >= priors.SHOWN and design.is_two_arms]
    order = np.array([best, *others])
    return scores[distinct(candidates.correlations, order, priors.MAX_STATES)], fits[best]


class Gained(NamedTuple):
    """The states' scores, strongest first, with the mixture of the first."""

    state: State
    #: The log Bayes factor of them all, and the cells that are in none.
    gain: float
    left: Mask


def best_state(
    scores: Scores, candidates: Candidates, test: Association
) -> tuple[State, list[Mixture]]:
    """Give the best of the refined `scores`, and the mixtures of all."""
    features = candidates.components.features
    fits = [fit_state(score, features.design) for score in scores.values.T]
    gains, shares = _gains_and_shares(fits)
    evidence = test.evidence(features.within.centered(scores.values))[: len(fits)]
    evidence = evidence.clip(None, priors.SURE)
    merit = np.log(gains.clip(1)) + priors.FAVOR * (evidence - np.log(shares + 0.01))
    best = int(merit.argmax())
    return (scores[[best]], fits[best]), fits


def _gains_and_shares(fits: list[Mixture]) -> Floats:
    return np.transpose([(each.gain, each.probability.mean()) for each in fits])


def choose_states(scores: Scores, candidates: Candidates, test: Association, fold: Codes) -> Gained:
    """Take the best of the refined `scores`, and further states among the cells that it leaves.

    But the best may be the sum of two responses, so the smallest state takes its place if that and
    further ones fit nearly as well.
    """
    best, fits = best_state(scores, candidates, test)
    chosen, (gains, shares) = _with_further(best, candidates, test, fold), _gains_and_shares(fits)
    is_part = (gains >= priors.FURTHER_GAIN) & (gains < priors.SPLIT * chosen.gain)
    if chosen.gain == best[1].gain and is_part.any():
        at = int(np.where(is_part, shares, np.inf).argmin())
        split = _with_further((scores[[at]], fits[at]), candidates, test, fold)
        # A part of one state, beside the whole of it, is no second state.
        if (
            split.gain > priors.SPLIT * chosen.gain
            and split.gain - gains[at] < priors.SPLIT * chosen.gain
        ):
            return split
    return chosen


def _with_further(first: State, candidates: Candidates, test: Association, fold: Codes) -> Gained:
    """Add states that are gained among the cells that are left."""
    scores, fit = first
    gain, left = fit.gain, fit.scores < fit.cut
    while scores.values.shape[1] < priors.MAX_STATES:
        if (found := _next_state(left, scores, candidates, test, fold)) is None:
            break
        scores, fit = scores + found[0], found[1]
        gain, left = gain + fit.gain, left & (fit.scores < fit.cut)
    return Gained((scores, first[1]), gain, left)


def _next_state(
    left: Mask,
    taken: Scores,
    candidates: Candidates,
    test: Association,
    fold: Codes,
    *,
    sign: int = 1,
    is_tested: bool = False,
) -> State | None:
    """Find a candidate whose tail is gained, or with −1 lost, among the cells that are `left`."""
    design, within = candidates.components.features.design, candidates.components.features.within
    if (
        not design.is_two_arms
        or np.bincount(design.is_case[left], minlength=2).min() < 2 * MIN_CELLS
    ):
        return None
    one_way, earlier = (within.centered(x, among=left) for x in (candidates.scores, taken.values))
    evidence = test.evidence(one_way, among=left, sign=sign)
    # The cells that a state's cut has missed are no other state, nor are those that they came from.
    some = evenly(np.flatnonzero(left), _CELLS_FOR_CORRELATIONS)
    alike = correlations(np.hstack([one_way[some], earlier[some]]))
    n_candidates = one_way.shape[1]
    to_earlier = np.vstack([way * alike[:n_candidates, n_candidates:] for way in (1, -1)])
    is_new = (np.abs(to_earlier) if is_tested else to_earlier).max(axis=1) < priors.MAX_CORRELATION

    def column(x: Narrow, at: int) -> Narrow:
        """The candidates come first, and then their opposites."""
        return np.asarray(x[:, [at % n_candidates]] * (1 if at < n_candidates else -1))

    is_open = is_new & (evidence >= priors.SHOWN)
    design = design if sign > 0 else design.swapped
    order = np.argsort(-evidence, kind="stable")
    alike = np.kron([[1, -1], [-1, 1]], alike[:n_candidates, :n_candidates])
    tried = distinct(alike, order[is_open[order]], priors.N_REFINED)
    fits = {at: fit_state(column(candidates.scores, at)[:, 0], design, left) for at in tried}
    at = max(fits, key=lambda at: fits[at].gain, default=None)
    if at is None or (fit := fits[at]).gain < priors.FURTHER_GAIN:
        return None
    if is_tested and not test.shows_tail(one_way[:, is_new[:n_candidates]], left, sign):
        return None
    if sign > 0:
        top = soft_tail(fit.scores[:, None], fit.cut) * left[:, None]
        refined = discriminate(candidates.components, top, fold)
        if (better := fit_state(refined.values[:, 0], design, left)).gain > fit.gain:
            return refined, better
    weights, values = (column(x, at) for x in (candidates.weights, candidates.scores))
    return Scores.of(weights, values, design, fold), fit


def gained_and_lost(
    gained: Gained, candidates: Candidates, test: Association, fold: Codes
) -> tuple[State, State | None, bool]:
    """Give what the cases have gained, what they have lost, and whether the loss is all.

    Shares sum to one, so either implies the other. The one that fits better comes first, and the
    other must pass a test of its own among the cells that are left.
    """
    design, (state, gain, left) = candidates.components.features.design, gained
    losses = test.evidence(sign=-1)[: candidates.scores.shape[1]]
    if losses[at := int(losses.argmax())] >= priors.SHOWN:
        fit = fit_state(candidates.scores[:, at], design.swapped)
        # Where most cells differ, the cases have moved.
        if fit.gain > gain and fit.probability[~design.is_case].mean() < priors.MAX_LOST:
            own = candidates.weights[:, [at]], candidates.scores[:, [at]]
            lost = Scores.of(*own, design.swapped, fold)
            found = _next_state(fit.scores < fit.cut, lost, candidates, test, fold, is_tested=True)
            return found or state, (lost, fit), found is None
    return (
        state,
        _next_state(left, state[0], candidates, test, fold, sign=-1, is_tested=True),
        False,
    )


def private_state(
    candidates: Candidates, test: Association, gain: float
) -> tuple[State, Codes] | None:
    """Score each sample on its own candidate, if that fits better than `gain`. Give each cell's."""
    design = candidates.components.features.design
    if test.own is None or test.own_evidence < priors.SHOWN or not design.is_two_arms:
        return None
    chosen, own = np.unique(test.own[test.units.of_cell], return_inverse=True)
    weights, values = (x[:, None, chosen] for x in (candidates.weights, candidates.scores))
    scores = Scores.of(weights, values, design, own)
    fit = fit_state(scores.values[:, 0], design)
    return ((scores, fit), own) if fit.gain > gain else None
