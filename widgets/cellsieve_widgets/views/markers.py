"""The genes that mark the affected cells."""

from functools import partial

import ipywidgets as widgets

import cellsieve as cs
from cellsieve.compute import Executor, notify
from cellsieve.errors import InputError
from cellsieve.plot.prepare import clearest, side_of, volcano_points
from cellsieve.reporting import Variable, arguments_of
from cellsieve.results import MarkersResult
from cellsieve.store import Data, open_cells
from cellsieve_widgets.style import lean, notice, set_visible, text
from cellsieve_widgets.wording import in_form_words

from .base import Card, View, box
from .comparisons import ComparisonChoice
from .controls import Download, csv_bytes
from .gene_table import GENE, P_ADJUSTED, SHARE_REST, GeneTable
from .state import ViewState
from .table import Column

_TESTS = {
    "controlled": "The test allows for donors, depth, covariates and learnt labels.",
    "wilcoxon": "This is the paper’s Wilcoxon test, which takes cells as replicates.",
    "t-test": "This is the paper’s t-test within each sample, which takes cells as replicates.",
}


class MarkerView(View):
    """The markers of a HiDDEN run, as a sortable table and a volcano plot.

    A click on a gene colours a linked map. If the data holds no markers for the run's present
    labels, :func:`cellsieve.markers` runs in the background, with the settings of any earlier
    markers, and stores them.

    Parameters
    ----------
    data
        An AnnData, the path of a zarr store, or a `ViewState` shared with other views.
    key
        The run of :func:`cellsieve.hidden`. By default, the one in the data.
    executor
        Where passes over the data run. A `ViewState` brings its own.
    """

    def __init__(
        self, data: Data | ViewState, key: str | None = None, *, executor: Executor | None = None
    ) -> None:
        super().__init__(data, executor, "cs-markers")
        self._follow_run("hidden", key)
        self.comparison = ComparisonChoice(self.state, self._invalidate)
        self.outcome = lean(widgets.HTML)
        self.genes = GeneTable(self.state)
        self.volcano = Card("Effect and significance", 280)
        self.csv = Download("markers.csv", lambda: csv_bytes(self.genes.table.frame), self.jobs)
        self.png = Download("markers.png", self._png, self.jobs)
        self._files = box([self.csv, self.png], "cs-files")
        self._cards = box([self.genes, self.volcano], "cs-cards")
        bar = box([self.comparison, self.genes.search, self._files], "cs-bar")
        self._fill([bar, self.outcome, self._cards], ["hidden_key", "comparison"])

    def _draw(self) -> None:
        state, key = self.state, self.state.hidden_key
        if key is None:
            self._instead("Markers appear here once HiDDEN has run.")
            return
        work = partial(state.in_turn, partial(_current_markers, state.data, key, state.executor))
        found = self.jobs.get((state.revision, key), work, "Finding markers")
        if found is None:
            self._await_data()
            return
        self._instead(None)
        position = self.comparison.follow(found.summary, clearest(found.summary))
        row = found.summary.iloc[position]
        for part in (self._cards, self._files, self.genes.search):
            set_visible(part, not row["not_tested"])
        self.outcome.value = notice(in_form_words(found.describe(position)))
        if row["not_tested"]:
            return
        about = f"{_TESTS[found.params['method']]} Click a gene to map it."
        self.outcome.value += text(about, "cs-help")
        self._show(found, position)

    def _show(self, found: MarkersResult, position: int) -> None:
        from .volcano_chart import volcano

        side = side_of(found.summary["state"][position])
        columns = [
            GENE,
            Column("effect", "Effect", f"The {found.effect_unit}, {side} over the rest", ".2f"),
            P_ADJUSTED,
            Column("share", f"In {side}", f"The share of the {side} cells with any", "%"),
            SHARE_REST,
        ]
        genes = found.genes_of(position)
        self.genes.show(genes, columns, found.input.layer)
        self._points = volcano_points(genes)
        volcano(self.volcano, self._points, found, self.genes.color_by)
        self._title, self._drawn = self.comparison.label, found

    def _png(self) -> bytes:
        from cellsieve.plot.draw import chart_axes, draw_volcano, png

        return png(
            (5.5, 4.6),
            lambda figure: draw_volcano(
                chart_axes(figure.subplots(), (0, 0)), self._points, self._drawn, self._title
            ),
        )


def _current_markers(data: Data, key: str, executor: Executor) -> MarkersResult:
    """Open a run's markers, first finding them, by the same test as before, if need be."""
    cells = open_cells(data)
    found, arguments = MarkersResult.of_run(cells, key), {}
    if found is not None:
        if not (change := found.outdated()):
            if note := found.input_note():
                notify(note)
            return found.loaded()
        stored = arguments_of(found.record, cells)
        arguments = {name: stored[name] for name in ("method", "alpha", "mask_var", "normalize")}
        arguments["layer"] = found.input.layer or "X"
        if isinstance(arguments["mask_var"], Variable):
            raise InputError(
                f"The markers are out of date: {change}. Their genes were chosen in Python, so "
                "call cs.markers again there."
            )
    cs.markers(data, key, **arguments, executor=executor)
    return MarkersResult.open(cells, MarkersResult.default_key(key)).loaded()
