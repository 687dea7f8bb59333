"""The method as published: in-sample scores, two clusters, and the scans for the components."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import check_cancelled
from ..decomposition import embed
from ..matrix import Context, Matrix, MemorySource, Source, dense, map_rows, wilcoxon_scores
from ..stats import Logistic, count_discoveries, fit_logistic
from .binarize import split_threshold
from .classifiers import LOGISTIC, fit_scorer
from .confounding import estimable_covariates
from .fit import ALL_ALIKE, FitInput, FitResult, Scan
from .model import Learnt
from .params import MAX_SCANNED, HiddenParams
from .testing import test_cases

_MIN_SCANNED = 2


def fit_published(data: FitInput, params: HiddenParams, ctx: Context) -> FitResult:
    """Embed, score in sample, and split each case set in two. The test is the default's."""
    embedding = coordinates(data, params, ctx, equalized=False)
    if not np.ptp(embedding, axis=0).any():
        return ALL_ALIKE
    given = None if data.representation is None else MemorySource(embedding)
    if (learnt := Learnt.of(data, given, None, params, ctx)) is None:
        return ALL_ALIKE
    scan, is_case = scan_components(embedding, data, params, ctx), data.design.is_case
    scores = in_sample_scores(_adjusted(embedding[:, : scan.chosen], data, params), is_case, params)
    results = []
    for index in range(len(data.tested)):
        check_cancelled()
        cases, controls = scores[data.part == index], scores[data.rows_for(index) & ~is_case]
        threshold = split_threshold(params.binarize, cases, controls, params.seed)
        tested = test_cases(learnt, data, index, params, ctx)
        results.append(replace(tested, threshold=threshold, fraction=np.mean(cases > threshold)))
    return FitResult(scores, scan, tuple(results))


def coordinates(
    data: FitInput, params: HiddenParams, ctx: Context, *, equalized: bool
) -> NDArray[np.float32]:
    """Give the paper's embedding of the fit's cells, or the leading columns of the user's."""
    most = params.n_components(len(data.design))
    if (given := data.representation) is not None:
        width, on_cpu = min(most, given.shape[1]), replace(ctx, device="cpu")
        first = partial(_leading, width)
        return map_rows(given, first, on_cpu, width=width, label="Reading the embedding")
    assert data.genes is not None
    genes: Source = data.genes
    if equalized:
        genes = data.equalized(estimable_covariates(data.design, insist=params.named_covariates))
    return embed(genes, most, ctx, reduce=params.reduce).coordinates


def scan_components(
    embedding: NDArray[np.float32], data: FitInput, params: HiddenParams, ctx: Context
) -> Scan:
    """Run the scan that `n_pcs` names."""
    if params.fixed_pcs or (params.n_pcs == "auto" and params.use_rep is not None):
        return Scan(embedding.shape[1])
    adjusted, is_case = _adjusted(embedding, data, params), data.design.is_case
    if params.n_pcs == "de":
        assert data.genes is not None
        return scan_by_markers(adjusted, data.part, params, data.genes, ctx)
    if params.n_pcs == "ks":
        return scan_by_ks(adjusted, is_case, params)
    return scan_by_aic(adjusted, is_case)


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
    genes: Source,
    ctx: Context,
) -> Scan:
    """Choose the fewest components whose labels find the most genes.

    `part` is -1 for a control, and otherwise numbers the sets of case cells that are split apart.
    """
    sizes = _sizes(embedding)
    labelings = np.zeros((len(part), len(sizes)), dtype=bool)
    for size, scores in _nested_scores(embedding, part >= 0, params):
        cuts = np.array([*_thresholds(scores, part, params), np.inf])
        labelings[:, sizes.index(size)] = scores > cuts[part]
    values = dict(zip(sizes, map(float, _count_markers(genes, ctx, labelings)), strict=True))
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
    if params.classifier in LOGISTIC:
        for size, model in _nested_models(embedding, is_case):
            yield size, model.scores(embedding[:, :size])
        return
    for size in _sizes(embedding):
        check_cancelled()
        yield size, in_sample_scores(embedding[:, :size], is_case, params)


def _adjusted(embedding: NDArray[Any], data: FitInput, params: HiddenParams) -> NDArray[Any]:
    """The paper has no covariates, so only those that the user names are taken out."""
    design = data.design
    design = (
        estimable_covariates(design, insist=True)
        if params.named_covariates
        else design.allowing_for([])
    )
    if design.stratum is None and not design.covariates.size:
        return embedding
    return design.adjust(embedding)


def _leading(width: int, block: Matrix) -> tuple[Matrix]:
    return (dense(block)[:, :width],)


def _count_markers(genes: Source, ctx: Context, labelings: NDArray[np.bool_]) -> NDArray[np.int64]:
    scores = wilcoxon_scores(genes, labelings, ctx)
    # A gene that no cell expresses scores 0 throughout, and is no test to adjust for.
    return count_discoveries(scores[:, scores.any(axis=0)])
