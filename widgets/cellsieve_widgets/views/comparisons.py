"""The choice of cell type and case level, which the views of a HiDDEN run share."""

import ipywidgets as widgets
import pandas as pd

from cellsieve.plot.prepare.words import comparison_names
from cellsieve_widgets.style import set_visible

from .base import offer
from .state import ViewState


class ComparisonChoice(widgets.Dropdown):  # type: ignore[misc]
    """A dropdown of a run's comparisons that sets `state.comparison`."""

    def __init__(self, state: ViewState) -> None:
        super().__init__(description="Show", tooltip="The cell type and case level")
        self._state, self._is_following = state, False
        self.observe(self._chosen, "value")

    def follow(self, summary: pd.DataFrame, default: int) -> int:
        """List a summary's rows, and return the position of the one to show."""
        pairs = list(zip(summary["group"], summary["level"], strict=True))
        wanted = self._state.comparison if self._state.comparison in pairs else pairs[default]
        self._is_following = True
        try:
            offer(self, list(zip(comparison_names(summary), pairs, strict=True)), wanted)
        finally:
            self._is_following = False
        set_visible(self, len(pairs) > 1)
        self._state.comparison = wanted
        return pairs.index(wanted)

    def _chosen(self, _: object) -> None:
        if not self._is_following:
            self._state.comparison = self.value
