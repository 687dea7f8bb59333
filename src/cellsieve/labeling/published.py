"""The method as published: in-sample scores, two clusters, and the scans for the components."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import check_cancelled
from ..stats import Logistic, fit_logistic
from .binarize import split_threshold
from .classifiers import fit_scorer
from .params import MAX_SCANNED, HiddenParams

# From cells × labellings to the number of genes that each labelling finds.
CountMarkers = Callable[[NDArray[np.bool_]], NDArray[np.int64]]

_MIN_SCANNED = 2


@dataclass(frozen=True)
class Scan:
    """The number of components chosen, and the criterion at each number tried."""

    chosen: int
    criterion: str = ""
    values: dict[int, float] = field(default_factory=dict)


def scan_by_aic(embedding: NDArray[Any], is_case: NDArray[np.bool_]) -> Scan:
    """Choose the logistic model that gains most Akaike information over one with no components."""
    baseline = fit_logistic(embedding[:, :0], is_case).log_likelihood
    values = {
        size: 2 * (model.log_likelihood - baseline - size)
        for size, model in _nested_models(embedding, is_case)
    }
    return Scan(max(values, key=values.__getitem__), "aic", values)


def scan_by_ks(embedding: NDArray[Any], is_case: NDArray[np.bool_], params: HiddenParams) -> Scan:
    """Choose the fewest components that best separate the scores of control and case cells."""
    from scipy.stats import ks_2samp

    values = {
        size: float(ks_2samp(scores[is_case], scores[~is_case], method="asymp").statistic)
        for size, scores in _nested_scores(embedding, is_case, params)
    }
    return Scan(max(values, key=values.__getitem__), "ks", values)


def scan_by_markers(
    embedding: NDArray[Any],
    part: NDArray[np.int32],
    params: HiddenParams,
    count_markers: CountMarkers,
) -> Scan:
    """Choose the fewest components whose labels find the most genes.

    `part` is -1 for a control, and otherwise numbers the sets of case cells that are split apart.
    """
    sizes = _sizes(embedding)
    labelings = np.zeros((len(part), len(sizes)), dtype=bool)
    for size, scores in _nested_scores(embedding, part >= 0, params):
        cuts = np.array([*_thresholds(scores, part, params), np.inf])
        labelings[:, sizes.index(size)] = scores > cuts[part]
    values = dict(zip(sizes, map(float, count_markers(labelings)), strict=True))
    return Scan(max(values, key=values.__getitem__), "de", values)


def _thresholds(
    scores: NDArray[np.float64], part: NDArray[np.int32], params: HiddenParams
) -> list[float]:
    """Split each part of the case cells in two. Scans for calibrated labels split by k-means."""
    binarize = "gmm" if params.binarize == "gmm" else "kmeans"
    controls = scores[part < 0]
    return [
        split_threshold(binarize, scores[part == index], controls, params.seed)
        for index in range(part.max() + 1)
    ]


def in_sample_scores(
    embedding: NDArray[Any], is_case: NDArray[np.bool_], params: HiddenParams
) -> NDArray[np.float64]:
    """Score the very cells that the classifier learnt from."""
    return fit_scorer(params.classifier, embedding, is_case, seed=params.seed)(embedding)


def centered_on_controls(
    embedding: NDArray[Any], is_case: NDArray[np.bool_], stratum: NDArray[Any] | None
) -> NDArray[Any]:
    """Measure each cell from the controls of its stratum, so that the stratum predicts nothing."""
    if stratum is None:
        return embedding
    centered = embedding.copy()
    for code in np.unique(stratum):
        inside = stratum == code
        center = embedding.mean(axis=0, where=(inside & ~is_case)[:, None], dtype=np.float64)
        np.subtract(centered, center.astype(centered.dtype), out=centered, where=inside[:, None])
    return centered


def _sizes(embedding: NDArray[Any]) -> range:
    most = min(embedding.shape[1], MAX_SCANNED)
    return range(min(_MIN_SCANNED, most), most + 1)


def _nested_models(
    embedding: NDArray[Any], is_case: NDArray[np.bool_]
) -> Iterator[tuple[int, Logistic]]:
    model = None
    for size in _sizes(embedding):
        check_cancelled()
        model = fit_logistic(embedding[:, :size], is_case, start=model)
        yield size, model


def _nested_scores(
    embedding: NDArray[Any], is_case: NDArray[np.bool_], params: HiddenParams
) -> Iterator[tuple[int, NDArray[np.float64]]]:
    if params.classifier == "logistic":
        for size, model in _nested_models(embedding, is_case):
            yield size, model.scores(embedding[:, :size])
        return
    for size in _sizes(embedding):
        check_cancelled()
        yield size, in_sample_scores(embedding[:, :size], is_case, params)
