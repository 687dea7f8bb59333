"""A sample of the cells, as data that a method can run on."""

from numbers import Integral
from typing import Any, Literal

import numpy as np
import pandas as pd
from anndata import AnnData

from ..compute import Block, Executor, require_memory
from ..errors import InputError
from ..filtering import take_rows
from ..matrix import Rows, Source, as_source
from ..store import Cells, GeneIndex, MemoryCells, Slot

MIN_CELLS = 10
_USUAL_CELLS = 5000
_USUAL_VALUES = 60_000_000
# The values before and after, and two working copies, in float32.
_BYTES_A_VALUE = 16


def sample_size(n_cells: int | None, n_available: int, n_columns: int) -> int:
    """Check `n_cells`, or choose as many as keep a dense sample small."""
    if n_cells is None:
        n_cells = int(np.clip(_USUAL_VALUES // max(n_columns, 1), 1000, _USUAL_CELLS))
    if not isinstance(n_cells, Integral) or n_cells < MIN_CELLS:
        raise InputError(
            f"n_cells must be a whole number of at least {MIN_CELLS}, not {n_cells!r}."
        )
    size = min(int(n_cells), n_available)
    require_memory(
        _BYTES_A_VALUE * size * n_columns, f"A sample of {size:,} cells", "Lower n_cells."
    )
    return size


class SampledCells(MemoryCells):
    """Some cells of the data, each field read when it is first asked for.

    A method that runs on them writes to `adata`, which starts empty, and never to the data.
    """

    def __init__(self, whole: Cells, rows: Rows, executor: Executor) -> None:
        super().__init__(AnnData(shape=(len(rows), whole.n_vars)))
        self._whole, self._rows, self._executor = whole, rows, executor
        self._matrices: dict[tuple[Slot | None, str], Source] = {}

    @property
    def obs_names(self) -> pd.Index:
        return self._whole.obs_names[self._rows]

    @property
    def var_names(self) -> pd.Index:
        return self._whole.var_names

    @property
    def has_x(self) -> bool:
        return self._whole.has_x

    @property
    def raw_var(self) -> pd.DataFrame | None:
        return self._whole.raw_var

    def genes(self, layer: str | None = None) -> GeneIndex:
        return self._whole.genes(layer)

    def keys(self, slot: Slot) -> list[str]:
        return self._whole.keys(slot)

    def index_name(self, slot: Literal["obs", "var"]) -> str | None:
        return self._whole.index_name(slot)

    def _element(self, slot: Slot, key: str) -> Any:
        if slot == "obs":
            return self._whole.obs(key).iloc[self._rows].reset_index(drop=True)
        if slot in ("var", "uns"):
            return self._whole.var(key) if slot == "var" else self._whole.uns(key)
        return self._matrix(slot, key, f"{slot}[{key!r}]").read(Block(0, self.n_obs))

    def _matrix(self, slot: Slot | None, key: str, name: str) -> Source:
        if (slot, key) not in self._matrices:
            option = {} if slot is None else {slot.removesuffix("s"): key}
            values = take_rows(self._whole.matrix(**option), self._rows, self._executor)
            values = values[:, self._rows] if slot == "obsp" else values
            self._matrices[slot, key] = as_source(values, name)
        return self._matrices[slot, key]

    def _lazy(self, slot: Slot, key: str) -> Source:
        return self._matrix(slot, key, f"{slot}[{key!r}]")

    def _record(self, key: str) -> dict[str, Any] | None:
        return self._whole.own_record(key)
