"""Draw maps of the cells, with their keys."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from ..prepare import MISSING, Coloring, Scatter, Window, dot_size
from .axes import literal, tick_names

MAX_DOTS = 100_000
IMAGE_SHAPE = (500, 600)
ENTRIES_A_COLUMN = 20
MAX_ENTRIES = 40


def draw_cells(
    axes: Sequence[Axes],
    scatters: Sequence[Scatter],
    colorings: Sequence[Coloring],
    faded: NDArray[np.bool_] | None = None,
    windows: Sequence[Window] | None = None,
) -> None:
    """Draw maps side by side. A colouring that they share gets one key."""
    if faded is None:
        faded = np.zeros(len(scatters[0].x), dtype=bool)
    windows = windows or [scatter.extent for scatter in scatters]
    for ax, scatter, coloring, window in zip(axes, scatters, colorings, windows, strict=True):
        palette = to_rgba_array(coloring.palette)
        rows = scatter.rows_in(window)
        if len(rows) > MAX_DOTS:
            image = palette[scatter.image(rows, coloring, faded, window, IMAGE_SHAPE)]
            ax.imshow(image, extent=window, origin="lower", aspect="auto")
        else:
            rows, shades = scatter.dots(rows, coloring, faded)
            area = (0.55 * dot_size(len(rows))) ** 2
            ax.scatter(
                scatter.x[rows], scatter.y[rows], area, palette[shades], lw=0, rasterized=True
            )
        ax.set(xlim=window[:2], ylim=window[2:], title=literal(scatter.title))
        ax.set_axis_off()
        if coloring.title and (ax is axes[-1] or coloring is not colorings[-1]):
            _add_key(ax, coloring)


def _add_key(ax: Axes, coloring: Coloring) -> None:
    title = literal(coloring.title)
    if coloring.categories is None:
        scale = ScalarMappable(Normalize(*coloring.limits), ListedColormap(list(coloring.colors)))
        bar: Any = ax.figure.colorbar(scale, ax=ax, label=title, shrink=0.6, aspect=16)
        bar.outline.set_visible(False)
        return
    names, colors = [*coloring.categories, "no value"], [*coloring.colors, MISSING]
    present = np.flatnonzero(coloring.counts())
    listed = present[:MAX_ENTRIES]
    if len(present) > len(listed):
        title += f" ({len(listed)} of {len(present)})"
    ax.legend(
        [Line2D([], [], marker="o", ls="", mew=0, color=colors[i]) for i in listed],
        tick_names([names[i] for i in listed]),
        title=title,
        loc="center left",
        bbox_to_anchor=(1, 0.5),
        ncols=-(-len(listed) // ENTRIES_A_COLUMN),
        alignment="left",
        fontsize="small",
        frameon=False,
        handletextpad=0.2,
        labelspacing=0.3,
    )
