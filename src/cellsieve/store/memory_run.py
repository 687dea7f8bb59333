"""A run whose result goes into an AnnData."""

import warnings
from typing import Any

from anndata import ImplicitModificationWarning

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
        with warnings.catch_warnings():
            # Writing to a view gives it data of its own, as scanpy's functions do.
            warnings.simplefilter("ignore", ImplicitModificationWarning)
            for field, value in new.items():
                slot, _, name = field.partition("/")
                held = value.array if isinstance(value, MemorySink) else value
                getattr(self._adata, slot)[name] = held
        for field in old:
            slot, _, name = field.partition("/")
            if name and field not in new and name in getattr(self._adata, slot):
                del getattr(self._adata, slot)[name]
