"""Maps of the cells."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, Normalize, to_rgba_array
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from ..compute import Executor, resolve_executor
from ..errors import InputError
from ..store import Data, open_cells
from .axes import literal, new_axes, tick_names
from .prepare.colors import MISSING, Coloring
from .prepare.reader import Reader
from .prepare.scatter import Scatter, Window, dot_size

MAX_DOTS = 100_000
IMAGE_SHAPE = (500, 600)
ENTRIES_A_COLUMN = 20
MAX_ENTRIES = 40


def embedding(
    data: Data,
    color: str | None = None,
    *,
    basis: str | None = None,
    layer: str | None = None,
    executor: Executor | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the cells, coloured by a column or a gene.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    color
        An `obs` column or a gene. Counts are log-normalised.
    basis
        The `obsm` entry with the positions. By default a stored UMAP or t-SNE; where there is
        none, a UMAP is computed and not kept.
    layer
        Where to read the gene, such as "sift" for its filtered values.
    executor
        Where passes over the data run.
    ax
        The axes to draw on. By default, a new figure.

    Returns
    -------
    The axes.
    """
    reader = Reader(open_cells(data), resolve_executor(executor))
    coloring = reader.coloring(reader.resolve(color, layer))
    scatter = reader.scatter(basis or reader.default_basis())
    axes: Axes = new_axes((5.6, 4.2)) if ax is None else ax
    draw_cells([axes], [scatter], [coloring])
    return axes


def before_after(
    data: Data,
    color: str | None = None,
    *,
    key: str = "sift",
    executor: Executor | None = None,
    ax: Sequence[Axes] | None = None,
) -> tuple[Axes, Axes]:
    """Plot a UMAP of a filter's input beside one of its output, both computed the same way.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    color
        An `obs` column, or a gene, shown raw and then filtered. By default, the column that the
        kernel was built on.
    key
        The run of :func:`cellsieve.sift`.
    executor
        Where passes over the data run.
    ax
        Two axes to draw on. By default, a new figure.

    Returns
    -------
    The axes before and after.
    """
    if ax is not None and np.size(ax) != 2:  # type: ignore[arg-type]
        raise InputError("ax must be two axes, one for before and one for after.")
    reader = Reader(open_cells(data), resolve_executor(executor))
    chosen = reader.resolve(reader.removed_column(key) if color is None else color)
    colorings = reader.colorings_before_and_after(key, chosen)
    scatters = reader.before_and_after(key)
    before, after = new_axes((9.5, 4.2), 2) if ax is None else ax
    draw_cells([before, after], scatters, colorings)
    return before, after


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
