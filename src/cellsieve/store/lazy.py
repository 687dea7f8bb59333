"""Results that store no values, and are computed as they are read."""

from abc import abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING

from ..matrix import Rows, Source

if TYPE_CHECKING:
    from .cells import Cells, Slot


class LazyMatrix(Source):
    """The values of a lazy result. Call `matrix.by_rows` on it before a pass over all rows."""

    @abstractmethod
    def pick(self, columns: Rows) -> "LazyMatrix":
        """Return these columns, so that the others are never computed."""


def kernel_key(key: str) -> str:
    """Name the `uns` entry that defines the lazy result under `key`."""
    return f"{key}_kernel"


def lazy_keys(cells: "Cells", slot: "Slot", only: str | None = None) -> list[str]:
    """List the lazy results that stand in for an entry of `slot`. A stored entry hides one."""
    entries = cells.keys("uns")
    return [
        key
        for key in entries
        if kernel_key(key) in entries
        and only in (None, key)
        and key not in cells.keys(slot)
        and (cells.own_record(key) or {}).get("lazy_slot") == slot
    ]


def open_lazy(cells: "Cells", key: str) -> LazyMatrix:
    """Open a lazy result, or say what has changed since it was made."""
    # The one call upwards: every reader gets its matrices here, and only `filtering` knows `K`.
    matrix: LazyMatrix = import_module("..filtering", __package__).LazyResiduals.open(cells, key)
    return matrix
