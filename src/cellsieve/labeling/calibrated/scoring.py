"""Score every cell with a model that never saw its sample."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit

from ..classifiers import fit_scorer
from ..logistic import fit_logistic
from .arrays import Codes, Floats, Mask, dense_codes, shuffled_ranks, spans
from .components import Cells
from .design import Design
from .linear import fit_directions, scan_components

_MOST_TRAINING_CELLS_AN_ARM = 50_000
_MANY_CELLS = 20_000
# Past this, float32 scores are too close to 1 to keep their order.
_LARGEST_LOGIT = 12.0
# With no effect the fitted slope may be negative, which would turn the scores upside down.
_LEAST_SLOPE = 0.05
_BLENDS = np.array([0, 0.5, 1])


@dataclass(frozen=True)
class Scores:
    """Each cell's score from 0 to 1, the components used, and the criterion at 1, 2, ... of them."""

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
    generator = np.random.default_rng(rng)
    data = _Centred.on_controls(embedding[:, :n_pcs], design)
    folds = assign_folds(design, generator)
    trainable = _training_cells(design, generator)
    scan = np.empty(0)
    if n_pcs is None:
        scan = scan_components(data.cells(trainable))
        data = _Centred.on_controls(embedding[:, : np.argmax(scan) + 1], design)

    if classifier == "logistic":
        scores = _logistic_scores(data, folds, trainable)
    else:
        scores = np.empty(len(embedding))
        for fold in np.unique(folds):
            cells = data.cells(trainable & (folds != fold))
            scorer = fit_scorer(classifier, cells.x, cells.is_case, weights=cells.weights, seed=rng)
            for rows, x in data.pieces(folds == fold):
                scores[rows] = scorer(x)
    # Scores are stored as float32, and a threshold must split them the same way afterwards.
    return Scores(scores.astype(np.float32).astype(np.float64), data.embedding.shape[1], scan)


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
        if arm.sum() > _MOST_TRAINING_CELLS_AN_ARM:
            turn = shuffled_ranks(design.donors[arm], rng) + rng.random(arm.sum())
            chosen[arm] = turn <= np.sort(turn)[_MOST_TRAINING_CELLS_AN_ARM - 1]
    return chosen


@dataclass(frozen=True)
class _Centred:
    """An embedding read relative to the controls of each cell's stratum."""

    embedding: NDArray[Any]
    design: Design
    origins: Floats

    @classmethod
    def on_controls(cls, embedding: NDArray[Any], design: Design) -> "_Centred":
        return cls(embedding, design, design.stratum_means(embedding, ~design.is_case))

    def cells(self, chosen: Mask) -> Cells:
        """Weight the arms equally, or holding a sample out would shift the intercept."""
        is_case = self.design.is_case[chosen]
        weights = self.design.matched_weights[chosen] + 1e-12
        weights /= np.bincount(is_case, weights)[is_case.astype(np.intp)]
        donors = self.design.donors[chosen] if self.design.has_samples else None
        return Cells(self._read(np.flatnonzero(chosen)), is_case, weights, donors)

    def pieces(self, chosen: Mask) -> Iterator[tuple[Codes, Floats]]:
        rows = np.flatnonzero(chosen)
        return ((rows[span], self._read(rows[span])) for span in spans(len(rows)))

    def _read(self, rows: Codes) -> Floats:
        return np.asarray(self.embedding[rows] - self.origins[self.design.strata[rows]])


def _logistic_scores(data: _Centred, folds: Codes, trainable: Mask) -> Floats:
    """Put all folds on one scale, the controls' spread, and turn that into a probability."""
    positions = np.empty((len(folds), len(_BLENDS)))
    for fold in np.unique(folds):
        cells = data.cells(trainable & (folds != fold))
        directions = fit_directions(cells)
        directions /= _spread(cells, directions)
        directions = directions @ np.stack([1 - _BLENDS, _BLENDS])
        directions /= _spread(cells, directions)
        for rows, x in data.pieces(folds == fold):
            positions[rows] = x @ directions
    is_case, weights = data.design.is_case, data.design.matched_weights
    position = max(positions.T, key=lambda position: _separation(position, is_case, weights))
    model = fit_logistic(position[:, None], is_case, weights=weights)
    intercept, slope = model.coefficients
    centre = -intercept / slope if slope > _LEAST_SLOPE else weights @ position / 2
    reach = np.quantile(np.abs(position - centre), 0.999) + 1e-12
    slope = min(max(slope, _LEAST_SLOPE), _LARGEST_LOGIT / reach)
    return np.asarray(expit(slope * (position - centre)))


def _spread(cells: Cells, directions: Floats) -> Floats:
    positions = cells.x @ directions
    weights = cells.weights * ~cells.is_case
    variance = weights @ (positions - weights @ positions) ** 2
    return np.asarray(np.sqrt(variance) + 1e-6 * np.abs(positions).max(axis=0) + 1e-30)


def _separation(position: Floats, is_case: Mask, weights: Floats) -> float:
    """The log likelihood of the arms, given a share of affected cells that rises with position."""
    from scipy.optimize import isotonic_regression

    order = np.argsort(position)
    case, weights = is_case[order], weights[order]
    chance = isotonic_regression(case, weights=weights + 1e-12).x
    return float(weights @ np.log(np.where(case, chance, 1 - chance)))
