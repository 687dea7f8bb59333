"""The map of the cells."""

from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import numpy as np
from numpy.typing import NDArray

from cellsieve.compute import Executor
from cellsieve.errors import InputError, count
from cellsieve.plot.prepare import BeforeAfter, Color, Coloring, Rows, Scatter, fade_others
from cellsieve.results import ONE_GROUP, HiddenResult
from cellsieve.store import Data
from cellsieve_widgets.style import lean, set_visible, text

from .base import View, box
from .bridge import BokehPane
from .controls import Download, Legend
from .map_controls import MapControls
from .state import ViewState

if TYPE_CHECKING:
    from .canvas import Canvas

# Above this, a store's cell names are too many to read for the sake of a tooltip.
MAX_NAMES = 200_000


class EmbeddingView(View):
    """The cells on a map that can be coloured, zoomed and lassoed.

    Parameters
    ----------
    data
        An AnnData, the path of a zarr store, or a `ViewState` shared with other views.
    color
        An `obs` column or a gene. By default the HiDDEN score, or else the cell type.
    basis
        The `obsm` entry with the positions. By default a stored UMAP or t-SNE; where there is
        none, a UMAP is computed in the background and not kept in the data.
    layer
        Where to read the gene, such as "sift" for its filtered values.
    compare
        Show the cells before and after SiFT side by side.
    height
        The height of the map in pixels.
    executor
        Where passes over the data run. A `ViewState` brings its own.
    """

    def __init__(
        self,
        data: Data | ViewState,
        *,
        color: str | None = None,
        basis: str | None = None,
        layer: str | None = None,
        compare: bool = False,
        height: int = 420,
        executor: Executor | None = None,
    ) -> None:
        super().__init__(data, executor, "cs-embedding")
        state = self.state
        if compare and state.sift_key is None:
            raise InputError("compare=True needs a SiFT result in the data. Run cs.sift first.")
        if color is not None:
            state.color = state.reader.resolve(color, layer)
        self.controls = MapControls(state, basis, compare, self._invalidate)
        self._layouts, self._focused = self._new_fetcher(), self._new_fetcher()
        self.panes = [BokehPane(height), BokehPane(height)]
        self.legends = [Legend(self._pick_category), Legend(self._pick_category)]
        self._titles = [lean(widgets.HTML), lean(widgets.HTML)]
        self._maps = [box(pair, "cs-map") for pair in zip(self._titles, self.panes, strict=True)]
        self._canvases: list[Canvas] = []
        self._on_show: list[tuple[Scatter, Coloring, Any]] = []
        #: The cells that have a place on the map; None for all.
        self._drawn: NDArray[np.bool_] | None = None

        self.status = lean(widgets.HTML)
        self.clear_button = lean(widgets.Button, description="Clear selection")
        self.clear_button.on_click(lambda _: setattr(state, "selection", None))
        self.all_button = lean(widgets.Button, description="Show all cells")
        self.all_button.on_click(lambda _: setattr(state, "focus", None))
        self.png = Download("cells.png", self._png, self.jobs)
        self._keys = box(self.legends[:1], "cs-keys")
        self._stage = box([*self._maps, self._keys], "cs-stage")
        self._stage.layout = widgets.Layout(min_height=f"{height}px")
        footer = box([self.status, self.all_button, self.clear_button, self.png], "cs-bar")
        follows = ["selection", "color", "preview", "focus"]
        self._fill([self.controls, self._stage, footer], follows)

    def _draw(self) -> None:
        state, reader, controls = self.state, self.state.reader, self.controls
        self._instead(None)
        controls.follow()
        color, key = state.color, state.sift_key if controls.compare.value else None
        basis, genes = controls.basis.value or None, state.likely_genes
        scatters = self._layouts.get(
            (state.revision, key, basis),
            lambda: BeforeAfter(reader, key).scatters() if key else [reader.scatter(basis)],
            "Reading the map" if basis and not key else "Computing a UMAP",
        )

        def read_colors(color: Color | None = color) -> list[Coloring]:
            if key:
                return BeforeAfter(reader, key).colorings(color)
            return [reader.coloring(color, genes)]

        colorings = self.jobs.get((state.revision, key, color), read_colors, "Colouring the cells")
        in_front = self._in_front()
        if scatters is not None and colorings is not None and in_front is not None:
            self._show(scatters, [state.preview or coloring for coloring in colorings], in_front)
            self._share_drawn()
        # Faded until the new map is sent, since a lasso on the old one would be lost.
        is_waiting = scatters is None or colorings is None or in_front is None
        (self._stage.add_class if is_waiting else self._stage.remove_class)("cs-waiting")
        self._count()

    def _in_front(self) -> Rows | None:
        """Give the cells that are not faded, or None while they are being read."""
        state, focus = self.state, self.state.focus
        if focus is None:
            selection: Rows = state.selection
            return selection
        key = state.hidden_key or ""
        return self._focused.get(
            (state.revision, key, focus),
            lambda: HiddenResult.open(state.cells, key).comparison(*focus).rows,
            "Finding the cells",
        )

    def _count(self) -> None:
        selection, drawn, focus = self.state.selection, self._drawn, self.state.focus
        set_visible(self.all_button, focus)
        set_visible(self.clear_button, len(selection))
        if drawn is None or len(drawn) != self.state.cells.n_obs:
            drawn = np.ones(self.state.cells.n_obs, dtype=bool)
        cells = count(int(drawn.sum()), "cell")
        if focus is not None:
            names = [focus[1]] if focus[0] == ONE_GROUP else focus
            words = f"In front: {', '.join(names)} and its controls."
        elif len(selection):
            words = f"{drawn[selection].sum():,} of {cells} selected."
        else:
            words = f"{cells}. Drag to lasso some, scroll to zoom."
        self.status.value = text(words, "cs-help")

    def _select(self, cells: Any) -> None:
        with self.state.hold_trait_notifications():
            self._share_drawn()
            self.state.selection = cells

    def _share_drawn(self) -> None:
        """A selection's figures are those of the cells on this map."""
        if not np.array_equal(self.state.among, self._drawn):  # type: ignore[arg-type]
            self.state.among = self._drawn

    def _show(self, scatters: Any, colorings: list[Coloring], in_front: Rows) -> None:
        from .canvas import Canvas

        wanted = [(*pair, in_front) for pair in zip(scatters, colorings, strict=True)]
        if [*map(id, sum(wanted, ()))] == [*map(id, sum(self._on_show, ()))]:
            return
        self._on_show, is_pair = wanted, len(scatters) == 2
        self._drawn = None if scatters[0].is_placed.all() else scatters[0].is_placed
        self._canvases = self._canvases or [
            Canvas(p, self._select, self._names) for p in self.panes
        ]
        (self._stage.add_class if is_pair else self._stage.remove_class)("cs-pair")
        set_visible(self._maps[1], is_pair)
        self._keys.children = self.legends[: 1 if colorings[0] is colorings[-1] else 2]
        faded = fade_others(in_front, self.state.cells.n_obs)
        for side, (scatter, coloring, _) in enumerate(wanted):
            self._titles[side].value = text(scatter.title, "cs-heading") if is_pair else ""
            self._canvases[side].show(scatter, coloring, faded)
            self.legends[side].show(coloring, self._drawn)

    def _names(self, rows: Rows) -> NDArray[Any]:
        cells = self.state.cells
        if cells.location is not None and cells.n_obs > MAX_NAMES:
            return np.array([f"row {row}" for row in rows], dtype=object)
        return np.asarray(cells.obs_names[rows], dtype=object)

    def _pick_category(self, index: int, add: bool) -> None:
        coloring = self._on_show[0][1]
        is_missing = index == len(coloring.colors)
        chosen = np.isnan(coloring.values) if is_missing else coloring.values == index
        chosen &= self._on_show[0][0].is_placed
        if add:
            chosen[self.state.selection] = True
        is_again = np.array_equal(np.flatnonzero(chosen), self.state.selection)
        self._select(None if is_again and not add else chosen)

    def _png(self) -> bytes:
        from cellsieve.plot.draw import draw_cells, png

        if not self._on_show:
            raise InputError("There is no map to save yet.")
        scatters, colorings, selections = zip(*self._on_show, strict=True)
        faded = fade_others(selections[0], self.state.cells.n_obs)
        windows = [canvas.window for canvas in self._canvases[: len(scatters)]]

        def draw(figure: Any) -> None:
            axes = figure.subplots(1, len(scatters), squeeze=False)[0]
            draw_cells(list(axes), scatters, colorings, faded, windows)

        return png((2 + 4.5 * len(scatters), 4.6), draw)
