"""Whether the labelled cells of a comparison look like another cell type."""

from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..matrix import Context, Rows, Source
from ..results import Comparison
from ..stats import Floats
from .comparisons import MIN_CELLS
from .fitting import Inputs

_N_CELLS = 150
# The cells must lie over halfway to the other type's centroid, and within 60° of that direction.
_MIN_WAY, _MIN_COSINE = 0.5, 0.5


def resembled_types(
    comparisons: list[Comparison], affected: NDArray[np.bool_], inputs: Inputs, ctx: Context
) -> dict[tuple[str, str], str]:
    """Name, by group and level, the other group whose controls the labelled cells resemble."""
    controls = {c.group: c.controls for c in comparisons if len(c.controls) >= MIN_CELLS}
    labeled = {(c.group, c.level): c.cases[affected[c.cases]] for c in comparisons}
    labeled = {key: rows for key, rows in labeled.items() if len(rows) and key[0] in controls}
    if inputs.expression is None or len(controls) < 2 or not labeled:
        return {}
    # Each direction starts from its own half of the controls, so that they share no noise.
    sets = [*(rows[half::2] for rows in controls.values() for half in (0, 1)), *labeled.values()]
    tasks = [np.searchsorted(inputs.rows, rows[:: -(-len(rows) // _N_CELLS)]) for rows in sets]
    read = partial(_centroid, inputs.expression)
    centroids = iter(ctx.executor.map(read, tasks, label="Reading cells"))
    halves = np.array([[next(centroids), next(centroids)] for _ in controls])
    names, types, found = list(controls), halves.mean(axis=1), {}
    for key, centroid in zip(labeled, centroids, strict=True):
        own = names.index(key[0])
        shift, gaps = centroid - halves[own, 0], types - halves[own, 1]
        lengths = np.linalg.norm(gaps, axis=1) + 1e-12
        along = gaps @ shift / lengths
        along[(along < _MIN_WAY * lengths) | (np.arange(len(names)) == own)] = 0
        if along.max() > _MIN_COSINE * np.linalg.norm(shift):
            found[key] = names[along.argmax()]
    return found


def _centroid(genes: Source, rows: Rows) -> Floats:
    return np.asarray(genes.take(rows).mean(axis=0), dtype=np.float64).ravel()
