"""What the condition is tested against: controls, a trend, or its effect at a reference level."""

from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

from cellsieve.errors import count
from cellsieve.results import as_list, level_name, matching_levels

from .. import guesses
from ..catalog import Catalog, Column
from ..style import lean, set_visible
from ..wording import LABELS, VALUES
from .fields import Checks, Choice, Field, Options


def level_options(column: Column | None) -> Options:
    """List a column's levels, each with its number of cells."""
    return [(level, count(n, "cell")) for level, n in column.counts.items()] if column else []


class Controls(Checks):
    """The control levels. Reads as None for a trend, which only an ordered column is offered."""

    def __init__(self, column: Callable[[], Column | None]) -> None:
        self._column = column
        self.trend = lean(widgets.Checkbox, description=VALUES["control"][None], indent=False)
        super().__init__(
            LABELS["control"],
            "",
            lambda: level_options(column()),
            ask="Tick the level that is the control.",
        )
        self.children = (self.control, self.trend, self.help)
        self.trend.observe(self._switch, "value")
        self._switch()

    def read(self) -> Any:
        return None if self.trend.value else super().read()

    def write(self, value: Any) -> None:
        super().write(value)
        self.trend.value = value is None
        self._switch()

    def refresh(self) -> None:
        is_trend = self.trend.value
        super().refresh()
        self.trend.value = is_trend

    def _switch(self, _change: object = None) -> None:
        column, is_trend = self._column(), self.trend.value
        set_visible(self.trend, is_trend or (column and column.is_ordered))
        (self.add_class if is_trend else self.remove_class)("cs-trend")
        self.explain(
            "Does a state’s share rise with the condition?"
            if is_trend
            else "The healthy or untreated. The rest are cases."
        )
        self.edited()


class Interaction(Field):
    """Reads as None, or as a column and its reference level."""

    def __init__(self, catalog: Catalog) -> None:
        self._catalog, label = catalog, LABELS["interaction"]
        self.column = Choice(label, "", lambda: [("None", None), *catalog.label_options()])
        self.reference = Choice(
            "Reference level",
            "",
            lambda: [(level, level) for level, _ in level_options(self._chosen())],
            ask=f"Choose the reference level under “{label}”.",
        )
        help = "What the condition does beyond its effect at one level, such as wild type."
        super().__init__(label, help, self.column, self.reference)
        self.column.observe(self._switch, "edits")
        self.reference.observe(self.edited, "edits")
        self._switch()

    def read(self) -> Any:
        name = self.column.read()
        return None if name is None else (name, self.reference.read())

    def write(self, value: Any) -> None:
        name, level = as_list(value) or (None, None)
        self.column.write(name)
        if name is not None:
            levels = [each for each, _ in level_options(self._chosen())]
            self.reference.write(next(iter(matching_levels(level, levels)), level_name(level)))

    def refresh(self) -> None:
        self.column.refresh()
        self.reference.refresh()

    def _chosen(self) -> Column | None:
        return self._catalog.columns.get(self.column.chosen)

    def _switch(self, _change: object = None) -> None:
        self.reference.refresh()
        column = self._chosen()
        if column and self.reference.chosen is None and (likely := guesses.control_levels(column)):
            self.reference.write(likely[0])
        set_visible(self.reference, self.column.chosen is not None)
        self.edited()
