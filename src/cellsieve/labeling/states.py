"""Which responses the cases show: choose among the held-out scores, and look again."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..results import Design
from ..stats import Floats, unit_columns
from .candidates import Candidates
from .features import score_features
from .mixture import Mixture, fit_mixture
from .rotation import RotationTest

MAX_STATES = 3
# Log Bayes factors between samples: a score within this of the best is in the running; a state
# shows within samples; a further state is real.
_WINDOW, _WITHIN_SAMPLES, _FURTHER_STATE = 3, 2, 3.3
# The log Bayes factor of a further state's mixture.
_FURTHER_GAIN = 10
# A score with this log Bayes factor is in the running whatever the others have.
_CLEAR_EVIDENCE = 4
# A state that shows within samples has its gain counted this many times more.
_FAVOR_WITHIN = 3
# A score is no state's if the median case lies this many standard deviations below the controls.
_FALLEN = -0.75
_MAX_LOST_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class States:
    """The responses, strongest first, each fitted to the cells that the earlier ones leave."""

    mixtures: list[Mixture]
    #: Cells × states: the chance of being in each.
    probabilities: Floats


def choose_states(
    scores: NDArray[np.float32], design: Design, compared: NDArray[np.bool_], test: RotationTest
) -> tuple[States, float]:
    """Take the best of the scores that samples agree on, and look again beyond it.

    Also give the highest log Bayes factor of any score.
    """
    features = score_features(
        scores, np.flatnonzero(compared), test.model.units, design.has_samples
    )
    evidence = test.evidence(features)
    within = test.evidence({kind: features[kind] for kind in ("tail", "far")})
    is_far = test.evidence({"far": features["far"]}) > test.evidence({"tail": features["tail"]}) + 2
    is_within = design.has_samples & (within >= _least(within)) & (within >= _WITHIN_SAMPLES)
    # Where most cases respond, the unaffected ones are a tail of the opposite score.
    is_upright = np.array([_median_shift(score, design) > _FALLEN for score in scores.T])
    running = is_within | (evidence >= _least(evidence))
    running = running & is_upright if (running & is_upright).any() else running
    fits = {
        at: fit_mixture(scores[:, at], design, compared, is_far=is_far[at])
        for at in np.flatnonzero(running).tolist()
    }
    # Whole samples differ by chance far more often than cells within them do.
    favor = np.where(is_within, _FAVOR_WITHIN, 0)
    taken = [max(fits, key=lambda at: fits[at].gain + favor[at] * max(fits[at].gain, 0))]
    mixtures, left = [fits[taken[0]]], compared.copy()
    probabilities = [mixtures[0].probability]
    controls = unit_columns(scores[compared & ~design.is_case])
    while len(mixtures) < MAX_STATES:
        left &= mixtures[-1].scores < mixtures[-1].cut
        # The cells that a state's cut has missed are no other state.
        others = np.flatnonzero((controls[:, taken].T @ controls < 0.5).all(axis=0) & is_upright)
        if not len(others) or np.bincount(design.is_case[left], minlength=2).min() < 20:
            break
        further = _evidence_among(scores[:, others], design, left, compared, test)
        if further.max() < _FURTHER_STATE:
            break
        taken.append(int(others[further.argmax()]))
        if (mixture := fit_mixture(scores[:, taken[-1]], design, left)).gain < _FURTHER_GAIN:
            break
        mixtures.append(mixture)
        probabilities.append(mixture.probability * (1 - np.sum(probabilities, axis=0)))
    return States(mixtures, np.column_stack(probabilities)), float(evidence.max())


def lost_share(first: Mixture, evidence: float, candidates: Candidates, losses: Floats) -> float:
    """Give the share of controls in a state that the cases lack, if that is what differs, or NaN.

    With the arms swapped, a candidate with the evidence in `losses` then fits far better than the
    first state does. Or the first score itself is explained by fewer cells.
    """
    design, compared = candidates.design, candidates.learner.cells.compared
    swapped = replace(design, is_case=~design.is_case)
    if losses.max() > max(_WITHIN_SAMPLES, evidence - 2 * _WINDOW):
        fit = fit_mixture(candidates.scores[:, losses.argmax()], swapped, compared)
        share = float(fit.probability[swapped.is_case].mean())
        if share < _MAX_LOST_SHARE and fit.gain > 2 * max(first.gain, _WITHIN_SAMPLES):
            return share
    if (gained := first.probability[design.is_case].mean()) > 0.3:
        fit = fit_mixture(-first.scores, swapped, compared)
        share = float(fit.probability[swapped.is_case].mean())
        if share < _MAX_LOST_SHARE * gained and fit.gain > 0.5 * first.gain:
            return share
    return np.nan


def _least(evidence: Floats) -> float:
    return float(min(evidence.max() - _WINDOW, _CLEAR_EVIDENCE))


def _median_shift(score: NDArray[np.float32], design: Design) -> float:
    score = design.adjust(score[:, None], within_pairs=True)[:, 0]
    return float(np.median(score[design.is_case]) / (score[~design.is_case].std() + 1e-30))


def _evidence_among(
    scores: Any, design: Design, left: Any, compared: Any, test: RotationTest
) -> Floats:
    units = test.model.units
    of_cell = np.where(left[compared], units.of_cell, -1)
    sizes = np.bincount(of_cell[of_cell >= 0], minlength=len(units))
    if not sizes.all():
        return np.full(scores.shape[1], -np.inf)
    features = score_features(
        scores,
        np.flatnonzero(compared),
        replace(units, of_cell=of_cell, sizes=sizes),
        design.has_samples,
    )
    del features["mean"]
    return test.evidence(features)
