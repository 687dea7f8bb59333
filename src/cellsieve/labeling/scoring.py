"""Score every cell with a model that never saw its sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression
from scipy.special import expit

from ..compute import check_cancelled
from ..errors import InputError
from ..results import Design
from ..stats import Codes, Floats, Mask, dense_codes, fit_logistic, shuffled_ranks, spans
from .classifiers import fit_scorer
from .components import Cells
from .drift import donor_drift
from .linear import BLENDS, fit_directions, scan_components

_MAX_TRAINING_CELLS_AN_ARM = 40_000
_MANY_CELLS = 20_000
# Past this, float32 scores are too close to 1 to keep their order.
_LARGEST_LOGIT = 12.0
# With no effect the fitted slope may be negative, which would turn the scores upside down.
_MIN_SLOPE = 0.05


@dataclass(frozen=True)
class Scores:
    """Scores from 0 to 1, the components used, and the criterion at 1, 2, ... of them."""

    scores: Floats
    n_pcs: int
    scan: Floats


def score_cells(
    embedding: NDArray[Any],
    design: Design,
    *,
    n_pcs: int | None = None,
    classifier: Any = "logistic",
    rng: int = 0,
) -> Scores:
    """Choose the components, unless `n_pcs` is given, and score each cell out of sample.

    Parameters
    ----------
    embedding
        Cells × components, strongest first.
    design
        The cells' arms, samples, pairs and strata.
    n_pcs
        Use this many leading components.
    classifier
        `"logistic"`, `"svm"` or a scikit-learn classifier.
    rng
        Seeds the folds and the classifier.
    """
    design.check_comparable()
    if design.stratum_sizes.sum(axis=0).min() < 2:
        raise InputError("Scoring out of sample needs at least two cells in each arm.")
    generator = np.random.default_rng(rng)
    data = _Centered.on_controls(embedding[:, :n_pcs], design)
    folds = assign_folds(design, generator)
    trainable = _training_cells(design, generator)
    n_used, scan = data.embedding.shape[1], np.empty(0)
    if n_pcs is None:
        scans = scan_components(data.cells(trainable))
        sizes = np.argmax(scans, axis=1) + 1
        scores, blend = _logistic_scores(data, folds, trainable, sizes.tolist())
        view = np.argmax(sizes * BLENDS[blend])
        n_used, scan = int(sizes[view]), scans[view]
    elif classifier == "logistic":
        scores, _ = _logistic_scores(data, folds, trainable, [n_used] * BLENDS.shape[1])

    if classifier != "logistic":
        data = _Centered.on_controls(embedding[:, :n_used], design)
        scores = np.empty(len(embedding))
        for cells, held_out in data.folds(folds, trainable):
            scorer = fit_scorer(classifier, cells.x, cells.is_case, weights=cells.weights, seed=rng)
            for rows, x in held_out:
                scores[rows] = scorer(x)
    # Scores are stored as float32, and a threshold must split them the same way afterwards.
    return Scores(scores.astype(np.float32).astype(np.float64), n_used, scan)


def assign_folds(design: Design, rng: np.random.Generator) -> Codes:
    """Deal donors into folds, each arm evenly. The only donor of an arm is dealt cell by cell."""
    donors = design.donors
    for arm in design.is_case, ~design.is_case:
        if np.ptp(donors[arm]) == 0:
            own = donors.max() + 1 + np.arange(len(donors))
            donors = dense_codes(np.where(donors == donors[arm][0], own, donors))
    in_case = np.bincount(donors, design.is_case) > 0
    in_control = np.bincount(donors, ~design.is_case) > 0
    paired = in_case & in_control
    ranks = shuffled_ranks(np.where(paired, 2, in_case), rng)
    ranks[~paired] += paired.sum()
    n_folds = 5 if len(donors) > _MANY_CELLS else 10
    return ranks[donors] % n_folds


def _training_cells(design: Design, rng: np.random.Generator) -> Mask:
    """Thin a large arm, its largest samples first."""
    chosen = np.ones(len(design.is_case), dtype=bool)
    for arm in design.is_case, ~design.is_case:
        if arm.sum() > _MAX_TRAINING_CELLS_AN_ARM:
            turn = shuffled_ranks(design.donors[arm], rng) + rng.random(arm.sum())
            chosen[arm] = turn <= np.sort(turn)[_MAX_TRAINING_CELLS_AN_ARM - 1]
    return chosen


@dataclass(frozen=True)
class _Centered:
    """An embedding read relative to the controls of each cell's stratum."""

    embedding: NDArray[Any]
    design: Design
    origins: Floats

    @classmethod
    def on_controls(cls, embedding: NDArray[Any], design: Design) -> "_Centered":
        return cls(embedding, design, design.stratum_means(embedding, ~design.is_case))

    def cells(self, chosen: Mask) -> Cells:
        """Weight the arms equally, or holding a sample out would shift the intercept."""
        is_case = self.design.is_case[chosen]
        weights = self.design.matched_weights[chosen] + 1e-12
        weights /= np.bincount(is_case, weights)[is_case.astype(np.intp)]
        donors = dense_codes(self.design.donors[chosen]) if self.design.has_samples else None
        return Cells(self._read(np.flatnonzero(chosen)), is_case, weights, donors)

    def folds(
        self, folds: Codes, trainable: Mask
    ) -> Iterator[tuple[Cells, Iterator[tuple[Codes, Floats]]]]:
        """Yield each fold's training cells, and its own rows and values piece by piece."""
        for fold in np.unique(folds):
            check_cancelled()
            rows = np.flatnonzero(folds == fold)
            pieces = [rows[span] for span in spans(len(rows))]
            held_out = ((piece, self._read(piece)) for piece in pieces)
            yield self.cells(trainable & (folds != fold)), held_out

    def _read(self, rows: Codes) -> Floats:
        return np.asarray(self.embedding[rows] - self.origins[self.design.strata[rows]])


def _logistic_scores(
    data: _Centered, folds: Codes, trainable: Mask, sizes: list[int]
) -> tuple[Floats, int]:
    """Give the scores of the blend that predicts held-out cells best, and its number."""
    fold_logits = np.empty((len(folds), len(BLENDS)))
    for cells, held_out in data.folds(folds, trainable):
        # The controls' spread puts all views and all folds on one scale.
        views = cells.standardized(fit_directions(cells, sizes))
        directions = cells.standardized(views @ BLENDS.T)
        for rows, x in held_out:
            fold_logits[rows] = x @ directions
    # A lucky draw of donors must not win the contest, so the cases are set back by that much.
    design = data.design
    setback = 2 * max(donor_drift(logits, design) for logits in fold_logits.T) * design.is_case
    blend = int(np.argmax([_log_likelihood(p - setback, design) for p in fold_logits.T]))
    return _probabilities(fold_logits[:, blend], design), blend


def _log_likelihood(logits: Floats, design: Design) -> float:
    """Judge a ranking by the best fit in which the chance of being a case only rises."""
    order = np.argsort(logits)
    is_case, weights = design.is_case[order], design.matched_weights[order] + 1e-12
    chance = isotonic_regression(is_case, weights=weights).x
    return float(weights @ np.log(np.where(is_case, chance, 1 - chance).clip(1e-30)))


def _probabilities(logits: Floats, design: Design) -> Floats:
    """Map positions to the chance of being a case when the arms are of equal size."""
    weights = design.matched_weights
    intercept, slope = fit_logistic(logits[:, None], design.is_case, weights=weights).coefficients
    center = -intercept / slope if slope > _MIN_SLOPE else weights @ logits / 2
    reach = np.quantile(np.abs(logits - center), 0.999) + 1e-12
    slope = min(max(slope, _MIN_SLOPE), _LARGEST_LOGIT / reach)
    return np.asarray(expit(slope * (logits - center)))
