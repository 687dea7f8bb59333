"""A choice of genes: a set marked in the data, or a list that is searched for or pasted."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import ipywidgets as widgets

from cellsieve.errors import InputError, count, listing
from cellsieve.files import parse_gene_list

from ..catalog import KnownGenes
from ..style import group, lean, notice, set_visible, text
from ..views.controls import GeneSearch
from .fields import Choice, Field, Options

#: Gives the genes of the matrix that the form has chosen.
GeneSource = Callable[[], KnownGenes]

_TYPED = object()


class Genes(Field):
    """Reads as None, the name of a ``var`` column, or a list of genes that the data holds.

    Parameters
    ----------
    nothing
        What it means to choose no genes. None makes a choice necessary.
    """

    def __init__(self, label: str, help: str, known: GeneSource, *, nothing: str | None) -> None:
        def sources() -> Options:
            sets = known().sets.items()
            return [
                *([] if nothing is None else [(nothing, None)]),
                ("Search or paste genes…", _TYPED),
                *((f"{name} ({count(size, 'gene')})", name) for name, size in sets),
            ]

        self._known = known
        self._source = Choice(label, "", sources)
        self.search = GeneSearch(lambda: known().names)
        self.search.placeholder = self.search.tooltip = "Search for a gene"
        self.add_button = lean(widgets.Button, description="Add")
        self.pasted = lean(widgets.Textarea, placeholder="Or paste a list of genes", rows=3)
        self.found = lean(widgets.HTML)
        search_row = group([self.search, self.add_button], "cs-row")
        self._typing = group([search_row, self.pasted, self.found], "cs-field")
        super().__init__(label, help, self._source, self._typing)

        self.add_button.on_click(self._add)
        self.pasted.observe(self._match, "value")
        self._source.observe(self._switch, "edits")
        self._match()
        self._switch()

    @property
    def is_used(self) -> bool:
        """Whether the user has turned to genes, though none may be listed yet."""
        return self._source.chosen is not None

    def read(self) -> Any:
        source = self._source.read()
        if source is not _TYPED:
            return source
        if not self._genes:
            raise InputError(f"Add at least one gene of this data to “{self.label}”.")
        return self._genes

    def write(self, value: Any) -> None:
        if isinstance(value, list | tuple):
            self.pasted.value = ", ".join(value)
            value = _TYPED
        self._source.write(value)

    def refresh(self) -> None:
        self._source.refresh()
        self._match()

    def _switch(self, _change: object = None) -> None:
        set_visible(self._typing, self._source.chosen is _TYPED)
        self.edited()

    def _add(self, _button: object) -> None:
        # What was pasted may be a table, to which a name cannot just be appended.
        with suppress(InputError):  # `_match` is showing it.
            pasted = parse_gene_list(self.pasted.value, known=self._known().names)
            genes = [*pasted, *self.search.value.split()]
            self.pasted.value, self.search.value = ", ".join(genes), ""

    def _match(self, _change: object = None) -> None:
        """Published lists always hold a few genes that the data lacks: name them, use the rest."""
        self._genes: list[str] = []
        try:
            genes = self._known().names
            typed = parse_gene_list(self.pasted.value, known=genes)
            columns, unknown = genes.match(typed)
            self._genes = list(dict.fromkeys(genes.symbols[columns]))
        except InputError as error:
            self.found.value = notice(error, "error")
        else:
            found = f"{count(len(self._genes), 'gene')} found."
            if unknown:
                left_out = f"Not in the data, and left out: {listing(unknown)}."
                self.found.value = notice(f"{found} {left_out}", "warning")
            else:
                self.found.value = text(found, "cs-help") if typed else ""
        self.edited()
