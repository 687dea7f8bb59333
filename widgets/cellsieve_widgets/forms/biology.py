"""The column that a filter should spare."""

from typing import Any

from .. import guesses
from ..catalog import Catalog
from ..style import set_visible
from ..wording import LABELS
from .fields import Choice, Field, Flag


class Biology(Field):
    """A column on which the filter is judged. Reads as `keep`: that column, if it is protected."""

    def __init__(self, catalog: Catalog) -> None:
        self.kept = Choice(
            LABELS["kept"],
            "The filter is judged on how much of it stays.",
            lambda: [("The strongest other patterns", None), *catalog.label_options()],
        )
        self.kept.write(guesses.cell_type_column(catalog))
        self.protect = Flag(LABELS["keep"], "Cells are compared only within its levels.")
        super().__init__("", "", self.kept, self.protect)
        for part in (self.kept, self.protect):
            part.observe(self._switch, "edits")
        self._switch()

    def read(self) -> Any:
        return self.kept.read() if self.protect.read() else None

    def write(self, value: Any) -> None:
        if value is not None:
            self.kept.write(value)
        self.protect.write(value is not None)

    def refresh(self) -> None:
        self.kept.refresh()

    def _switch(self, _change: object = None) -> None:
        set_visible(self.protect, self.kept.chosen is not None)
        self.edited()
