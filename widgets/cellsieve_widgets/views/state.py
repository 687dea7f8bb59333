"""What linked views share: the data, the selection, the colouring and the runs on show."""

import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar
from weakref import WeakSet

import numpy as np
import traitlets
from numpy.typing import NDArray

from cellsieve.compute import Executor, check_cancelled, resolve_executor, tracking
from cellsieve.errors import InputError, not_found
from cellsieve.plot.prepare.colors import Coloring
from cellsieve.plot.prepare.reader import Color, Reader
from cellsieve.store import Data, open_cells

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
        The runs on show.
    """

    # Not `Any`, which would let None past the validator.
    selection: Any = traitlets.TraitType(np.empty(0, dtype=np.intp))
    color = traitlets.Any(None, allow_none=True)
    hidden_key = traitlets.Unicode(None, allow_none=True)
    sift_key = traitlets.Unicode(None, allow_none=True)
    #: The group and the case level on show.
    comparison = traitlets.Any(None)
    #: Labels at a threshold that is not saved, shown in place of `color`.
    preview = traitlets.Instance(Coloring, allow_none=True)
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
        self._writing = threading.Lock()
        self._settle()

    def show_run(self, key: str) -> None:
        """Show the result under `key`, which is new, rewritten or an earlier one."""
        record = self.cells.own_record(key)
        if record is None:
            raise not_found("result", key, self.cells.results())
        self.reader.forget(key)
        with self.hold_trait_notifications():
            if record["method"] == "hidden":
                self.hidden_key, self.color, self.comparison = key, Color(f"{key}_score"), None
            elif record["method"] == "sift":
                self.sift_key = key
                self.color = self.reader.removed_column(key) or self.color
            self.revise(key)

    def refresh(self) -> None:
        """Read the data again, after it was changed from outside the views."""
        self.reader = Reader(self.cells, self.executor)
        with self.hold_trait_notifications():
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
            return write()
        finally:
            self._writing.release()

    def wait(self) -> None:
        """Block until the background work of every view has finished."""
        for view in list(self.views):
            view.finish()

    def _settle(self) -> None:
        """Keep the runs and the colouring that the data still holds, and choose the rest."""
        columns = self.cells.keys("obs")
        for method in ("hidden", "sift"):
            keys = list(self.reader.runs(method))
            if getattr(self, f"{method}_key") not in keys:
                setattr(self, f"{method}_key", method if method in keys else next(iter(keys), None))
        if self.color is None or not (self.color.is_gene or self.color.name in columns):
            score = f"{self.hidden_key}_score"
            self.color = score if score in columns else likely_column(columns)

    @traitlets.validate("selection")
    def _as_rows(self, proposal: Any) -> NDArray[np.intp]:
        given = np.asarray([] if proposal.value is None else proposal.value)
        n_cells = self.cells.n_obs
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


def likely_column(columns: list[str]) -> str | None:
    """Pick the column that most likely says what the cells are."""
    for word in ("celltype", "annotation", "cluster", "leiden", "louvain", "condition"):
        for name in columns:
            if word in "".join(filter(str.isalpha, name.casefold())):
                return name
    return next(iter(columns), None)
