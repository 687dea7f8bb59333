"""The row of choices above the map of the cells."""

from collections.abc import Callable

import ipywidgets as widgets

from cellsieve.errors import not_found
from cellsieve.plot.prepare import Color
from cellsieve_widgets.style import lean, set_visible, text

from .base import offer
from .controls import GeneSearch
from .state import ViewState

COMPUTED = ""


class MapControls(widgets.Box):  # type: ignore[misc]
    """Choose the colouring, which every linked view shares, and this view's own map."""

    def __init__(
        self, state: ViewState, basis: str | None, compare: bool, on_change: Callable[[], None]
    ) -> None:
        self._state, self._revision, self._is_following = state, state.revision, False
        self._picked: Color | None = None
        self._before_typing: Color | None = None
        self.color = lean(
            widgets.Dropdown, description="Colour by", tooltip="A column of the cells"
        )
        self.gene = GeneSearch(lambda: state.cells.genes(self.layer.value or None), self._typed)
        self.message = lean(widgets.HTML)
        self.layer = lean(
            widgets.Dropdown, description="in", tooltip="Where the gene's values are read"
        )
        self.basis = lean(
            widgets.Dropdown, description="Map", tooltip="Where the positions come from"
        )
        self.compare = lean(
            widgets.Checkbox, compare, description="Before and after SiFT", indent=False
        )
        super().__init__(
            [self.color, self.gene, self.layer, self.basis, self.compare, self.message]
        )
        self.add_class("cs-bar")

        keys = state.cells.keys("obsm")
        if basis is not None and basis not in keys:
            if f"X_{basis}" not in keys:
                raise not_found("obsm entry", basis, keys)
            basis = f"X_{basis}"
        self._read_choices(basis)
        self.follow()
        self.color.observe(self._pick_column, "value")
        self.layer.observe(self._pick_layer, "value")
        for control in (self.basis, self.compare):
            control.observe(lambda _: on_change(), "value")
        state.observe(self._leave_comparing, "focus")

    def follow(self) -> None:
        """Show what the state holds now."""
        state, color = self._state, self._state.color
        self._is_following = True
        try:
            if self._revision != state.revision:
                self._revision = state.revision
                self._read_choices(self.basis.value)
                if state.latest_key is not None or state.sift_key is None:
                    self.compare.value = state.sift_key is not None and (
                        state.latest_key == state.sift_key
                    )
            is_gene = color is not None and color.is_gene
            gene = [(f"{color.name} (gene)", color)] if is_gene else []
            columns = [(name, Color(name)) for name in self._columns]
            offer(self.color, [*gene, *columns, ("(nothing)", None)], color)
            if is_gene:
                offer(self.layer, self.layer.options, color.layer or "")
            if color != self._picked:  # Otherwise the user may still be typing.
                self._picked = self._before_typing = color
                self.gene.value = self.message.value = ""
        finally:
            self._is_following = False
        # raw has genes of its own, so it must be chosen before one of them can be typed.
        is_choice = (is_gene or "raw" in self._layers) and len(self.layer.options) > 1
        set_visible(self.layer, is_choice and not self.compare.value)
        set_visible(self.basis, not self.compare.value)
        set_visible(self.compare, state.sift_key is not None)

    def _leave_comparing(self, _: object) -> None:
        """A cell type of a HiDDEN run is shown on the one map, not on a filter's two."""
        if self._state.focus is not None:
            self.compare.value = False

    def _read_choices(self, basis: str | None) -> None:
        cells, reader = self._state.cells, self._state.reader
        self._columns = cells.keys("obs")
        maps, others = reader.bases()
        bases = [(key, key) for key in maps] + [("UMAP, computed", COMPUTED)]
        offer(self.basis, bases + [(key, key) for key in others], basis)
        self._layers = reader.gene_layers()
        layers = [("X", "")] * cells.has_x + [(key, key) for key in self._layers]
        offer(self.layer, layers, self.layer.value)
        set_visible(self.gene, bool(layers))

    def _pick_column(self, _: object) -> None:
        if not self._is_following:
            self._state.color = self.color.value

    def _typed(self, gene: str | None) -> None:
        """On the way to CD45 the text is CD4, whose colours must not stay."""
        if self._is_following:
            return
        typed, self.message.value = self.gene.value.strip(), ""
        if gene is not None:
            self._picked = self._state.color = Color(gene, True, self.layer.value or None)
        elif typed:
            hint = "Choose one of the list." if self.gene.options else "Try its official symbol."
            self.message.value = text(f"No gene is called “{typed}”. {hint}", "cs-help")
            self._picked = self._state.color = self._before_typing
        else:
            self._before_typing = self._picked

    def _pick_layer(self, _: object) -> None:
        if not self._is_following and (color := self._state.color) is not None and color.is_gene:
            self._picked = self._state.color = color._replace(layer=self.layer.value or None)
