"""The panels docked beside the linked views."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import ipywidgets as widgets
import traitlets

import cellsieve as cs
from cellsieve.compute import Executor
from cellsieve.errors import count, listing
from cellsieve.store import Data, unfinished_keys

from .jobs import JobBar
from .panels import HiddenPanel, SiftPanel
from .style import group, lean, link, notice, set_visible, stylesheet, text
from .views import EmbeddingView, KernelView, MarkerView, ScoreView, SelectionView, ViewState
from .views.controls import Download


class Workbench(widgets.VBox):  # type: ignore[misc]
    """Run HiDDEN and SiFT and explore their results, by pointing and looking.

    Parameters
    ----------
    data
        An AnnData, or the path of an AnnData zarr store. Results are added to it.
    executor
        Where runs go: `None` for threads, or `cellsieve_scale.connect(...)` for a cluster.

    Attributes
    ----------
    selection
        The row positions of the lassoed cells, for ``adata[workbench.selection]``. It can be
        observed, and set from positions, a boolean mask or None.
    hidden, sift
        The two panels.
    embedding, scores, markers, selected, kernel
        The views.
    """

    # Not traitlets.Any, which lets None past the validator.
    selection: Any = traitlets.TraitType(None)

    def __init__(self, data: Data, *, executor: Executor | None = None) -> None:
        super().__init__()
        self.state = state = ViewState(data, executor)
        self.hidden, self.sift = HiddenPanel(state), SiftPanel(state)
        self.embedding = EmbeddingView(state, height=380)
        self.scores, self.markers = ScoreView(state), MarkerView(state)
        self.selected, self.kernel = SelectionView(state), KernelView(state)

        self.dock = _tabs({"Find affected cells": self.hidden, "Remove a signal": self.sift})
        self.details = _tabs(
            {
                "Scores": self.scores,
                "Markers": self.markers,
                "Selection": self.selected,
                "Kernel": self.kernel,
            }
        )
        self._errors, self.unfinished = JobBar(), lean(widgets.HTML)
        stage = group([self.embedding, self.details], "cs-main")
        body = widgets.Box([self.dock.add_class("cs-dock"), stage]).add_class("cs-bench")
        self.children = [stylesheet(), self._header(), self._errors, self.unfinished, body]
        self.add_class("cs-root").add_class("cs-workbench")

        if state.sift_key and not state.hidden_key:
            _open(self.dock, self.sift)
            _open(self.details, self.kernel)
        self._is_setting = False
        self._take_selection()
        state.observe(self._take_selection, "selection")
        state.observe(self._open_run, "revision")
        self._name_unfinished()
        state.observe(self._name_unfinished, "revision")

    def refresh(self) -> None:
        """Read the data again, after it was changed outside the workbench."""
        self.state.refresh()

    def wait(self) -> None:
        """Block until the runs and the visible views have finished their background work."""
        self.hidden.wait()
        self.sift.wait()
        self.state.wait()

    @traitlets.validate("selection")
    def _through_the_views(self, proposal: Any) -> Any:
        """The views' state checks a selection and turns it into row positions."""
        if proposal.value is not self.state.selection:
            self._is_setting = True
            try:
                self.state.selection = proposal.value
            finally:
                self._is_setting = False
        return self.state.selection

    def _take_selection(self, _change: object = None) -> None:
        if not self._is_setting:
            self.selection = self.state.selection
        if len(self.state.selection):
            _open(self.details, self.selected)

    def _open_run(self, _change: object) -> None:
        key = self.state.latest_key
        if key is not None:
            _open(self.details, self.kernel if key == self.state.sift_key else self.scores)

    def _name_unfinished(self, _change: object = None) -> None:
        """A page that is reloaded or closed takes its run with it."""
        location = self.state.cells.location
        keys = [] if location is None else unfinished_keys(location)
        words = (
            f"The run {listing(keys)} has not finished: it was stopped, or is going on elsewhere. "
            "Run it with the same settings and name to resume."
        )
        self.unfinished.value = notice(words, "warning") if keys else ""
        set_visible(self.unfinished, keys)

    def _header(self) -> widgets.VBox:
        cells, dashboard = self.state.cells, self.state.executor.dashboard_link
        name = f"{str(cells.location).rpartition('/')[2]} · " if cells.location else ""
        size = f"{count(cells.n_obs, 'cell')} × {count(cells.n_vars, 'gene')}"
        title = lean(
            widgets.HTML,
            text("cellsieve", "cs-brand")
            + text(name + size, "cs-help")
            + (link("Dask dashboard", dashboard) if dashboard else ""),
        )
        reread = lean(
            widgets.Button,
            description="Reread data",
            tooltip="Show columns and results that were added elsewhere",
        )
        reread.on_click(self._reread)
        # The page waits for its report, so that takes a stored map and computes none.
        report = partial(cs.report, umap=False, executor=self.state.executor)
        self.report = self._download("report.html", "Report", report)
        self.cells_csv = self._download("cells.csv", "Table of cells", cs.export)
        return group([title, self.report, self.cells_csv, reread], "cs-header")

    def _download(self, name: str, label: str, write: Callable[[Data, Path], None]) -> Download:
        def content() -> bytes:
            self._errors.clear()
            with TemporaryDirectory(prefix="cellsieve-") as folder:
                write(self.state.data, file := Path(folder, name))
                return file.read_bytes()

        button = Download(name, content, self._errors)
        button.label = label
        return button

    def _reread(self, _button: object) -> None:
        self._errors.clear()
        with self._errors.reporting():
            self.refresh()


def _tabs(pages: dict[str, widgets.Widget]) -> widgets.Tab:
    tabs: widgets.Tab = widgets.Tab(list(pages.values()), titles=list(pages)).add_class("cs-tabs")
    return tabs


def _open(tabs: widgets.Tab, page: widgets.Widget) -> None:
    tabs.selected_index = tabs.children.index(page)
