"""A run whose result goes into an AnnData."""

import warnings
from typing import Any

from anndata import AnnData, ImplicitModificationWarning

from ..errors import InputError
from ..matrix import Scratch
from .memory_cells import MemoryCells
from .run import Request, Run
from .sinks import MemorySink, Sink


class MemoryRun(Run):
    def __init__(self, request: Request, cells: MemoryCells) -> None:
        super().__init__(request, cells, Scratch(None))
        self._adata = cells.adata

    def stage(self, name: str, shape: tuple[int, int], block_rows: int) -> Sink:
        return MemorySink(shape, block_rows, self.context.executor)

    def _replace(self, old: list[str], new: dict[str, Any]) -> None:
        replace_fields(self._adata, old, new)


def check_writable(adata: AnnData) -> None:
    """Refuse an AnnData that cannot be changed."""
    if adata.is_view and adata.isbacked:
        raise InputError(
            "A view of a backed AnnData cannot be changed. Call .to_memory() on it, pass out= "
            "with the path of a new store, or pass the whole AnnData and a mask of cells."
        )


def replace_fields(adata: AnnData, old: list[str], new: dict[str, Any]) -> None:
    """Write the fields `new`, and delete those of `old` that are left."""
    with warnings.catch_warnings():
        # Writing to a view gives it data of its own, as scanpy's functions do.
        warnings.simplefilter("ignore", ImplicitModificationWarning)
        if adata.is_view:
            # Deleting a column does not, and setting X would write into the parent.
            adata.obs = adata.obs.copy()
        for field, value in new.items():
            slot, _, name = field.partition("/")
            getattr(adata, slot)[name] = value.array if isinstance(value, MemorySink) else value
        for field in set(old) - set(new):
            slot, _, name = field.partition("/")
            if field == "X":
                adata.X = None
            elif name in getattr(adata, slot):
                del getattr(adata, slot)[name]
