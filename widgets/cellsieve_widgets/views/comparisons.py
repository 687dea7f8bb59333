"""The choice of cell type and case level, which the views of a HiDDEN run share."""

from collections.abc import Callable

import ipywidgets as widgets
import pandas as pd

from cellsieve.plot.prepare import comparison_names
from cellsieve_widgets.style import set_visible

from .base import offer
from .state import ViewState


class ComparisonChoice(widgets.Dropdown):  # type: ignore[misc]
    """A dropdown of a run's comparisons that sets `state.comparison`."""

    def __init__(self, state: ViewState, on_state: Callable[[], None] = lambda: None) -> None:
        super().__init__(description="Show", tooltip="The cell type and case level")
        self._state, self._on_state, self._is_following = state, on_state, False
        self.observe(self._chosen, "value")

    def follow(self, summary: pd.DataFrame, default: int) -> int:
        """List a summary's rows, and return the position of the one to show.

        A summary of markers has a row for each state, of which only this list knows.
        """
        pairs = list(zip(summary["group"], summary["level"], strict=True))
        repeats = summary.groupby(["group", "level"], observed=True).cumcount().tolist()
        rows = list(zip(pairs, repeats, strict=True))
        if self.value in rows and self.value[0] == self._state.comparison:
            default = rows.index(self.value)
        elif self._state.comparison in pairs and self._state.comparison != pairs[default]:
            own = [at for at, pair in enumerate(pairs) if pair == self._state.comparison]
            # A lost state comes after the row of all case cells, and says more.
            default = next((at for at in own[1:] if not summary["state"].iloc[own[0]]), own[0])
        self._is_following = True
        try:
            offer(self, list(zip(comparison_names(summary), rows, strict=True)), rows[default])
        finally:
            self._is_following = False
        set_visible(self, len(rows) > 1)
        self._state.comparison = pairs[default]
        return default

    def _chosen(self, _: object) -> None:
        if self._is_following:
            return
        if self._state.comparison == self.value[0]:
            self._on_state()
        self._state.comparison = self.value[0]
