"""Draw the heat map of a kernel."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap

from ..prepare import HEAT_TITLES, SEQUENTIAL, Heat, ramp
from .axes import tick_names


def draw_heat(ax: Axes, heat: Heat) -> None:
    """Draw an ordered kernel with its colour bar."""
    n_rows, n_columns = heat.matrix.shape
    image = ax.imshow(
        heat.matrix,
        cmap=ListedColormap(list(ramp(SEQUENTIAL))),
        vmin=0,
        vmax=heat.brightest,
        extent=(0, n_columns, n_rows, 0),
        aspect=n_columns / n_rows,
        interpolation="nearest",
    )
    at, names = heat.column_ticks
    ax.set_xticks(at, tick_names(names), rotation=45, ha="right", rotation_mode="anchor")
    ax.set_yticks(heat.row_ticks[0], tick_names(heat.row_ticks[1]))
    ax.set(**HEAT_TITLES, frame_on=False)
    ax.tick_params(length=0)
    bar: Any = ax.figure.colorbar(image, ax=ax, label="Weight", shrink=0.6, aspect=16)
    bar.outline.set_visible(False)
