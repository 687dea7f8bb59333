"""The choice of columns to allow for."""

from typing import Any

from cellsieve.results import as_list

from ..catalog import Catalog
from ..style import set_visible
from ..wording import options_of
from .fields import Checks, Choice, Field

_TICKED = object()


class Covariates(Field):
    """Reads as "auto", None, or a list of ``obs`` columns."""

    def __init__(self, label: str, help: str, catalog: Catalog) -> None:
        self._way = Choice(
            label, "", [*options_of("covariates"), ("Columns that I tick…", _TICKED)]
        )
        self.columns = Checks(
            "Columns",
            "",
            lambda: [each for each in catalog.signal_options() if not catalog.is_result(each[0])],
            ask=f"Tick at least one column under “{label}”.",
        )
        super().__init__(label, help, self._way, self.columns)
        for part in (self._way, self.columns):
            part.observe(self._switch, "edits")
        self._switch()

    def read(self) -> Any:
        way = self._way.read()
        return as_list(self.columns.read()) if way is _TICKED else way

    def write(self, value: Any) -> None:
        if value is not None and value != "auto":
            self.columns.write(value)
            value = _TICKED if as_list(value) else None
        self._way.write(value)

    def refresh(self) -> None:
        self.columns.refresh()

    def _switch(self, _change: object = None) -> None:
        set_visible(self.columns, self._way.chosen is _TICKED)
        self.edited()
