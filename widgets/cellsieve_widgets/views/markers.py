"""The genes that mark the affected cells."""

from functools import partial

import ipywidgets as widgets

from cellsieve.compute import Executor
from cellsieve.errors import count
from cellsieve.plot.prepare.volcano import Markers, clearest, find_markers, volcano_points
from cellsieve.store import Data
from cellsieve_widgets.style import lean, notice, set_visible

from .base import Card, View, box
from .comparisons import ComparisonChoice
from .controls import Download, csv_bytes
from .gene_table import GENE, P_ADJUSTED, SHARE_REST, GeneTable
from .state import ViewState
from .table import Column


class MarkerView(View):
    """The markers of a HiDDEN run, as a sortable table and a volcano plot.

    A click on a gene colours a linked map. If the data holds no markers for the run's present
    labels, :func:`cellsieve.markers` runs in the background and stores them.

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
        self.comparison = ComparisonChoice(self.state)
        self.outcome = lean(widgets.HTML)
        self.genes = GeneTable(self.state)
        self.volcano = Card("Effect and significance", 280)
        self.csv = Download("markers.csv", lambda: csv_bytes(self.genes.genes), self.jobs)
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
        work = partial(state.in_turn, partial(find_markers, state.cells, key, state.executor))
        found = self.jobs.get((state.revision, key), work, "Finding markers")
        if found is None:
            self._await_data()
            return
        self._instead(None)
        position = self.comparison.follow(found.summary, clearest(found.summary))
        row = found.summary.iloc[position]
        for part in (self._cards, self._files, self.genes.search):
            set_visible(part, not row["not_tested"])
        if row["not_tested"]:
            self.outcome.value = notice(f"There are no markers: {row['not_tested']}.")
            return
        self.outcome.value = notice(
            f"The {row['n_affected']:,} affected cells have {count(row['n_markers'], 'marker')} at "
            f"adjusted p < {found.alpha:g}; the original labels miss {row['n_only_refined']:,}. "
            "Click a gene to map it."
        )
        self._show(found, position)

    def _show(self, found: Markers, position: int) -> None:
        from .volcano_chart import volcano

        columns = [
            GENE,
            Column("effect", "Effect", f"The {found.effect_unit}, affected over the rest", ".2f"),
            P_ADJUSTED,
            Column("share", "In affected", "The share of the affected cells with any", ".0%"),
            SHARE_REST,
        ]
        genes = found.of(position)
        self.genes.show(genes, columns, found.layer)
        self._points = volcano_points(genes)
        volcano(self.volcano, self._points, found, self.genes.color_by)
        self._title, self._drawn = self.comparison.label, found

    def _png(self) -> bytes:
        from cellsieve.plot.axes import chart_axes, png
        from cellsieve.plot.volcano import draw_volcano

        return png(
            (5.5, 4.6),
            lambda figure: draw_volcano(
                chart_axes(figure.subplots(), (0, 0)), self._points, self._drawn, self._title
            ),
        )
