"""Cells in an AnnData zarr store."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any, Literal, cast

import pandas as pd
import zarr
from anndata.io import read_elem

from ..compute import Location, machine_memory
from ..errors import CellsieveError, InputError, StoreError
from ..matrix import DenseSource, Rows, Source, as_source, sparse_source
from .cells import Cells, Slot
from .chunks import STAMP, CheckedStore, ChunkError
from .kept_chunks import KeptChunks
from .records import VERSION_FIELD

_MAX_KEPT_BYTES = 600 * 2**20


@contextmanager
def quiet_zarr() -> Iterator[None]:
    """Silence zarr's remarks on plain folders, consolidated metadata and record arrays."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Object at .* is not recognized")
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        warnings.filterwarnings("ignore", "The data type .* does not have a Zarr V3 specification")
        warnings.filterwarnings("ignore", "Missing 'endian' for structured dtype")
        yield


@contextmanager
def known_types(store: object) -> Iterator[None]:
    """Explain an array of a type that only a newer zarr knows."""
    try:
        yield
    except ValueError as error:
        if "No Zarr data type found" not in str(error):
            raise
        raise StoreError(
            f"{store} holds an array of a type that zarr {zarr.__version__} cannot read. Use the "
            "zarr that wrote it, or a newer one, which may need a newer Python."
        ) from error


@dataclass(frozen=True)
class StoredArray:
    """A zarr array that each process opens for itself.

    An array sent over already open would read as zeros on a worker that cannot see the store.
    """

    location: Location
    path: str
    shape: tuple[int, ...]
    #: Stays in this process.
    kept: KeptChunks | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return StoredArray, (self.location, self.path, self.shape)

    @cached_property
    def _array(self) -> Any:
        store = CheckedStore(self.location.zarr_store(read_only=True))
        return zarr.open_array(store, path=self.path, mode="r")

    def __getitem__(self, rows: slice) -> Any:
        with _reading(self.location, self.path):
            return self._array[rows] if self.kept is None else self.kept.read(self._array, rows)


@contextmanager
def _reading(store: Location, path: str) -> Iterator[None]:
    """Say in one line why a part of a store cannot be read."""
    try:
        with known_types(store):
            yield
    except ChunkError as error:
        raise StoreError(f"Cannot read {store}: {error}") from None
    except (CellsieveError, MemoryError):
        raise
    except Exception as error:  # Each codec and each file system has errors of its own.
        cause = (str(error).strip() or type(error).__name__).splitlines()[0][:200].rstrip(".")
        raise StoreError(
            f"Cannot read {path} in {store}: it is damaged, cut short or out of reach ({cause}). "
            "If the store was copied, copy it again; on a cluster, every worker must see it."
        ) from error


class ZarrCells(Cells):
    """An AnnData zarr store: on a disk, zipped, or behind a URL."""

    location: Location

    def __init__(self, location: Location) -> None:
        super().__init__()
        self.location = location
        self.root: Any = location.open_group(through=CheckedStore)
        self._records: dict[str, tuple[str, dict[str, Any]]] = {}

    def for_rereading(self) -> "ZarrCells":
        return _Reread(self)

    @cached_property
    def n_obs(self) -> int:
        index = self._index("obs")
        if isinstance(index, zarr.Group):
            index = index["values" if "values" in index else "codes"]
        return int(index.shape[0])

    @cached_property
    def obs_names(self) -> pd.Index:
        return pd.Index(self._load(self._index("obs")), name=self.index_name("obs"))

    @cached_property
    def var_names(self) -> pd.Index:
        names: Any = self._load(self._index("var"))
        self.remember("var_names", "\n".join(map(str, names)))
        return pd.Index(names, name=self.index_name("var"))

    @property
    def has_x(self) -> bool:
        return "X" in self.root

    @cached_property
    def raw_var(self) -> pd.DataFrame | None:
        raw = self.root.get("raw")
        # anndata writes a missing raw as an empty array.
        if not isinstance(raw, zarr.Group) or "X" not in raw or "var" not in raw:
            return None
        return cast(pd.DataFrame, self._load(raw["var"]))

    def keys(self, slot: Slot) -> list[str]:
        group = self.root.get(slot)
        if group is None:
            return []
        if slot in ("obs", "var"):
            return list(group.attrs["column-order"])
        with quiet_zarr(), known_types(self.location):
            return sorted(group)

    def index_name(self, slot: Literal["obs", "var"]) -> str | None:
        name = str(self.root[slot].attrs["_index"])
        return None if name == "_index" else name

    def obs_names_at(self, rows: Rows) -> list[str]:
        index: Any = self._index("obs")
        index = index.get("values") if hasattr(index, "members") else index
        if index is None:
            return super().obs_names_at(rows)
        with _reading(self.location, index.path):
            return list(map(str, index.oindex[rows]))

    def _node(self, path: str) -> Any:
        with _reading(self.location, path):
            return self.root[path]

    def _load(self, node: Any) -> Any:
        with _reading(self.location, node.path):
            return read_elem(node)

    def _index(self, slot: str) -> Any:
        return self._node(f"{slot}/{self.root[slot].attrs['_index']}")

    def _element(self, slot: Slot, key: str) -> Any:
        value = self._load(self._node(f"{slot}/{key}"))
        if slot in ("obs", "var"):
            hashes = pd.util.hash_pandas_object(pd.Series(value), index=False)
            self.remember(f"{slot}/{key}", hashes.to_numpy())
        elif slot != "uns":
            self.remember(f"{slot}/{key}", value)
        return value

    def _matrix(self, slot: Slot | None, key: str, name: str) -> Source:
        path = key if slot is None else f"{slot}/{key}"
        node = self.root["raw/X" if slot == "layers" and self.is_raw(key) else path]
        encoding = node.attrs.get("encoding-type")
        if encoding in ("csr_matrix", "csc_matrix"):
            parts = [
                self._array(self._node(f"{node.path}/{part}"))
                for part in ("data", "indices", "indptr")
            ]
            return sparse_source(parts, node.attrs["shape"], by_column=encoding == "csc_matrix")
        if isinstance(node, zarr.Array) and node.ndim == 2 and node.dtype.kind in "biuf":
            return DenseSource(self._array(node))
        if encoding in ("array", "dataframe"):
            return as_source(self._load(node), name)
        raise InputError(f"{name} must be a matrix of numbers, but it is stored as {encoding}.")

    def _array(self, node: Any) -> StoredArray:
        return StoredArray(self.location, node.path, node.shape)

    def _record_group(self, key: str) -> Any:
        node = self.root[f"uns/{key}"]
        return node if isinstance(node, zarr.Group) and VERSION_FIELD in node else None

    def entry(self, key: str, name: str) -> Any:
        if (group := self._record_group(key)) is None:
            return None
        with quiet_zarr(), _reading(self.location, f"{group.path}/{name}"):
            return None if (node := group.get(name)) is None else _read_entry(node)

    def _record(self, key: str) -> dict[str, Any] | None:
        if (node := self._record_group(key)) is None:
            return None
        # A record is hundreds of small files, and each commit gives it a new stamp.
        stamp, known = str(node.attrs.get(STAMP, "")), self._records.get(key)
        if not stamp or known is None or known[0] != stamp:
            with quiet_zarr(), _reading(self.location, node.path):
                wanted = (each for each in node.members() if not _is_bulk(*each))
                known = self._records[key] = stamp, {name: read_elem(own) for name, own in wanted}
        return deepcopy(known[1])


def _is_bulk(name: str, node: Any) -> bool:
    """A screen's markers are a gigabyte, which most readers of its records have no use for."""
    encoding = node.attrs.get("encoding-type")
    return bool(encoding == "rec-array" or (name, encoding) == ("table", "dataframe"))


def _read_entry(node: Any) -> Any:
    if node.attrs.get("encoding-type") != "dataframe":
        return read_elem(node)
    # anndata would copy the columns into one block, and so hold the table twice.
    columns = {name: read_elem(node[name]) for name in node.attrs["column-order"]}
    name = node.attrs["_index"]
    index = pd.Index(read_elem(node[name]), name=None if name == "_index" else name, copy=False)
    return pd.DataFrame(columns, index, copy=False)


class _Reread(ZarrCells):
    """A store that does not change, whose listings, matrices and first chunks are kept."""

    def __init__(self, cells: ZarrCells) -> None:
        vars(self).update(vars(cells))
        self._kept = KeptChunks(min(_MAX_KEPT_BYTES, machine_memory() // 16))
        self._keys, self._matrices = cache(super().keys), cache(super()._matrix)

    def keys(self, slot: Slot) -> list[str]:
        return list(self._keys(slot))

    def _matrix(self, slot: Slot | None, key: str, name: str) -> Source:
        return self._matrices(slot, key, name)

    def _array(self, node: Any) -> StoredArray:
        return replace(super()._array(node), kept=self._kept)
