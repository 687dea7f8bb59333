"""A screen's targets learn together: steps 1 and 2 ignore the labels, and most cells are controls.

Targets of like depth form a batch. Its cells are thinned once, and give one set of components and
candidates. Steps 3 to 5 then run on each target's own cells and the controls, as in any fit.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..matrix import Context, Depths
from . import priors
from .candidates import Candidates
from .comparisons import FitPlan, Rows
from .confounding import estimable_covariates
from .discriminant import Components
from .features import Features, learning_rows, stabilized
from .fit import FitInput
from .model import Cells, Learnt
from .params import HiddenParams
from .values import Values


def batches(plans: list[FitPlan], depths: Depths | None, rows: Rows) -> list[list[FitPlan]]:
    """Gather the small levels that share their controls with many. `depths` are of the `rows`."""
    by_controls: dict[int, list[FitPlan]] = {}
    found = []
    for plan in plans:
        if 2 * _n_cases(plan) <= min(len(plan.controls), priors.BATCH_CELLS):
            by_controls.setdefault(id(plan.controls), []).append(plan)
        else:
            found.append([plan])
    has_counts = depths is not None and depths.has_counts
    sizes = depths.filled().size_factors if depths and has_counts else np.ones(len(rows))
    for alike in by_controls.values():
        if len(alike) < priors.SCREEN_LEVELS:
            found += [[plan] for plan in alike]
            continue
        own = [np.median(sizes[np.searchsorted(rows, each.case_sets[0].cases)]) for each in alike]
        total = sum(map(_n_cases, alike))
        room, shallowest, n_cases = total / np.ceil(total / priors.BATCH_CELLS), 0.0, np.inf
        for at in np.argsort(own, kind="stable"):
            if n_cases >= room or own[at] > priors.BATCH_DEPTHS * shallowest:
                found.append([])
                shallowest, n_cases = own[at], 0
            found[-1].append(alike[at])
            n_cases += _n_cases(alike[at])
    return found


def learnt_together(
    data: FitInput, params: HiddenParams, ctx: Context
) -> Iterator[tuple[FitInput, Learnt | None]]:
    """Yield each case set's own input, with what steps 1 and 2 leave of it."""
    assert data.genes is not None
    design = estimable_covariates(data.design, insist=params.named_covariates)
    source, roots = stabilized(data.genes, data.depths, design, data.kept_shares(design))
    targets = [np.flatnonzero(data.part == index) for index in range(len(data.tested))]
    largest = np.flatnonzero(data.rows_for(int(np.argmax(list(map(len, targets))))))
    teaches = design.is_case.copy()
    teaches[largest[learning_rows(design.subset(largest))]] = True
    controls = np.flatnonzero(teaches & ~design.is_case), np.flatnonzero(~teaches)
    values = Values.kept(source, [*controls, *targets], ctx)

    learning = np.flatnonzero(teaches)
    pooled = Features(y := values.of_sets(learning), roots, design, learning)
    together = None
    if pooled.variance.any():
        found = Candidates.find(pooled, None, data.shared)
        weights = pooled.scale * found.components.axes, found.weights
        together = [(each, y.times(each)) for each in weights]
    for index in range(len(targets)):
        rows = np.flatnonzero(data.rows_for(index))
        own, learns = data.subset(rows), np.flatnonzero(teaches[rows])
        own = replace(own, part=own.part.clip(None, 0), tested=data.tested[index : index + 1])
        design = estimable_covariates(own.design, insist=params.named_covariates)
        features = Features(values.of_sets(rows[learns]), roots[rows], design, learns)
        if together is None or not features.variance.any():
            yield own, None
            continue
        at = np.searchsorted(learning, rows[learns])
        axes, states = ((each, features.within.adjusted(raw[at])) for each, raw in together)
        candidates = Candidates.given(Components.spanning(features, *axes), *states)
        yield own, Learnt(Cells(values.of_sets(rows), roots[rows], design), candidates)


def _n_cases(plan: FitPlan) -> int:
    return plan.n_cells - len(plan.controls)
