"""The default strategy: held-out scores, and each cell's chance of being affected."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit

from ..matrix import Context, MemorySource, Source
from ..results import Design
from ..stats import Floats
from .fit import ALL_ALIKE, CaseResult, FitInput, FitResult, Scan
from .mixture import fit_mixture, share_interval
from .model import Learnt
from .params import HiddenParams
from .published import coordinates, scan_components
from .scoring import assign_folds, classifier_scores
from .shape import effect_shape
from .states import States
from .testing import test_cases

# Past this, float32 scores are too close to 1 to keep their order.
_LARGEST_LOGIT = 12.0
# The states overlap if more than this share of the affected cells is expected to be mistaken.
_OVERLAP = 0.05


def fit_calibrated(data: FitInput, params: HiddenParams, ctx: Context) -> FitResult:
    """Learn the states from all case cells, then test and label each case set."""
    embedding, scan = _embedding(data, params, ctx)
    n_pcs = params.fixed_pcs or scan.chosen or None
    n_components = n_pcs if embedding is None else None
    if (learnt := Learnt.of(data, embedding, n_components, params, ctx)) is None:
        return ALL_ALIKE
    design = learnt.cells.design
    states, lost = _states(learnt, params, ctx)
    margins = np.column_stack([each.scores - each.cut for each in states.mixtures])
    to_score = _score_scale(margins.max(axis=1), design)
    probabilities, results = states.probabilities.sum(axis=1), []
    for index in range(len(data.tested)):
        rows = data.rows_for(index)
        own, own_design, cut = states, design, 0.0
        if not rows.all():
            # The levels of a pooled fit share the scores, and each has its own mixture.
            own_design = design.subset(rows)
            own, cut = _refitted(margins[rows].max(axis=1), own_design)
            probabilities[data.part == index] = own.probabilities[own_design.is_case, 0]
        result = test_cases(learnt, data, index, params, ctx)
        result = _with_shares(result, own, own_design, float(to_score(np.array(cut))))
        results.append(replace(result, lost_fraction=lost) if rows.all() else result)
    if not scan.criterion:
        explained = learnt.candidates.components.explained
        is_chosen = embedding is None and n_pcs is None
        width = len(explained) if embedding is None else embedding.shape[1]
        scan = Scan(width, "variance", dict(enumerate(explained.tolist(), 1)) if is_chosen else {})
    by_state = to_score(margins) if margins.shape[1] > 1 else np.empty((0, 0))
    return FitResult(to_score(margins.max(axis=1)), scan, tuple(results), probabilities, by_state)


def _states(learnt: Learnt, params: HiddenParams, ctx: Context) -> tuple[States, float]:
    """Choose the states on the learning cells, and fit them to all. Also give the lost share."""
    cells, fold = learnt.cells, assign_folds(learnt.cells.design)
    model, rows = learnt.fitted(fold), learnt.features.rows
    is_all = len(rows) == len(fold)
    values = model.scores.values if is_all else model.score(cells, ctx, fold)
    if params.classifier != "auto":
        # It sees the components, and the held-out scores, which bring what lies beyond those.
        x = np.hstack([cells.scores(learnt.candidates.components.weights, ctx), values])
        values = classifier_scores(x, cells.design, rows, fold, params.classifier, ctx.seed)
    first = model.first if is_all and params.classifier == "auto" else None
    return States.of(values, cells.design, first), model.lost_share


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


def _score_scale(margins: Floats, design: Design) -> Callable[[Any], Floats]:
    """Give the map from a margin over the cut to a score, with the controls under a half."""
    controls = float(np.median(margins[~design.is_case]))
    highest = float(np.quantile(margins, 0.99))
    center = float(np.clip(0, controls + 1.5, max(highest, controls + 3)))
    slope = min(1, _LARGEST_LOGIT / (np.quantile(np.abs(margins - center), 0.999) + 1e-12))
    # Scores may be stored as float32, and a threshold must split them the same way afterwards.
    return lambda x: expit(slope * (x - center)).astype(np.float32).astype(np.float64)


def _with_shares(
    result: CaseResult, states: States, design: Design, threshold: float
) -> CaseResult:
    probability = states.probabilities.sum(axis=1)
    counting, state, of_controls = np.sum([each.errors for each in states.mixtures], axis=0)
    fraction, low, high = share_interval(probability, design, (counting, state, of_controls))
    chances = probability[design.is_case]
    shape, shape_p_value = "two states", np.nan
    if len(states.mixtures) == 1:
        shape, shape_p_value = effect_shape(states.mixtures[0].scores, design)
    return replace(
        result,
        threshold=threshold,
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
