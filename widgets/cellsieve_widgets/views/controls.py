"""Small widgets that the views share: downloads, the legend and the gene search."""

import io
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import ipywidgets as widgets
import numpy as np
import pandas as pd
import traitlets

from cellsieve.files import write_csv
from cellsieve.plot.prepare import MISSING, Coloring, brief
from cellsieve.store import GeneIndex
from cellsieve_widgets.scripted import Scripted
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


def written(name: str, write: Callable[[Path], object]) -> bytes:
    """Give the content of the file that `write` makes."""
    with TemporaryDirectory(prefix="cellsieve-") as folder:
        write(file := Path(folder, name))
        return file.read_bytes()


class Download(Scripted):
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


class Legend(Scripted):
    """The key to a colouring. `on_pick` gets a clicked entry's position, and whether to add it."""

    _esm = web_asset("legend.js")
    content = traitlets.Dict().tag(sync=True)

    def __init__(self, on_pick: Callable[[int, bool], None] = lambda *_: None) -> None:
        super().__init__(layout=plain_layout())
        self.on_msg(lambda _, message, __: on_pick(message["index"], message["add"]))

    def show(self, coloring: Coloring, among: Any = None) -> None:
        """List the categories with their sizes `among` some cells, or draw the colour bar."""
        rows = slice(None) if among is None else among
        content: dict[str, Any] = {"title": coloring.title}
        if coloring.categories is None:
            low, high = coloring.limits
            ticks = [brief(tick) for tick in (low, (low + high) / 2, high)]
            content |= {"ramp": coloring.colors[::9], "ticks": ticks}
            sizes = {len(coloring.colors): int(np.isnan(coloring.values[rows]).sum())}
        else:
            sizes = dict(enumerate(coloring.counts(rows).tolist()))
        names, colors = dict(enumerate(coloring.categories or ())), [*coloring.colors, MISSING]
        entries = [
            {"index": at, "name": names.get(at, "no value"), "color": colors[at], "count": f"{n:,}"}
            for at, n in sizes.items()
            if n
        ]
        self.content = content | {"entries": entries}


class GeneSearch(widgets.Combobox):  # type: ignore[misc]
    """A box that suggests genes as the user types, without sending every name to the page.

    `on_typed` gets the symbol of the gene that the text names by symbol or id, or None.
    """

    def __init__(
        self,
        genes: Callable[[], GeneIndex],
        on_typed: Callable[[str | None], None] = lambda _: None,
    ) -> None:
        super().__init__(placeholder="or type a gene", tooltip="Colour the cells by a gene")
        self._genes, self._on_typed = genes, on_typed
        self.observe(self._typed, "value")

    def _typed(self, _: object) -> None:
        typed, genes = self.value.strip(), self._genes()
        folded, symbols = typed.casefold(), map(str, genes.symbols)
        found = [name for name in symbols if folded in name.casefold()] if typed else []
        found.sort(key=lambda name: (name != typed, name.casefold().find(folded), len(name), name))
        self.options = found[:MAX_SUGGESTIONS]
        if found and found[0].casefold() == folded:
            self._on_typed(found[0])
        else:
            self._on_typed(str(genes.symbols[genes.find(typed)[0]]) if typed in genes else None)
