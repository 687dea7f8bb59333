"""What linked views share: the data, the selection, the colouring and the runs on show."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

import numpy as np
import pandas as pd
import traitlets
from numpy.typing import NDArray

from cellsieve.compute import Executor, check_cancelled, resolve_executor, tracking
from cellsieve.errors import InputError, not_found
from cellsieve.plot.prepare import Color, Coloring, Reader
from cellsieve.results import HiddenResult, SiftResult
from cellsieve.store import Data, open_cells, run_number
from cellsieve_widgets.unfinished import forgetting_if_cancelled

if TYPE_CHECKING:
    from .base import View

T = TypeVar("T")


class ViewState(traitlets.HasTraits):
    """Links views: give the same state to each in place of the data.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    executor
        Where passes over the data run.

    Attributes
    ----------
    selection
        The rising row positions of the selected cells; observable. It can be set from positions,
        a boolean mask or None.
    color
        What the cells are coloured by; observable. It can be set from the name of an `obs`
        column or a gene.
    hidden_key, sift_key
        The runs on show; at first, the latest of each method.
    """

    # Not `Any`, which would let None past the validator.
    selection: Any = traitlets.TraitType(np.empty(0, dtype=np.intp))
    color = traitlets.Any(None, allow_none=True)
    hidden_key = traitlets.Unicode(None, allow_none=True)
    sift_key = traitlets.Unicode(None, allow_none=True)
    #: The group and the case level on show.
    comparison = traitlets.Any(None)
    #: The comparison whose cells stand out on the map, if any does.
    focus = traitlets.Any(None)
    #: Labels at a threshold that is not saved, shown in place of `color`.
    preview = traitlets.Instance(Coloring, allow_none=True)
    #: The cells that have a place on the map on show; None for all.
    among: Any = traitlets.TraitType(None, allow_none=True)
    #: Rises whenever the data has changed.
    revision = traitlets.Int(0)

    def __init__(self, data: Data, executor: Executor | None = None) -> None:
        super().__init__()
        self.data, self.cells = data, open_cells(data)
        self.executor = resolve_executor(executor)
        self.reader = Reader(self.cells, self.executor)
        self.views: WeakSet[View] = WeakSet()
        #: The run that the last revision brought, if it brought one.
        self.latest_key: str | None = None
        #: The genes that the user is likely to colour by next.
        self.likely_genes: list[str] = []
        self._names = self._cell_names()
        self._writing = threading.Lock()
        self._settle()

    @property
    def hidden_run(self) -> HiddenResult:
        """The run of HiDDEN on show. There must be one."""
        return self.reader.runs(HiddenResult)[self.hidden_key or ""]

    @property
    def is_writing(self) -> bool:
        """Whether a job of this page is writing to the data."""
        return self._writing.locked()

    def show_run(self, key: str) -> None:
        """Show the result under `key`, which is new, rewritten or an earlier one."""
        if self.cells.own_record(key) is None:
            raise not_found("result", key, self.cells.results())
        self.reader.forget(key)
        with self.hold_trait_notifications():
            if key in self.run_keys("hidden"):
                self.hidden_key, self.comparison = key, None
                self.color = Color(HiddenResult.field(key, "score"))
            elif key in self.run_keys("sift"):
                self.sift_key, self.focus = key, None
                self.color = self.reader.removed_column(key) or self.color
            self.revise(key)

    def show_comparison(self, group: str, level: str) -> None:
        """Turn every view to one cell type and case level of the HiDDEN run on show."""
        run, color = self.hidden_run, self.color
        with self.hold_trait_notifications():
            self.comparison = self.focus = group, level
            if color is None or not (color.is_gene or f"obs/{color.name}" in run.fields):
                self.color = Color(run.field(run.key, "score"))

    def run_keys(self, method: str) -> list[str]:
        """List the runs of "hidden" or "sift" whose values the data still holds."""
        if method == "sift":
            runs = self.reader.runs(SiftResult)
            return [key for key, run in runs.items() if run.output.is_in(self.cells)]
        columns, keys = self.cells.keys("obs"), self.reader.runs(HiddenResult)
        return [key for key in keys if HiddenResult.field(key, "score") in columns]

    def newest(self, *methods: str) -> str | None:
        """Name the run of these methods that was written last."""
        runs = {**self.reader.runs(HiddenResult), **self.reader.runs(SiftResult)}
        keys = [key for method in methods for key in self.run_keys(method)]
        return max(keys, key=lambda key: run_number(runs[key].record), default=None)

    def refresh(self) -> None:
        """Read the data again, after it was changed from outside the views."""
        self.reader = Reader(self.cells, self.executor)
        with self.hold_trait_notifications():
            self.among = None
            self._follow_cells()
            self._settle()
            self.revise()

    def revise(self, key: str | None = None) -> None:
        """Have the views draw again from the stored columns and results."""
        self.latest_key, self.preview = key, None
        self.revision += 1

    def in_turn(self, write: Callable[[], T]) -> T:
        """Run a job that writes to the data, after any other: a store takes one writer."""
        if not self._writing.acquire(blocking=False):
            with tracking("Waiting for another job to finish writing", 1):
                while not self._writing.acquire(timeout=0.05):
                    check_cancelled()
        try:
            with forgetting_if_cancelled(self.cells.location):
                return write()
        finally:
            self._writing.release()

    def wait(self) -> None:
        """Block until the background work of every view has finished."""
        for view in list(self.views):
            view.finish()

    def _cell_names(self) -> pd.Index | None:
        """Only an AnnData is filtered or reordered in place."""
        return self.cells.obs_names if self.cells.location is None else None

    def _follow_cells(self) -> None:
        """Find the selected cells again by name, or select none if names cannot tell."""
        before, now = self._names, self._cell_names()
        if before is not None and now is not None and not before.equals(now):
            self.selection = now.isin(before[self.selection]) if before.is_unique else None

    def _settle(self) -> None:
        """Keep the runs and the colouring that the data still holds, and choose the rest."""
        columns = self.cells.keys("obs")
        for method in ("hidden", "sift"):
            if getattr(self, f"{method}_key") not in self.run_keys(method):
                setattr(self, f"{method}_key", self.newest(method))
        if self.color is None or not self.reader.holds(self.color):
            score = HiddenResult.field(self.hidden_key or "", "score")
            self.color = score if score in columns else likely_column(columns)

    @traitlets.validate("selection")
    def _as_rows(self, proposal: Any) -> NDArray[np.intp]:
        given = np.asarray([] if proposal.value is None else proposal.value)
        n_cells, self._names = self.cells.n_obs, self._cell_names()
        if given.dtype == bool and given.shape == (n_cells,):
            return np.flatnonzero(given)
        if given.size and (
            given.ndim > 1
            or given.dtype.kind not in "iu"
            or given.min() < 0
            or given.max() >= n_cells
        ):
            raise InputError(
                f"A selection is one True or False for each of the {n_cells:,} cells, or row "
                f"positions from 0 to {n_cells - 1:,}. To select by name, use "
                "adata.obs_names.isin(names)."
            )
        mask = np.zeros(n_cells, dtype=bool)
        mask[given.astype(np.intp)] = True
        return np.flatnonzero(mask)

    @traitlets.validate("color")
    def _as_color(self, proposal: Any) -> Color | None:
        return self.reader.resolve(proposal.value)

    @traitlets.observe("color")
    def _end_preview(self, _: object) -> None:
        self.preview = None

    @traitlets.observe("comparison")
    def _move_focus(self, _: object) -> None:
        if self.focus is not None:
            self.focus = self.comparison

    @traitlets.observe("selection", "hidden_key")
    def _end_focus(self, _: object) -> None:
        self.focus = None


def likely_column(columns: list[str]) -> str | None:
    """Pick the column that most likely says what the cells are."""
    for word in ("celltype", "annotation", "cluster", "leiden", "louvain", "condition"):
        for name in columns:
            if word in "".join(filter(str.isalpha, name.casefold())):
                return name
    return next(iter(columns), None)
