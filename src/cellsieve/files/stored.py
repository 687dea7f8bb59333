"""Matrices inside HDF5 files and zarr stores. A file is open only while it is being read."""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from math import prod
from typing import Any

import h5py
import zarr
from scipy import sparse

from ..compute import Block, Location, Threads, even_blocks
from ..errors import StoreError
from ..matrix import Context, CsrSource, Scratch, Source, cache
from .matrices import Layout, Values, block_rows
from .paths import reading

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
                yield location.open_group()
            elif self.kind == "zip":
                with zarr.storage.ZipStore(self.path, mode="r") as store:
                    inside = zipped_root(self.path)
                    yield zarr.open_group(store, path=inside, mode="r", use_consolidated=False)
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


@dataclass(frozen=True)
class StoredDense:
    """A dense array."""

    container: Container
    key: str
    layout: Layout

    def blocks(self, scratch: Location | None) -> Iterator[Values]:
        n_rows = self.layout.shape[0]
        with self.container.open() as root:
            array = root[self.key]
            step = block_rows(self.layout)
            # A block that ends inside a chunk makes the next one decompress it again.
            chunk_rows = (array.chunks or (1,))[0]
            step = min(max(1, step // chunk_rows) * chunk_rows, 16 * step)
            for block in even_blocks(n_rows, step if scratch else n_rows):
                yield array[block.rows].astype(self.layout.dtype, copy=False)


@dataclass(frozen=True)
class StoredSparse:
    """A group of `data`, `indices` and `indptr`, by row or by column."""

    container: Container
    key: str
    layout: Layout
    by_column: bool = False

    def blocks(self, scratch: Location | None) -> Iterator[Values]:
        with self.container.open() as root:
            stored = self.source(root[self.key])
            try:
                if scratch is None:
                    values = stored.read(Block(0, stored.shape[0]))
                    yield self._rows(values.T if self.by_column else values)
                    return
                rows = self._transposed(stored, scratch) if self.by_column else stored
                for block in rows.blocks(Threads(1)):
                    yield self._rows(rows.read(block))
            except StoreError as error:
                raise ValueError(f"{self.key} has entries outside its shape") from error
        scratch.remove()

    def source(self, group: Any) -> CsrSource:
        """Check the three arrays against each other, and return them as they are stored."""
        n_lines, width = self.layout.shape[:: -1 if self.by_column else 1]
        data, indices, pointers = group["data"], group["indices"], group["indptr"][...]
        in_order = len(pointers) == n_lines + 1 and (pointers[1:] >= pointers[:-1]).all()
        if not in_order or pointers[0] != 0 or pointers[-1] != prod(data.shape):
            raise ValueError(f"the pointers of {self.key} do not match its values")
        if width > 1 and (_lacks_chunks(data) or _lacks_chunks(indices)):
            raise ValueError(f"files are missing from {self.key}")
        return CsrSource(data, indices, pointers, width)

    def _rows(self, values: Any) -> sparse.csr_matrix:
        return sparse.csr_matrix(values, dtype=self.layout.dtype)

    def _transposed(self, stored: Source, scratch: Location) -> Source:
        # Each block of rows reads from every strip, so a large matrix gets fewer, larger strips.
        strip_bytes = min(self.layout.n_bytes // 256, 512 << 20)
        executor = Threads(1, block_bytes=max(Threads(1).block_bytes, strip_bytes))
        return cache(stored, Context(executor, scratch=Scratch(scratch)), access="columns")


def _lacks_chunks(array: Any) -> bool:
    """Zarr reads a lost chunk as zeros, and a sparse matrix has no long run of real ones."""
    if not isinstance(array, zarr.Array):
        return False
    size, least = (array.shards or array.chunks)[0], 64
    n_files = array.shape[0] // size + (array.shape[0] % size >= least)
    return size >= least and array.nchunks_initialized < n_files * (size // array.chunks[0])
