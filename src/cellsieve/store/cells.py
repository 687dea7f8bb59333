"""Read access to cells, wherever they are kept."""

import os
from abc import ABC, abstractmethod
from typing import Any, Literal, TypeAlias

import joblib
import pandas as pd
from anndata import AnnData
from scipy import sparse

from ..compute import Location
from ..errors import InputError, listing, not_found
from ..matrix import Rows, Source, check_indices
from .gene_index import GeneIndex
from .lazy import lazy_keys, open_lazy
from .missing_values import with_missing_values
from .reads import Reads
from .records import VERSION_FIELD, check_readable
from .var_columns import describes_genes

Slot: TypeAlias = Literal["obs", "var", "layers", "obsm", "obsp", "varm", "uns"]

_NOUNS = {"obs": "obs column", "var": "var column", "layers": "layer"}


class Cells(ABC):
    """An AnnData in memory or in a zarr store. Only what is asked for is read."""

    #: Where the store is; None for an AnnData in memory.
    location: Location | None = None

    def __init__(self) -> None:
        self._digests: dict[str, str] = {}
        self._genes: dict[bool, GeneIndex] = {}
        self.reads = Reads()

    @property
    @abstractmethod
    def n_obs(self) -> int: ...

    @property
    @abstractmethod
    def obs_names(self) -> pd.Index: ...

    @property
    @abstractmethod
    def var_names(self) -> pd.Index: ...

    @property
    def n_vars(self) -> int:
        return len(self.var_names)

    @property
    @abstractmethod
    def has_x(self) -> bool: ...

    @property
    @abstractmethod
    def raw_var(self) -> pd.DataFrame | None:
        """The genes of `raw.X`; None if the data has no `raw`."""

    @abstractmethod
    def keys(self, slot: Slot) -> list[str]:
        """List the columns of `obs` or `var`, or the entries of another slot."""

    @abstractmethod
    def index_name(self, slot: Literal["obs", "var"]) -> str | None:
        """The name of the cells' or the genes' index, if it has one."""

    @abstractmethod
    def _element(self, slot: Slot, key: str) -> Any: ...

    @abstractmethod
    def _matrix(self, slot: Slot | None, key: str, name: str) -> Source: ...

    @abstractmethod
    def _record(self, key: str) -> dict[str, Any] | None:
        """Return `uns[key]` if cellsieve wrote it, without loading a user's large entry."""

    def layers(self) -> list[str]:
        """List what `layer=` can name: the layers, lazy results, and "raw" for `raw.X`."""
        return self.keys("layers") + lazy_keys(self, "layers") + ["raw"] * self.is_raw("raw")

    def embeddings(self) -> list[str]:
        """List what `obsm=` can name: the entries of `obsm`, and lazy results."""
        return self.keys("obsm") + lazy_keys(self, "obsm")

    def is_raw(self, layer: str | None) -> bool:
        """Say whether `layer` names `raw.X`, which has genes of its own."""
        return layer == "raw" and "raw" not in self.keys("layers") and self.raw_var is not None

    def genes(self, layer: str | None = None) -> GeneIndex:
        """Return the genes of `X` or of a layer."""
        raw = self._raw_var_of(layer)
        is_raw = raw is not None
        # An AnnData may be edited at any time.
        if self.location is None or is_raw not in self._genes:
            keys = filter(describes_genes, self.var_keys(layer))
            var = {key: with_missing_values(self.var(key, layer)) for key in keys}
            self._genes[is_raw] = GeneIndex(self.var_names if raw is None else raw.index, var)
        return self._genes[is_raw]

    def obs_names_at(self, rows: Rows) -> list[str]:
        """Return the names of a few cells."""
        return list(map(str, self.obs_names[rows]))

    def obs(self, name: str) -> pd.Series:
        """Return a column of `obs`, indexed by position, so that no cell names are read.

        R's "NA" and its missing integer are missing values.
        """
        return with_missing_values(self.stored_obs(name))

    def stored_obs(self, name: str) -> pd.Series:
        """Return a column of `obs` just as it is stored, to be copied."""
        return pd.Series(self._read("obs", name), name=name)

    def var_keys(self, layer: str | None = None) -> list[str]:
        """List the columns that describe the genes of `X` or of a layer."""
        if (raw := self._raw_var_of(layer)) is None:
            return self.keys("var")
        shared = self.var_names.is_unique and raw.index.isin(self.var_names).any()
        return list(dict.fromkeys([*map(str, raw.columns), *(self.keys("var") if shared else ())]))

    def var(self, name: str, layer: str | None = None) -> pd.Series:
        """Return a column of `var` for the genes of `X` or of a layer, indexed by position.

        Where `raw` lacks the column, its genes take their values in `var` by name.
        """
        if (raw := self._raw_var_of(layer)) is None:
            return pd.Series(self._read("var", name), name=name)
        if name not in self.var_keys(layer):
            raise not_found("var column", name, self.var_keys(layer))
        if name in raw:
            return raw[name].reset_index(drop=True)
        column = self.var(name).set_axis(self.var_names)
        fill = {"fill_value": False} if column.dtype.kind == "b" else {}
        return column.reindex(raw.index, **fill).reset_index(drop=True)

    def obsm(self, key: str) -> Any:
        """Return a whole `obsm` entry as stored: dense, sparse or a DataFrame."""
        return self._read("obsm", key)

    def obsp(self, key: str) -> Any:
        """Return a whole `obsp` entry. `matrix(obsp=key)` reads it by rows."""
        return self._read("obsp", key)

    def varm(self, key: str) -> Any:
        return self._read("varm", key)

    def uns(self, key: str) -> Any:
        return self._read("uns", key)

    def matrix(
        self, *, layer: str | None = None, obsm: str | None = None, obsp: str | None = None
    ) -> Source:
        """Return `X`, or the one matrix named, as stored and unread.

        A lazy result is computed as it is read, and refused if its input or cells have changed.
        """
        named: dict[Slot, str | None] = {"layers": layer, "obsm": obsm, "obsp": obsp}
        chosen = [(slot, key) for slot, key in named.items() if key is not None]
        if len(chosen) > 1:
            raise InputError("Pass layer= or obsm=, not both.")
        if chosen:
            slot, key = chosen[0]
            if key not in self.keys(slot) and lazy_keys(self, slot, key):
                return self._lazy(slot, key)
            self._require(slot, key)
            return self._matrix(slot, key, "raw" if self.is_raw(layer) else f"{slot}[{key!r}]")
        if not self.has_x:
            raise InputError(
                f"The data has no X. Name a layer ({listing(self.layers())}) or an "
                f"embedding ({listing(self.keys('obsm'))}) to work on."
            )
        return self._matrix(None, "X", "X")

    def results(self, method: str | None = None) -> dict[str, dict[str, Any]]:
        """Return the records of finished cellsieve runs, by key."""
        keys = self.keys("uns")
        if method is not None:
            keys = [key for key, own in self.entries("method").items() if own == method]
        return {key: record for key in keys if (record := self._record(key)) is not None}

    def entry(self, key: str, name: str) -> Any:
        """Return one entry of a record, or None, without reading the rest."""
        return (self._record(key) or {}).get(name)

    def entries(self, name: str) -> dict[str, Any]:
        """Return one entry of each record that has it, by key, without reading the rest."""
        found = {key: self.entry(key, name) for key in self.keys("uns")}
        return {key: value for key, value in found.items() if value is not None}

    def own_record(self, key: str) -> dict[str, Any] | None:
        """Return the record under `key`, or None if cellsieve has written none there.

        From a store it lacks its bulk: the `table` and scanpy's record arrays. `entry` reads those.
        """
        record = self._record(key) if key in self.keys("uns") else None
        if record is not None:
            check_readable(key, record)
        return record

    def record_head(self, key: str) -> dict[str, Any] | None:
        """Return what a record says of itself and its fields, without reading its tables."""
        if key not in self.keys("uns") or (version := self.entry(key, VERSION_FIELD)) is None:
            return None
        names = "format_version", "method", "key", "fields"
        head = {VERSION_FIELD: version} | {name: self.entry(key, name) for name in names}
        check_readable(key, head)
        return head

    def result(self, key: str, method: str) -> dict[str, Any]:
        """Return the record of the run of `method` under `key`, which must be there."""
        record = self.own_record(key)
        if record is None or record["method"] != method:
            raise InputError(
                f"There is no {method} result under the key {key!r}. Run {method} first, or "
                f"name one of its results: {listing(self.results(method))}."
            )
        return record

    def for_rereading(self) -> "Cells":
        """Return the same data for work of many passes, during which it is not written to."""
        return self

    def remember(self, name: str, value: Any) -> None:
        """Note an input of the run. A stopped run resumes only if all its inputs are the same."""
        if self.location is not None:
            self._digests[name] = str(joblib.hash(value))

    @property
    def digests(self) -> dict[str, str]:
        """A digest of everything read so far."""
        return dict(sorted(self._digests.items()))

    def _lazy(self, slot: Slot, key: str) -> Source:
        return open_lazy(self, key)

    def _raw_var_of(self, layer: str | None) -> pd.DataFrame | None:
        return self.raw_var if self.is_raw(layer) else None

    def _require(self, slot: Slot, key: str) -> None:
        known = self.layers() if slot == "layers" else self.keys(slot)
        if not isinstance(key, str) or key not in known:
            raise not_found(_NOUNS.get(slot, f"{slot} entry"), key, known)
        self.reads.note(f"{slot}/{key}")

    def _read(self, slot: Slot, key: str) -> Any:
        self._require(slot, key)
        if sparse.issparse(value := self._element(slot, key)):
            check_indices(value, f"{slot}[{key!r}]")
        return value


Data: TypeAlias = AnnData | str | os.PathLike[str] | Cells
