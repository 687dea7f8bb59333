"""The volcano plot of a run's markers."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from ..errors import InputError
from ..store import Data, open_cells
from .axes import chart_axes, literal
from .prepare.colors import INK
from .prepare.scores import matching_rows
from .prepare.volcano import (
    KIND_NAMES,
    KINDS,
    MAX_NAMED,
    Y_TITLE,
    Markers,
    clearest,
    read_markers,
    volcano_limits,
    volcano_points,
)
from .prepare.words import comparison_names


def markers(
    data: Data,
    key: str = "hidden",
    *,
    group: str | None = None,
    level: str | None = None,
    n_names: int = MAX_NAMED,
    ax: Axes | None = None,
) -> Axes:
    """Plot each gene's effect in the affected cells against its significance.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store, on which :func:`cellsieve.markers` has run.
    key
        The run of :func:`cellsieve.hidden`.
    group, level
        The cell type and the case level. By default, those with the most markers.
    n_names
        The most genes to name. A name that would cover another is left out.
    ax
        The axes to draw on. By default, a new figure.

    Returns
    -------
    The axes.
    """
    cells = open_cells(data)
    cells.result(key, "hidden")
    found = read_markers(cells, key)
    if found is None:
        raise InputError(
            f"The run {key!r} has no markers for its present labels. "
            f"Call cs.markers(data, {key!r}) first."
        )
    position = clearest(matching_rows(found.summary, group, level))
    name = comparison_names(found.summary)[position]
    if reason := found.summary["not_tested"][position]:
        raise InputError(f"{name!r} has no markers: {reason}.")
    axes = chart_axes(ax, (5, 4.2))
    draw_volcano(axes, volcano_points(found.of(position), n_names), found, name)
    return axes


def draw_volcano(ax: Axes, points: pd.DataFrame, found: Markers, title: str) -> None:
    """Draw `volcano_points`."""
    for kind, color in KINDS.items():
        if len(some := points[points["kind"] == kind]):
            label = KIND_NAMES.get(kind)
            ax.scatter(
                some["x"], some["height"], 16, color, lw=0, label=label, rasterized=not label
            )
    for gene in points[points["named"]].itertuples():
        ax.annotate(
            literal(gene.gene),
            (gene.x, gene.height),
            (4 if gene.x > 0 else -4, 0),
            textcoords="offset points",
            ha="left" if gene.x > 0 else "right",
            va="center",
            fontsize="x-small",
        )
    ax.axhline(-np.log10(found.alpha), color=INK, linestyle=":", linewidth=1)
    reach, top = volcano_limits(points)
    ax.set(xlim=(-reach, reach), ylim=(-0.02 * top, top), xlabel=found.effect_unit, ylabel=Y_TITLE)
    ax.set_title(literal(title), loc="left")
    if points["significant"].any():
        ax.legend(
            fontsize="small",
            frameon=False,
            handletextpad=0,
            loc="upper center",
            bbox_to_anchor=(0.5, -0.14),
            ncols=3,
            columnspacing=0.6,
        )
