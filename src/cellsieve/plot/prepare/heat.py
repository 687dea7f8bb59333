"""A kernel on a sample of cells, ordered so that its structure shows."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.cluster import hierarchy

from ...filtering import KernelSample
from ...store import Cells
from .colors import Coloring, color_column
from .words import brief

HEAT_TITLES: dict[str, Any] = {
    "xlabel": "Cells that are subtracted",
    "ylabel": "Cells that are filtered",
}
# A category with a smaller share of the cells has no room for its name.
_SMALLEST_NAMED = 0.035
# The smoothest order of a tree's leaves takes cubic time or worse.
_MAX_SMOOTHED = 300

Ticks = tuple[list[float], list[str]]


class Heat(NamedTuple):
    """Weights from the top row down, the weight of the brightest colour, and the axes' names."""

    matrix: NDArray[np.float64]
    brightest: float
    row_ticks: Ticks
    column_ticks: Ticks


def order_kernel(cells: Cells, sample: KernelSample, order_by: str | None) -> Heat:
    """Put alike cells side by side, within the order of an `obs` column if one is named."""
    is_square = np.array_equal(sample.rows, sample.columns)
    weights = np.sqrt(sample.matrix)
    rows = _alike_together(weights)
    # Against a target, each column goes under the row that draws on it most.
    columns = rows if is_square else np.argsort(weights[rows].argmax(axis=0), kind="stable")
    row_ticks: Ticks = [], []
    column_ticks = row_ticks
    if order_by is not None:
        coloring = color_column(order_by, cells.obs(order_by))
        rows, row_ticks = _by_value(rows, coloring.values[sample.rows], coloring)
        columns, column_ticks = _by_value(columns, coloring.values[sample.columns], coloring)
    used = sample.matrix[sample.matrix > 0]
    brightest = float(np.quantile(used, 0.99)) if len(used) else 1.0
    return Heat(sample.matrix[np.ix_(rows, columns)], brightest, row_ticks, column_ticks)


def _alike_together(weights: NDArray[np.float64]) -> Any:
    if len(weights) < 2:
        return np.arange(len(weights))
    tree = hierarchy.linkage(weights, "ward", optimal_ordering=len(weights) <= _MAX_SMOOTHED)
    return hierarchy.leaves_list(tree)


def _by_value(order: Any, values: Any, coloring: Coloring) -> tuple[Any, Ticks]:
    order = order[np.argsort(values[order], kind="stable")]
    known = values[order][~np.isnan(values[order])]
    if coloring.categories is None:
        at = np.unique((np.linspace(0.05, 0.95, 5) * len(known)).astype(int))[: len(known)]
        return order, ((at + 0.5).tolist(), [brief(value) for value in known[at]])
    codes, starts, sizes = np.unique(known.astype(int), return_index=True, return_counts=True)
    named = sizes >= _SMALLEST_NAMED * len(values)
    names = [coloring.categories[code] for code in codes[named]]
    return order, ((starts + sizes / 2)[named].tolist(), names)
