"""One zoomable map of the cells: dots when few are in sight, an image when many are."""

from collections.abc import Callable
from typing import Any

import holoviews as hv
import numpy as np
from bokeh import events, models
from bokeh.core.property.descriptors import UnsetValueError
from numpy.typing import NDArray

from cellsieve.plot.prepare import BLUE, INK, Coloring, Rows, Scatter, Window, dot_size

from .bridge import BokehPane
from .charts import blend_in, styled

MAX_DOTS = 15_000
# With fewer cells than this in sight, single pixels are too faint, so each is drawn 2 × 2.
DENSE = 300_000
SIZE_UNTIL_MEASURED = (440, 640)


class Canvas:
    """Draw cells in a pane, and draw them again whenever the user zooms.

    Parameters
    ----------
    on_lasso
        Called with the rows inside each lasso.
    cell_names
        Gives the names of some rows, for the tooltip.
    """

    def __init__(
        self,
        pane: BokehPane,
        on_lasso: Callable[[Rows], None],
        cell_names: Callable[[Rows], NDArray[Any]],
    ) -> None:
        self._pane, self._on_lasso, self._cell_names = pane, on_lasso, cell_names
        self.scatter: Scatter | None = None
        self._frames = hv.streams.Pipe()
        pane.after_patch = self._follow

    def show(self, scatter: Scatter, coloring: Coloring, faded: NDArray[np.bool_]) -> None:
        """Draw the cells. The zoom is kept for as long as their positions are the same."""
        with self._pane.updating():
            self.coloring, self._faded = coloring, faded
            if scatter is self.scatter:
                self._name_values()
                self._frames.send(self._frame(scatter))
                return
            self.scatter, self.window, self._size = scatter, scatter.extent, SIZE_UNTIL_MEASURED
            self._formats: dict[str, Any] = {
                "@image": models.CustomJSHover(code="return shades[value]"),
                "@value": models.CustomJSHover(
                    code="return levels[value] ?? +value.toPrecision(4)"
                ),
            }
            self._name_values()
            self._frames = hv.streams.Pipe(data=self._frame(scatter))
            self._pane.show(hv.DynamicMap(lambda data: data, streams=[self._frames]), self._setup)

    def _name_values(self) -> None:
        """Give the tooltips the words for the numbers that the browser holds."""
        self._formats["@image"].args = {"shades": self.coloring.shade_names}
        self._formats["@value"].args = {"levels": list(self.coloring.categories or ())}

    def _frame(self, scatter: Scatter) -> Any:
        coloring, window = self.coloring, self.window
        self._is_complete = len(scatter.x) <= MAX_DOTS
        rows = scatter.rows_in(scatter.extent if self._is_complete else window)
        image = np.zeros((2, 2), dtype=np.uint16)
        if len(rows) > MAX_DOTS:
            grain = 1 if len(rows) > DENSE else 2
            shape = (self._size[0] // grain, self._size[1] // grain)
            image = scatter.image(rows, coloring, self._faded, window, shape)
            rows = rows[:0]
        rows, shades = scatter.dots(rows, coloring, self._faded)
        dots = {
            "x": scatter.x[rows],
            "y": scatter.y[rows],
            # HoloViews takes integers that are all alike for one RGBA colour.
            "shade": shades.astype(np.float32),
            "value": coloring.values[rows],
            "cell": self._cell_names(rows),
        }
        bounds = (window.left, window.bottom, window.right, window.top)
        palette = coloring.palette
        shared = {
            "cmap": palette,
            "clim": (-0.5, len(palette) - 0.5),
            "default_tools": [],
            "apply_ranges": False,
        }
        pixels = styled(hv.Image(image[::-1], bounds=bounds), **shared)
        points = styled(
            hv.Points(dots, vdims=["shade", "value", "cell"]),
            color="shade",
            size=dot_size(len(rows)),
            line_color=None,
            tools=[models.HoverTool(tooltips=[("Cell", "@cell")], visible=False)],
            **shared,
        )
        return styled(
            pixels * points,
            lod={"threshold": None},
            xaxis=None,
            yaxis=None,
            responsive=True,
            default_tools=[],
            apply_ranges=False,
        )

    def _setup(self, figure: Any) -> None:
        blend_in(figure)
        figure.grid.visible = False
        left, right, bottom, top = self.window
        # Past this zoom, float32 cannot tell one pixel from the next.
        for axis, start, end in (("x_range", left, right), ("y_range", bottom, top)):
            closest = 1e-4 * max(end - start, abs(start), abs(end))
            span = models.Range1d(start=start, end=end, max_interval=4 * (end - start))
            span.min_interval = min(closest, end - start)
            setattr(figure, axis, span)
        pixels, points = figure.renderers
        lasso = models.LassoSelectTool(renderers=[], continuous=False, description="Lasso")
        lasso.overlay.update(fill_color=BLUE, fill_alpha=0.1, line_color=INK, line_width=1.5)
        wheel = models.WheelZoomTool(description="Zoom by scrolling")
        on_cell = models.HoverTool(
            renderers=[points],
            tooltips=[("Cell", "@cell"), ("Value", "@value{name}")],
            formatters=self._formats,
            limit=1,
            visible=False,
        )
        on_pixel = models.HoverTool(
            renderers=[pixels],
            tooltips=[("Cells here", "@image{name}")],
            formatters=self._formats,
            filters={"@image": models.CustomJS(code="export default (a, t, {value}) => value > 0")},
            visible=False,
        )
        pan, reset = models.PanTool(description="Move"), models.ResetTool(description="Show all")
        figure.toolbar.update(
            tools=[lasso, pan, wheel, reset, on_cell, on_pixel],
            active_drag=lasso,
            active_scroll=wheel,
        )
        figure.update(toolbar_location="left", min_border=2)
        figure.on_event(events.SelectionGeometry, self._lassoed)

    def _lassoed(self, event: Any) -> None:
        if event.final and self.scatter is not None:
            self._on_lasso(self.scatter.rows_in_lasso(event.geometry["x"], event.geometry["y"]))

    def _follow(self) -> None:
        """Draw what the browser's latest zoom or size has brought into sight."""
        figure, before = self._pane.figure, (self.window, self._size)
        x, y = figure.x_range, figure.y_range
        self.window = Window(x.start, x.end, y.start, y.end)
        try:
            self._size = (max(figure.inner_height, 50), max(figure.inner_width, 50))
        except UnsetValueError:
            self._size = SIZE_UNTIL_MEASURED
        if (self.window, self._size) != before and not self._is_complete and self.scatter:
            self._frames.send(self._frame(self.scatter))
