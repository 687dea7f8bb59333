"""Cells in an AnnData."""

from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from ..errors import InputError
from ..matrix import Source, as_source
from .cells import Cells, Slot
from .records import is_record


class MemoryCells(Cells):
    """An AnnData, in memory, backed or a view."""

    def __init__(self, adata: AnnData) -> None:
        super().__init__()
        self.adata = adata

    @property
    def n_obs(self) -> int:
        return int(self.adata.n_obs)

    @property
    def obs_names(self) -> pd.Index:
        return self.adata.obs_names

    @property
    def var_names(self) -> pd.Index:
        return self.adata.var_names

    @property
    def has_x(self) -> bool:
        return self.adata.X is not None

    def keys(self, slot: Slot) -> list[str]:
        # anndata 0.13 lists X among the layers, as None.
        return [key for key in getattr(self.adata, slot) if isinstance(key, str)]

    def index_name(self, slot: Literal["obs", "var"]) -> str | None:
        name: str | None = getattr(self.adata, slot).index.name
        return name

    def _element(self, slot: Slot, key: str) -> Any:
        value = getattr(self.adata, slot)[key]
        if slot not in ("obs", "var"):
            return value
        if isinstance(value, pd.DataFrame):
            raise InputError(f"{slot} has several columns named {key!r}. Rename all but one.")
        return value.reset_index(drop=True).copy()

    def _matrix(self, slot: Slot | None, key: str, name: str) -> Source:
        return as_source(self.adata.X if slot is None else self._element(slot, key), name)

    def _record(self, key: str) -> dict[str, Any] | None:
        entry = self.adata.uns[key]
        return dict(entry) if is_record(entry) else None
