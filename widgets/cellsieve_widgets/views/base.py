"""What every view does: follow the shared state, work only while visible, and show its errors."""

from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from html import escape
from typing import Any, TypeVar

import ipywidgets as widgets
import traitlets

from cellsieve.compute import Executor
from cellsieve.errors import Cancelled, InputError
from cellsieve.plot.prepare import shorten
from cellsieve.store import Data
from cellsieve_widgets.jobs import JobBar
from cellsieve_widgets.scripted import Scripted
from cellsieve_widgets.style import Kind, lean, notice, plain_layout, set_visible, stylesheet, text

from .bridge import DRAWING, BokehPane, web_asset
from .state import ViewState

T = TypeVar("T")


class Sensor(Scripted):
    """Knows whether its view is on the page and outside any closed tab."""

    _esm = web_asset("sensor.js")
    shown = traitlets.Bool(False).tag(sync=True)


class Fetcher(JobBar):
    """Gets one thing that a view needs, in the background, and keeps the last one."""

    def __init__(self, executor: Executor, on_arrival: Callable[[], None]) -> None:
        super().__init__(executor)
        self._on_arrival = on_arrival
        self._request: Hashable = None
        self._result: Any = None
        self.retry_button = lean(widgets.Button, description="Try again")
        set_visible(self.retry_button, False)
        self.retry_button.on_click(self._retry)
        self.children: Sequence[widgets.Widget] = [*self.children, self.retry_button]

    def get(self, request: Hashable, work: Callable[[], T], title: str) -> T | None:
        """Return what `work` gave for this request, or start it and return None."""
        if request != self._request:
            self._request, self._result = request, None
            self.run(work, self._arrived, title=title)
        result: T | None = self._result
        return result

    def drop(self) -> None:
        """Stop and forget the last request."""
        self._request = self._result = None
        self.cancel()
        self.clear()

    def show_error(self, error: BaseException) -> None:
        if self._request is None and isinstance(error, Cancelled):  # It was dropped.
            return
        super().show_error(error)
        set_visible(self.retry_button, True)

    def clear(self) -> None:
        super().clear()
        set_visible(self.retry_button, False)

    def _arrived(self, result: Any) -> None:
        self._result = result
        self._on_arrival()

    def _retry(self, _: object) -> None:
        self._request = None
        self.clear()
        self._on_arrival()


class View(widgets.VBox):  # type: ignore[misc]
    """A box that draws itself from a `ViewState`. A subclass fills it and writes `_draw`."""

    def __init__(self, data: Data | ViewState, executor: Executor | None, css_class: str) -> None:
        super().__init__(layout=plain_layout())
        self.state = data if isinstance(data, ViewState) else ViewState(data, executor)
        self.state.views.add(self)
        self.add_class("cs-root").add_class("cs-view").add_class(css_class)
        self.hint = lean(widgets.HTML)
        self._sensor = lean(Sensor).add_class("cs-sensor")
        self._sensor.observe(lambda _: self._draw_if_due(), "shown")
        self._bars: list[JobBar] = []
        self._is_stale, self._is_awaited, self._is_quiet = True, False, False
        self.jobs = self._new_fetcher()

    @property
    def selection(self) -> Any:
        """The row positions of the selected cells. Observe it on `state`."""
        return self.state.selection

    @selection.setter
    def selection(self, cells: Any) -> None:
        self.state.selection = cells

    def wait(self) -> None:
        """Draw now, visible or not, and block until the background work has finished."""
        self._is_awaited = True
        try:
            self._draw_if_due()
            self.finish()
        finally:
            self._is_awaited = False

    def finish(self) -> None:
        """Block until the background work that has started has finished."""
        while running := [bar for bar in self._bars if bar.running]:
            running[0].wait()

    def _draw(self) -> None:
        raise NotImplementedError

    def _new_fetcher(self) -> Fetcher:
        fetcher = Fetcher(self.state.executor, self._invalidate)
        self._bars.append(fetcher)
        return fetcher

    def _fill(
        self, content: Sequence[widgets.Widget], follows: Sequence[str], *, with_jobs: bool = True
    ) -> None:
        """Set the content, and the traits of the state that it depends on."""
        self.body = box(content, "cs-body")
        jobs = box(self._bars if with_jobs else [], "cs-jobs")
        self.children = [stylesheet(), self._sensor, self.hint, jobs, self.body]
        set_visible(self.body, False)
        self.state.observe(self._invalidate, ["revision", *follows])

    def _follow_run(self, method: str, key: str | None) -> None:
        """Put the run that the user named on show, after checking that it is there."""
        if key is not None:
            self.state.cells.result(key, method)
            setattr(self.state, f"{method}_key", key)

    def _await_data(self) -> None:
        """Fade what is on show, since it is no longer what the controls say."""
        self.hint.value = ""
        self.body.add_class("cs-waiting")

    def _instead(self, message: str | None, kind: Kind = "info") -> None:
        """Show a message in place of the content, or with None the content."""
        self.hint.value = notice(message, kind) if message else ""
        self.body.remove_class("cs-waiting")
        set_visible(self.body, message is None)

    def _invalidate(self, _: object = None) -> None:
        if not self._is_quiet:
            self._is_stale = True
            self._draw_if_due()

    def _draw_if_due(self) -> None:
        with DRAWING:
            if self._is_stale and (self._sensor.shown or self._is_awaited):
                self._is_stale = False
                with self.jobs.reporting(), self._quietly():
                    self._draw()

    @contextmanager
    def _quietly(self) -> Iterator[None]:
        """Let the view set its own controls without answering them as it would a user."""
        before, self._is_quiet = self._is_quiet, True
        try:
            yield
        finally:
            self._is_quiet = before


def or_refusal(work: Callable[[], T]) -> T | InputError:
    """Return a refusal, where that is a finding about the data and no failure to read it."""
    try:
        return work()
    except InputError as error:
        return error


def box(children: Sequence[widgets.Widget], css_class: str) -> widgets.Box:
    """Group widgets, for the stylesheet to lay out."""
    return lean(widgets.Box, list(children), _dom_classes=[css_class])


class Card(widgets.Box):  # type: ignore[misc]
    """A chart under its heading and a line of help."""

    def __init__(self, title: str, height: int) -> None:
        self._title, self._caption, self.pane = title, lean(widgets.HTML), BokehPane(height)
        super().__init__([self._caption, self.pane], layout=plain_layout())
        self.add_class("cs-card")

    def explain(self, about: str, key: Mapping[str, str] | None = None) -> None:
        """Write the help, and name the chart's colours."""
        swatches = " ".join(
            f'<span class="cs-inline-key"><span class="cs-swatch" style="background:{color}">'
            f"</span>{escape(shorten(name, 40))}</span>"
            for color, name in (key or {}).items()
        )
        self._caption.value = text(self._title, "cs-heading") + text(about, "cs-help") + swatches


def offer(dropdown: widgets.Dropdown, options: Sequence[tuple[str, Any]], wanted: Any) -> None:
    """Set a dropdown's options, and choose `wanted` if it is one, or else the first."""
    if tuple(options) != tuple(dropdown.options):
        dropdown.options = tuple(options)
    values = [value for _, value in options]
    if values:
        dropdown.index = values.index(wanted) if wanted in values else 0
