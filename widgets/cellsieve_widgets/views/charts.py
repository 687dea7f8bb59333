"""The look that every HoloViews chart in the views shares."""

from collections.abc import Callable, Sequence
from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh
from bokeh.models import FixedTicker, HoverTool, PlainText

from cellsieve.plot.prepare import INK, RED, shorten

from .bridge import BokehPane

FONT = "system-ui, sans-serif"
LETTERS_ACROSS = 36
DASHED = {"color": RED, "line_dash": "dashed", "line_width": 1.5}
STILL = {
    "toolbar": None,
    "show_legend": False,
    "show_grid": True,
    "gridstyle": {"grid_line_color": INK, "grid_line_alpha": 0.15},
    "responsive": True,
}

Names = tuple[Sequence[float], Sequence[str]]


def styled(element: Any, **options: Any) -> Any:
    """Set options for Bokeh, whichever back end the user's own HoloViews is on."""
    return element.opts(backend="bokeh", **options)


def hover(*lines: tuple[str, str]) -> HoverTool:
    """Build a tooltip. Bokeh shows the columns that it names as text, never as HTML."""
    return HoverTool(tooltips=list(lines), visible=False)


def blend_in(figure: Any) -> None:
    """Let the page show through a figure, and draw its axes in a grey that any theme can bear."""
    figure.update(background_fill_color=None, border_fill_color=None, outline_line_color=None)
    figure.sizing_mode = "stretch_both"
    figure.toolbar.logo = None
    for axis in figure.axis:
        axis.update(
            axis_line_color=INK,
            axis_line_alpha=0.5,
            major_tick_line_color=None,
            minor_tick_line_color=None,
            major_label_text_color=INK,
            major_label_text_font=FONT,
            major_label_text_font_size="11px",
            major_label_standoff=0,
            axis_label_text_color=INK,
            axis_label_text_font=FONT,
            axis_label_text_font_size="12px",
            axis_label_text_font_style="normal",
        )


def name_ticks(axis: Any, at: Sequence[float], names: Sequence[str]) -> None:
    """Put names from the data on an axis, where Bokeh would otherwise read $$…$$ as TeX."""
    axis.ticker = FixedTicker(ticks=list(at))
    axis.major_label_overrides = {
        position: PlainText(text=shorten(name)) for position, name in zip(at, names, strict=True)
    }


def draw(
    pane: BokehPane,
    layers: Sequence[Any],
    *,
    x_names: Names | None = None,
    y_names: Names | None = None,
    setup: Callable[[Any], None] = lambda _: None,
    **options: Any,
) -> Callable[[Sequence[Any]], None]:
    """Show layers as one chart. The function returned swaps in new layers of the same kinds."""

    def finish(figure: Any) -> None:
        blend_in(figure)
        figure.toolbar.active_drag = None
        if x_names is not None:
            name_ticks(figure.xaxis[0], *x_names)
            if len(x_names[1]) * max(map(len, x_names[1]), default=0) > LETTERS_ACROSS:
                figure.xaxis.major_label_orientation = 0.9
            figure.xgrid.visible = False
        if y_names is not None:
            name_ticks(figure.yaxis[0], *y_names)
            figure.ygrid.visible = False
        setup(figure)

    def overlay(data: Sequence[Any]) -> Any:
        bare = [styled(layer, default_tools=[]) for layer in data]
        return styled(hv.Overlay(bare), default_tools=[], **STILL | options)

    def swap(new_layers: Sequence[Any]) -> None:
        with pane.updating():
            frames.send(new_layers)

    frames = hv.streams.Pipe(data=layers)
    pane.show(hv.DynamicMap(overlay, streams=[frames]), finish)
    return swap
