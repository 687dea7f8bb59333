"""Cells in an AnnData."""

from typing import Any, Literal

import pandas as pd
from anndata import AnnData

from ..errors import InputError
from ..matrix import Source, as_source, read_only
from .cells import Cells, Slot
from .records import is_record


class MemoryCells(Cells):
    """An AnnData, in memory, backed or a view."""

    def __init__(self, adata: AnnData) -> None:
        super().__init__()
        if not all(isinstance(frame, pd.DataFrame) for frame in (adata.obs, adata.var)):
            raise InputError(
                "This AnnData is lazy, as read_lazy makes it. Pass the path of its zarr store, "
                "which is read block by block, or call .to_memory() on it."
            )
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
        # Asking a backed view for its X would read it.
        return "X" in self.adata.file if self.adata.isbacked else self.adata.X is not None

    @property
    def raw_var(self) -> pd.DataFrame | None:
        return None if self.adata.raw is None else self.adata.raw.var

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
        return _without_arrow(value.reset_index(drop=True).copy())

    def _matrix(self, slot: Slot | None, key: str, name: str) -> Source:
        if slot == "layers" and self.is_raw(key):
            matrix = self.adata.raw.X
        else:
            matrix = self.adata.X if slot is None else self._element(slot, key)
        return as_source(read_only(matrix), name)

    def _record(self, key: str) -> dict[str, Any] | None:
        entry = self.adata.uns[key]
        return dict(entry) if is_record(entry) else None


def _without_arrow(column: pd.Series) -> pd.Series:
    """Give an Arrow column one of pandas' own types, which NumPy and anndata know."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        levels = column.cat.categories
        if isinstance(levels.dtype, pd.ArrowDtype):
            return column.cat.rename_categories(levels.tolist())
    elif isinstance(column.dtype, pd.ArrowDtype):
        values = pd.Series(column.to_numpy(object, na_value=None), name=column.name)
        return values.convert_dtypes() if values.hasnans else values.infer_objects()
    return column
