"""The default strategy: held-out scores, and each cell's chance of being affected."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from ..matrix import Context, MemorySource, Source
from ..results import ALPHA, Design
from ..stats import Floats
from .fit import ALL_ALIKE, CaseResult, FitInput, FitResult, Scan
from .mixture import fit_mixture, share_interval
from .model import Learnt, Model
from .params import HiddenParams
from .published import coordinates, scan_components
from .scoring import assign_folds, classifier_scores
from .screen import learnt_together
from .shape import effect_shape
from .signatures import leading_genes
from .states import States, fit_state
from .testing import test_cases

# Past this, float32 scores are too close to 1 to keep their order.
_LARGEST_LOGIT = 12.0
# The states overlap if more than this share of the affected cells is expected to be mistaken.
_OVERLAP = 0.05


def fit_calibrated(data: FitInput, params: HiddenParams, ctx: Context) -> FitResult:
    """Learn the states from all case cells, then test and label each case set."""
    embedding, scan = _embedding(data, params, ctx)
    n_components = (params.fixed_pcs or scan.chosen or None) if embedding is None else None
    learnt = Learnt.of(data, embedding, n_components, params, ctx)
    return _result(learnt, data, params, ctx, embedding, scan)


def fit_screen(data: FitInput, params: HiddenParams, ctx: Context) -> list[FitResult]:
    """Give each case set a fit of its own, from candidates that they learn together."""
    each = learnt_together(data, params, ctx)
    return [_result(learnt, own, params, ctx, None, Scan()) for own, learnt in each]


def _result(
    learnt: Learnt | None,
    data: FitInput,
    params: HiddenParams,
    ctx: Context,
    embedding: Source | None,
    scan: Scan,
) -> FitResult:
    if learnt is None:
        return ALL_ALIKE
    design = learnt.cells.design
    tests = [test_cases(learnt, data, index, params, ctx) for index in range(len(data.tested))]
    # No adjustment for several comparisons shows an effect at a larger p.
    may_be_called = params.call == "always" or not all(each.p_value > ALPHA for each in tests)
    model = learnt.fitted(assign_folds(design), only_first=not may_be_called)
    states = _states(learnt, model, params, ctx)
    margins = np.column_stack([each.scores - each.cut for each in states.mixtures])
    to_score = _score_scale(margins.max(axis=1), design)
    probabilities, results = states.probabilities.sum(axis=1), []
    for index, result in enumerate(tests):
        rows = data.rows_for(index)
        own, own_design, cut = states, design, 0.0
        if not rows.all():
            # The levels of a pooled fit share the scores, and each has its own mixture.
            own_design = design.subset(rows)
            own, cut = _refitted(margins[rows].max(axis=1), own_design)
            probabilities[data.part == index] = own.probabilities[own_design.is_case, 0]
        result = replace(result, threshold=float(to_score(np.array(cut))))
        result = _with_shares(result, own, own_design) if may_be_called else result
        results.append(replace(result, shape="private") if model.is_private else result)
    lost = np.empty((0, 2))
    if len(results) == 1 and results[0].p_value <= ALPHA:
        if model.lost is not None:
            lost = _lost(learnt, model.lost)
            share = float(lost[~design.is_case, 0].mean())
            results[0] = replace(results[0], lost_fraction=share, is_only_lost=model.is_only_lost)
        if embedding is None and not model.is_private:
            chances = states.probabilities[learnt.features.rows]
            signatures = leading_genes(learnt.candidates.components.signatures(chances))
            results[0] = replace(results[0], signatures=signatures)
    if not scan.criterion:
        explained = learnt.candidates.components.explained
        is_chosen = embedding is None and not (params.fixed_pcs or scan.chosen)
        width = len(explained) if embedding is None else embedding.shape[1]
        scan = Scan(width, "variance", dict(enumerate(explained.tolist(), 1)) if is_chosen else {})
    by_state = to_score(margins) if margins.shape[1] > 1 else np.empty((0, 0))
    scores, probabilities = to_score(margins.max(axis=1)), probabilities.astype(np.float32)
    return FitResult(scores, scan, tuple(results), probabilities, by_state, lost)


def _states(learnt: Learnt, model: Model, params: HiddenParams, ctx: Context) -> States:
    """Fit the states, which were chosen on the learning cells, to all."""
    cells, rows = learnt.cells, learnt.features.rows
    values, first = model.held_out(cells)
    if params.classifier != "auto":
        # It sees the components, and the held-out scores, which bring what lies beyond those.
        x = np.hstack([cells.scores(learnt.candidates.components.weights), values])
        fold, first = assign_folds(cells.design), None
        values = classifier_scores(x, cells.design, rows, fold, params.classifier, ctx.seed)
    return States.of(values, cells.design, first)


def _lost(learnt: Learnt, model: Model) -> Floats:
    """Give cells × the probability of the lost state, and a score that is a half at its cut."""
    values, first = model.held_out(learnt.cells)
    fit = first or fit_state(values[:, 0], learnt.cells.design.swapped)
    margins = (fit.scores - fit.cut).clip(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    return np.column_stack([fit.probability * ~learnt.cells.design.is_case, expit(margins)])


def _embedding(data: FitInput, params: HiddenParams, ctx: Context) -> tuple[Source | None, Scan]:
    """Give what stands in for the genes, if anything does, and the paper's scan if asked for."""
    is_scanned = params.n_pcs in ("de", "ks")
    if data.representation is None and params.reduce == "pca" and not is_scanned:
        return None, Scan()
    embedding = coordinates(data, params, ctx, equalized=True)
    scan = (
        scan_components(embedding, data, params, ctx) if is_scanned and embedding.size else Scan()
    )
    if data.representation is None and params.reduce == "pca":
        return None, scan
    return MemorySource(embedding[:, : scan.chosen or None]), scan


def _refitted(margins: Floats, design: Design) -> tuple[States, float]:
    mixture = fit_mixture(margins, design)
    n_above = int((mixture.scores > mixture.cut)[design.is_case].sum())
    ordered = np.sort(margins[design.is_case])[::-1]
    edges = np.concatenate([ordered[:1] + 1, ordered, ordered[-1:] - 1e-3])
    return States([mixture], mixture.probability[:, None]), float(
        edges[n_above : n_above + 2].mean()
    )


def _score_scale(margins: Floats, design: Design) -> Callable[[Any], Any]:
    """Give the map from a margin over the cut to a score, with the controls under a half."""
    controls = float(np.median(margins[~design.is_case]))
    highest = float(np.quantile(margins, 0.99))
    center = float(np.clip(0, controls + 1.5, max(highest, controls + 3)))
    slope = min(1, _LARGEST_LOGIT / (np.quantile(np.abs(margins - center), 0.999) + 1e-12))
    # Scores may be stored as float32, and a threshold must split them the same way afterwards.
    return lambda x: expit(slope * (x - center)).astype(np.float32)


def _with_shares(result: CaseResult, states: States, design: Design) -> CaseResult:
    probability = states.probabilities.sum(axis=1)
    counting, state, of_controls = np.sum([each.errors for each in states.mixtures], axis=0)
    fraction, low, high = share_interval(probability, design, (counting, state, of_controls))
    chances = probability[design.is_case]
    shape, shape_p_value = "two states", np.nan
    if not design.is_two_arms:
        shape = "unclear"
    elif len(states.mixtures) == 1:
        shape, shape_p_value = effect_shape(states.mixtures[0].scores, design)
    return replace(
        result,
        fraction=fraction,
        fraction_low=low,
        fraction_high=high,
        overlaps=bool(chances @ (1 - chances) > _OVERLAP * chances.sum() and fraction < 0.99),
        shape=shape,
        shape_p_value=shape_p_value,
        state_fractions=[
            share_interval(own, design, mixture.errors)
            for own, mixture in zip(states.probabilities.T, states.mixtures, strict=True)
        ],
    )
