"""Matrices inside HDF5 files and zarr stores. A file is open only while it is being read."""

import zipfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import h5py
import numpy as np
import zarr
from numpy.typing import DTypeLike, NDArray

from ...compute import Block, Executor, Location, even_blocks
from ...errors import StoreError
from ...matrix import ColumnMajor, CsrSource, DenseSource, Matrix
from ...store import CheckedStore
from ..extracts import Extract
from ..paths import reading

ZARR_ROOTS = ("zarr.json", ".zgroup")


@dataclass(frozen=True)
class Container:
    """An HDF5 file, a zarr store or a zipped zarr store."""

    path: str
    kind: str

    @contextmanager
    def open(self) -> Iterator[Any]:
        """Yield the root group."""
        location = Location(self.path)
        with reading(self.path):
            if self.kind == "zarr":
                yield location.open_group(through=CheckedStore)
            elif self.kind == "zip":
                with zarr.storage.ZipStore(self.path, mode="r") as store:
                    inside = zipped_root(self.path)
                    yield zarr.open_group(
                        CheckedStore(store), path=inside, mode="r", use_consolidated=False
                    )
            elif location.is_local:
                with h5py.File(self.path) as root:
                    yield root
            else:
                with location.fs.open(self.path) as stream, h5py.File(stream) as root:
                    yield root


def zipped_root(path: str) -> str | None:
    """Return the folder of a zip file that is a zarr store, which may be the top or none."""
    with zipfile.ZipFile(path) as archive:
        entries = [name.rpartition("/") for name in archive.namelist()]
    return min((folder for folder, _, name in entries if name in ZARR_ROOTS), key=len, default=None)


def hdf5_values(group: Any, skip: Collection[str] = ()) -> dict[str, Any]:
    """Read all that a group or its attributes hold, with bytes as text."""
    values: dict[str, Any] = {}
    for name in (name for name in group if name not in skip):
        if isinstance(element := group[name], h5py.Group):
            values[name] = hdf5_values(element)
        elif not isinstance(element, h5py.Empty):
            array = np.asarray(element)
            if array.dtype.kind in "SOU":
                texts = [x.decode() if isinstance(x, bytes) else str(x) for x in array.flat]
                array = np.array(texts, dtype=object).reshape(array.shape)
            values[name] = array[()]
    return values


def dense_extract(container: Container, array: Any, *, transposed: bool = False) -> Extract:
    """Leave a dense matrix in its file."""
    stored = _FileArray.of(container, array, transposed=transposed)
    chunk_rows = (array.chunks or (1, 1))[transposed]
    return Extract(_ChunkedSource(stored, chunk_rows), np.dtype(array.dtype).newbyteorder("="))


def sparse_extract(
    container: Container,
    group: Any,
    shape: tuple[int, ...],
    *,
    by_column: bool = False,
    dtype: DTypeLike | None = None,
) -> Extract:
    """Check `data`, `indices` and `indptr` against each other, and leave them in their file."""
    n_lines, width = shape[:: -1 if by_column else 1]
    data, indices, indptr = parts = [group[part] for part in ("data", "indices", "indptr")]
    pointers, name = indptr[...], group.name.strip("/")
    in_order = len(pointers) == n_lines + 1 and (pointers[1:] >= pointers[:-1]).all()
    if not in_order or pointers[0] != 0 or pointers[-1] != data.shape[0]:
        raise ValueError(f"the pointers of {name} do not match its values")
    data, indices, indptr = (_FileArray.of(container, part) for part in parts)
    source = _FileCsr(data, indices, indptr, width)
    dtype = np.dtype(dtype or parts[0].dtype).newbyteorder("=")
    return Extract(ColumnMajor(source) if by_column else source, dtype)


@dataclass(frozen=True)
class _FileArray:
    """An array whose file is opened for each read, so that inputs can be thousands."""

    container: Container
    key: str
    shape: tuple[int, ...]
    transposed: bool

    @classmethod
    def of(cls, container: Container, array: Any, *, transposed: bool = False) -> "_FileArray":
        key = array.name
        if container.kind == "zip":
            key = key.removeprefix(f"/{zipped_root(container.path)}")
        return cls(container, key.strip("/"), array.shape[:: -1 if transposed else 1], transposed)

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        with self.container.open() as root:
            array = root[self.key]
            values = np.asarray(array[:, rows].T if self.transposed else array[rows])
        return values.astype(values.dtype.newbyteorder("="), copy=False)


@dataclass(frozen=True, eq=False)
class _ChunkedSource(DenseSource):
    chunk_rows: int

    def blocks(self, executor: Executor) -> list[Block]:
        # A block that ends inside a chunk makes the next one decompress it again.
        step = len(super().blocks(executor)[0])
        whole_chunks = max(1, step // self.chunk_rows) * self.chunk_rows
        return even_blocks(self.shape[0], min(whole_chunks, 16 * step))


class _FileCsr(CsrSource):
    data: _FileArray

    def read(self, block: Block) -> Matrix:
        try:
            return super().read(block)
        except StoreError as error:
            with reading(self.data.container.path):
                name = self.data.key.removesuffix("/data")
                raise ValueError(f"{name} has entries outside its shape") from error
