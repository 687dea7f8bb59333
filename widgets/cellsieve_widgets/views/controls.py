"""Small widgets that the views share: downloads, the legend and the gene search."""

import io
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import pandas as pd
import traitlets
from anywidget import AnyWidget

from cellsieve.files import write_csv
from cellsieve.plot.prepare.colors import MISSING, Coloring
from cellsieve.plot.prepare.words import brief
from cellsieve_widgets.style import plain_layout

from .bridge import web_asset

if TYPE_CHECKING:
    from cellsieve_widgets.jobs import JobBar

MAX_SUGGESTIONS = 30


def csv_bytes(table: pd.DataFrame) -> bytes:
    """Write a table as CSV that is safe to open in a spreadsheet."""
    file = io.BytesIO()
    write_csv(table, file)
    return file.getvalue()


class Download(AnyWidget):
    """A button that saves a file on the user's own computer, wherever the kernel runs.

    Parameters
    ----------
    name
        The file's name.
    content
        Makes the file when the button is pressed.
    errors
        Where to show what goes wrong.
    """

    _esm = web_asset("download.js")
    label = traitlets.Unicode().tag(sync=True)
    hint = traitlets.Unicode().tag(sync=True)

    def __init__(self, name: str, content: Callable[[], bytes], errors: "JobBar") -> None:
        super().__init__(
            label=name.rpartition(".")[2].upper(), hint=f"Download as {name}", layout=plain_layout()
        )
        self.name, self.content, self._errors = name, content, errors
        self.on_msg(self._pressed)

    def _pressed(self, _: object, message: dict[str, Any], __: object) -> None:
        file = []
        with self._errors.reporting():
            file.append(self.content())
        self.send({"view": message["view"], "name": self.name}, file)


class Legend(AnyWidget):
    """The key to a colouring. `on_pick` gets a clicked entry's position, and whether to add it."""

    _esm = web_asset("legend.js")
    content = traitlets.Dict().tag(sync=True)

    def __init__(self, on_pick: Callable[[int, bool], None] = lambda *_: None) -> None:
        super().__init__(layout=plain_layout())
        self.on_msg(lambda _, message, __: on_pick(message["index"], message["add"]))

    def show(self, coloring: Coloring) -> None:
        """List the categories with their sizes, or draw the colour bar."""
        if coloring.categories is None:
            low, high = coloring.limits
            ticks = [brief(tick) for tick in (low, (low + high) / 2, high)]
            self.content = {"title": coloring.title, "ramp": coloring.colors[::9], "ticks": ticks}
            return
        names, colors = [*coloring.categories, "no value"], [*coloring.colors, MISSING]
        entries = [
            {"index": index, "name": names[index], "color": colors[index], "count": f"{size:,}"}
            for index, size in enumerate(coloring.counts())
            if size
        ]
        self.content = {"title": coloring.title, "entries": entries}


class GeneSearch(widgets.Combobox):  # type: ignore[misc]
    """A box that suggests genes as the user types, without sending every name to the page."""

    def __init__(self, names: Callable[[], Sequence[str]], on_pick: Callable[[str], None]) -> None:
        super().__init__(placeholder="or type a gene", tooltip="Colour the cells by a gene")
        self._names, self._on_pick = names, on_pick
        self.observe(self._typed, "value")

    def _typed(self, _: object) -> None:
        typed = self.value.strip()
        folded = typed.casefold()
        found = [name for name in self._names() if folded in name.casefold()] if typed else []
        found.sort(key=lambda name: (name != typed, name.casefold().find(folded), len(name), name))
        self.options = found[:MAX_SUGGESTIONS]
        if found and found[0].casefold() == folded:
            self._on_pick(found[0])
