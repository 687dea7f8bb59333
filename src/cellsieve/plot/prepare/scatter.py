"""Cells on a plane: which are in sight, which are inside a lasso, and their image."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from .colors import Coloring

Rows = NDArray[np.intp]


class Window(NamedTuple):
    """A rectangle of the plane."""

    left: float
    right: float
    bottom: float
    top: float

    def holds(self, x: NDArray[Any], y: NDArray[Any]) -> NDArray[np.bool_]:
        """Mark the points inside."""
        return (x >= self.left) & (x <= self.right) & (y >= self.bottom) & (y <= self.top)


def dot_size(n_cells: int) -> float:
    """Choose the width of a dot in pixels, so that cells neither vanish nor pile up."""
    return float(np.clip(230 / np.sqrt(max(n_cells, 1)), 2.5, 8))


class Scatter:
    """The position of every cell. A cell at NaN is never shown.

    Parameters
    ----------
    coordinates
        Cells × 2 or more; the first two columns are used.
    title
        What the positions are, such as "X_umap".
    """

    def __init__(self, coordinates: NDArray[Any], title: str) -> None:
        self.title = title
        self.x, self.y = np.array(coordinates[:, :2].T, dtype=np.float32, order="C")

    @cached_property
    def is_placed(self) -> NDArray[np.bool_]:
        """Which cells have a position."""
        return np.asarray(np.isfinite(self.x) & np.isfinite(self.y))

    @cached_property
    def extent(self) -> Window:
        """The window that holds every cell, with a margin."""
        placed = self.is_placed
        edges: list[float] = []
        for axis in (self.x[placed], self.y[placed]):
            low, high = (float(axis.min()), float(axis.max())) if len(axis) else (0.0, 0.0)
            margin = 0.04 * (high - low) or max(1.0, abs(low))
            edges += [low - margin, high + margin]
        return Window(*edges)

    @cached_property
    def _shuffled(self) -> tuple[Rows, NDArray[np.float32], NDArray[np.float32]]:
        # In stored order the last sample would be painted over all the others.
        order = np.random.default_rng(0).permutation(len(self.x))
        return order, self.x[order], self.y[order]

    def rows_in(self, window: Window) -> Rows:
        """Return the cells inside a window, in a random order that never changes."""
        order, x, y = self._shuffled
        return order[window.holds(x, y)]

    def rows_in_lasso(self, xs: Any, ys: Any) -> Rows:
        """Return the cells inside a polygon, in stored order."""
        import shapely

        if len(xs) < 3:
            return np.empty(0, dtype=np.intp)
        rows = np.flatnonzero(Window(min(xs), max(xs), min(ys), max(ys)).holds(self.x, self.y))
        polygon = shapely.Polygon(np.column_stack([xs, ys]))
        shapely.prepare(polygon)
        inside: NDArray[np.bool_] = shapely.contains_xy(polygon, self.x[rows], self.y[rows])
        return rows[inside]

    def dots(
        self, rows: Rows, coloring: Coloring, faded: NDArray[np.bool_]
    ) -> tuple[Rows, NDArray[np.uint16]]:
        """Return `rows` in drawing order, with their shades in `coloring.palette`."""
        rows = np.concatenate(_layers(rows, coloring, faded))
        return rows, coloring.shades(coloring.values[rows], faded[rows])

    def image(
        self,
        rows: Rows,
        coloring: Coloring,
        faded: NDArray[np.bool_],
        window: Window,
        shape: tuple[int, int],
    ) -> NDArray[np.uint16]:
        """Paint the cells in `window` as shades in `coloring.palette`, bottom row first.

        A pixel takes the mean number of its cells, or the category of a random one of them.
        """
        height, width = shape
        image = np.zeros(height * width, dtype=np.uint16)
        for layer in _layers(rows, coloring, faded):
            if not len(layer):
                continue
            across = _bin(self.x[layer], window.left, window.right, width)
            pixel = _bin(self.y[layer], window.bottom, window.top, height) * width + across
            n_cells = np.bincount(pixel, minlength=image.size)
            filled = n_cells > 0
            if coloring.categories is None:
                sums = np.bincount(pixel, coloring.values[layer], minlength=image.size)
                values = sums[filled] / n_cells[filled]
            else:
                on_top = np.empty(image.size)
                on_top[pixel] = coloring.values[layer]
                values = on_top[filled]
            image[filled] = coloring.shades(values, faded[layer[:1]])
        return image.reshape(shape)


def fade_others(selection: Any, n_cells: int) -> NDArray[np.bool_]:
    """Mark the cells outside a selection; with nothing selected, none."""
    faded = np.full(n_cells, len(selection) > 0)
    faded[selection] = False
    return faded


def _layers(rows: Rows, coloring: Coloring, faded: NDArray[np.bool_]) -> list[Rows]:
    """Split cells from back to front: faded ones lowest, and those with no value under others."""
    depth = (faded.view(np.uint8) * np.uint8(2) + np.isnan(coloring.values))[rows]
    return [rows[depth == level] for level in (3, 2, 1, 0)]


def _bin(values: NDArray[np.float32], low: float, high: float, n_bins: int) -> Rows:
    return ((values - low) * (n_bins / (high - low))).astype(np.intp).clip(0, n_bins - 1)
