"""What else the labelled cells of a comparison look like: another type, or poor droplets."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..matrix import Context, Rows, Source
from ..results import Caution, Comparison
from ..stats import Floats, Mask, evenly
from .collecting import Key
from .comparisons import MIN_CELLS
from .fitting import Inputs

_N_CELLS = 150
# The cells must lie over halfway to the other type's centroid, and within 60° of that direction.
_MIN_WAY, _MIN_COSINE = 0.5, 0.5
# Beside the others, droplets with fewer counts than this may be damaged, and with more, doublets.
_DAMAGED_RATIO, _DOUBLET_RATIO = 0.65, 1.35


def lookalikes(
    comparisons: list[Comparison], affected: Mask, inputs: Inputs, ctx: Context
) -> dict[Key, list[Caution]]:
    """Give the cautions of each comparison that has labelled cells."""
    labeled = [each for each in comparisons if affected[each.cases].any()]
    types = _resembled_types(comparisons, labeled, affected, inputs, ctx)
    found = {}
    for each in labeled:
        key, own = (each.group, each.level), []
        if key in types:  # Another type has its own number of counts.
            own.append(Caution("other_type", types[key]))
        elif inputs.depths is not None and inputs.depths.has_counts:
            totals = inputs.depths.total[np.searchsorted(inputs.rows, each.cases)]
            own += _unusual_counts(totals, affected[each.cases])
        found[key] = own
    return found


def _unusual_counts(totals: NDArray[Any], affected: Mask) -> list[Caution]:
    """Compare the median counts of the affected and the unaffected case cells."""
    ours, others = (totals[chosen & (totals > 0)] for chosen in (affected, ~affected))
    if min(len(ours), len(others)) < MIN_CELLS:
        return []
    ratio = np.median(ours) / np.median(others)
    if _DAMAGED_RATIO < ratio < _DOUBLET_RATIO:
        return []
    return [Caution("high_counts" if ratio > 1 else "low_counts", detail=f"{ratio:.2g}")]


def _resembled_types(
    comparisons: list[Comparison],
    labeled: list[Comparison],
    affected: Mask,
    inputs: Inputs,
    ctx: Context,
) -> dict[Key, str]:
    """Name the other group towards whose controls the labelled cells' centroid has moved."""
    controls = {c.group: c.controls for c in comparisons if len(c.controls) >= MIN_CELLS}
    if inputs.expression is None or len(controls) < 2 or not labeled:
        return {}
    # Each direction starts from its own half of the controls, so that they share no noise.
    sets = [rows[half::2] for rows in controls.values() for half in (0, 1)]
    sets += [each.cases[affected[each.cases]] for each in labeled]
    tasks = [np.searchsorted(inputs.rows, evenly(rows, _N_CELLS)) for rows in sets]
    needed = np.unique(np.concatenate(tasks))
    read = partial(_centroid, inputs.expression.select(rows=needed))
    tasks = [np.searchsorted(needed, rows) for rows in tasks]
    centroids = iter(ctx.executor.map(read, tasks, label="Reading cells"))
    halves = np.array([[next(centroids), next(centroids)] for _ in controls])
    names, types, found = list(controls), halves.mean(axis=1), {}
    for each, centroid in zip(labeled, centroids, strict=True):
        own = names.index(each.group)
        shift, gaps = centroid - halves[own, 0], types - halves[own, 1]
        lengths = np.linalg.norm(gaps, axis=1) + 1e-12
        along = gaps @ shift / lengths
        along[(along < _MIN_WAY * lengths) | (np.arange(len(names)) == own)] = 0
        if along.max() > _MIN_COSINE * np.linalg.norm(shift):
            found[each.group, each.level] = names[along.argmax()]
    return found


def _centroid(genes: Source, rows: Rows) -> Floats:
    return np.asarray(genes.take(rows).mean(axis=0), dtype=np.float64).ravel()
