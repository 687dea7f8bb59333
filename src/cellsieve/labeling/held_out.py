"""Score every cell with a model that never saw its sample."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..compute import ONE_BLAS_THREAD, check_cancelled
from ..matrix import Context
from ..results import Design
from ..stats import Codes, Floats, dense_codes, shuffled_ranks, unit_columns
from .candidates import Candidates
from .classifiers import fit_scorer
from .directions import Scores
from .units import Units

_N_REFINED = 3
# Candidates that are more alike than this are one.
_MAX_CORRELATION = 0.7


def assign_folds(design: Design, rng: np.random.Generator) -> Codes:
    """Deal donors into folds, each arm evenly. The only donor of an arm is dealt cell by cell."""
    donors = design.donors
    for arm in design.is_case, ~design.is_case:
        if np.ptp(donors[arm]) == 0:
            own = donors.max() + 1 + np.arange(len(donors))
            donors = dense_codes(np.where(donors == donors[arm][0], own, donors))
    in_case = np.bincount(donors, design.is_case) > 0
    paired = in_case & (np.bincount(donors, ~design.is_case) > 0)
    ranks = shuffled_ranks(np.where(paired, 2, in_case), rng)
    ranks[~paired] += paired.sum()
    return dense_codes(ranks[donors] % (5 if design.has_samples else 10))


def held_out_scores(
    candidates: Candidates, evidence: Floats, folds: Codes, ctx: Context
) -> NDArray[np.float32]:
    """Give cells × scores, each from the folds but its own: the arms' difference, then states."""
    learner, rows = candidates.learner, candidates.learner.cells.rows
    n_folds = int(folds.max()) + 1
    trains = folds[rows, None] != np.arange(n_folds)
    with ONE_BLAS_THREAD:
        units = Units.of(learner.design, np.random.default_rng(ctx.seed))
        plain = learner.arm_difference(units, trains)
        unlabeled = candidates.scores[rows]
        chosen = _distinct(learner.within(unlabeled), evidence)
        starts = np.repeat(unlabeled[:, chosen], n_folds, axis=1)
        starts = np.hstack([plain.values, starts])
        refined = learner.labeled_states(starts, np.tile(trains, starts.shape[1] // n_folds))
    both = Scores(
        np.hstack([plain.values, refined.values]), np.hstack([plain.weights, refined.weights])
    )
    scores = learner.extend(both, ctx).reshape(len(folds), -1, n_folds)
    # The controls that a fold learnt from put all folds on one scale.
    for fold in range(n_folds):
        known = scores[rows[trains[:, fold]], :, fold]
        controls = known[~learner.design.is_case[trains[:, fold]]]
        spread = controls.std(axis=0) + 1e-4 * known.std(axis=0) + 1e-30
        scores[:, :, fold] = (scores[:, :, fold] - controls.mean(axis=0)) / spread
    return scores[np.arange(len(folds)), :, folds]


def classifier_scores(
    candidates: Candidates, linear: NDArray[np.float32], folds: Codes, classifier: Any, ctx: Context
) -> NDArray[np.float32]:
    """Give cells × 1: the log-odds by which a classifier from the other folds takes it for a case.

    It sees the components and, where there are genes, the held-out `linear` scores, which bring
    what lies beyond those.
    """
    learner, design = candidates.learner, candidates.design
    x = learner.extend(learner.as_components, ctx)
    x = design.adjust(np.hstack([x, linear]) if learner.has_genes else x)
    scores, rows = np.empty(len(x)), learner.cells.rows
    for fold in np.unique(folds):
        check_cancelled()
        trains = rows[folds[rows] != fold]
        is_case = design.is_case[trains]
        # The arms weigh the same, or holding a sample out would shift the intercept.
        weights = design.matched_weights[trains] + 1e-12
        weights /= np.bincount(is_case, weights)[is_case.astype(np.intp)]
        scorer = fit_scorer(classifier, x[trains], is_case, weights=weights, seed=ctx.seed)
        scores[folds == fold] = scorer(x[folds == fold])
    edge = 1e-7 if classifier == "svm" else 0.01
    return np.asarray(special.logit(scores.clip(edge, 1 - edge))[:, None], np.float32)


def _distinct(centered: NDArray[Any], evidence: Floats) -> list[int]:
    """Pick the candidates with most evidence, passing over those that repeat an earlier one."""
    unit = unit_columns(centered)
    chosen: list[int] = []
    for at in np.argsort(-evidence, kind="stable").tolist():
        if len(chosen) < _N_REFINED and (unit[:, at] @ unit[:, chosen] < _MAX_CORRELATION).all():
            chosen.append(at)
    return chosen
