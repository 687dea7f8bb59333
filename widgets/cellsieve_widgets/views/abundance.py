"""Each cell type's share of the samples, under a HiDDEN run's design."""

from functools import partial

import ipywidgets as widgets
import numpy as np
import pandas as pd

import cellsieve as cs
from cellsieve.compute import Executor
from cellsieve.errors import InputError
from cellsieve.labeling import abundance_in_words
from cellsieve.results import ALPHA
from cellsieve.store import Data
from cellsieve_widgets.style import lean, notice, text
from cellsieve_widgets.wording import in_form_words

from .base import View, box, or_refusal
from .controls import Download, csv_bytes
from .state import ViewState
from .table import LONG_PAGE, Column, Table

_GROUP = Column("group", "Cell type", "Types too rare to fit are tested too")
_LEVEL = Column("level", "Case level", "What is compared with the controls")
_P = Column("p_adjusted", "Adjusted p", "Benjamini-Hochberg, over all rows", ".2g")
# For each kind of question, the titles of the two shares and what they are.
_SHARES = {
    "arms": ("In controls", "In cases", "Shares are means over samples."),
    "trend": ("At the lowest", "At the highest", "Shares are the ends of a fitted line."),
    "interaction": ("Expected", "In cases", "Expected is the share with no interaction."),
}


class AbundanceView(View):
    """The table of :func:`cellsieve.abundance`: which cell types grow or shrink.

    Parameters
    ----------
    data
        An AnnData, the path of a zarr store, or a `ViewState` shared with other views.
    key
        The run of :func:`cellsieve.hidden`. By default, the one in the data.
    executor
        Where passes over the data run. A `ViewState` brings its own.
    """

    def __init__(
        self, data: Data | ViewState, key: str | None = None, *, executor: Executor | None = None
    ) -> None:
        super().__init__(data, executor, "cs-abundance")
        self._follow_run("hidden", key)
        self.outcome, self.table = lean(widgets.HTML), Table(None, LONG_PAGE)
        self.csv = Download(
            "abundance.csv", lambda: csv_bytes(self.table.frame.drop(columns="tone")), self.jobs
        )
        self._fill([box([self.outcome, self.csv], "cs-bar"), self.table], ["hidden_key"])

    def _draw(self) -> None:
        state, key = self.state, self.state.hidden_key
        if key is None:
            self._instead("The cell types’ shares appear here once HiDDEN has run.")
            return
        work = partial(or_refusal, partial(cs.abundance, state.data, key))
        found = self.jobs.get((state.revision, key), work, "Reading the shares")
        if found is None:
            self._await_data()
        elif isinstance(found, InputError):
            self._instead(in_form_words(found))
        else:
            self._instead(None)
            self._show(found)

    def _show(self, found: pd.DataFrame) -> None:
        params = self.state.hidden_run.params
        kind = "interaction" if params.get("interaction") is not None else "arms"
        start, end, about = _SHARES["trend" if params["control"] is None else kind]
        nothing = "No cell type’s share was shown to differ."
        if found["p_value"].isna().all():
            nothing = "The samples are too few to test the shares."
        self.outcome.value = notice(abundance_in_words(found) or nothing) + text(about, "cs-help")
        shares = [
            Column(name, title, about, ".1%")
            for name, title in (("control_share", start), ("case_share", end))
        ]
        found = found.assign(tone=np.where(found["p_adjusted"] <= ALPHA, "good", ""))
        levels = [_LEVEL] * (found["level"].nunique() > 1)
        self.table.show(found.sort_values("p_value", kind="stable"), [_GROUP, *levels, *shares, _P])
