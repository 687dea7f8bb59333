"""A scratch copy of a matrix from which scattered rows are read at one small read each.

Scattered rows touch every compressed chunk of a store. A memory map would avoid that too, but its
pages count as the worker's own memory, and Dask would restart the worker for them.
"""

import tempfile
import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block, Executor, Location, check_cancelled, describe_bytes, short_id
from ..errors import ResourceError, StoreError
from .sources import Matrix, Source

_ENTRY = np.dtype([("column", np.int32), ("value", np.float32)])
# Threads that make many short system calls at once spend their time handing over the GIL.
_READING = threading.Lock()


def write_row_files(source: Source, executor: Executor, folder: Location) -> "RowFiles":
    """Copy a source into `folder` in one pass, a file for each block."""
    blocks = source.blocks(executor)
    write = partial(_write_block, source, folder)
    files, sizes = zip(*executor.map(write, blocks, label="Copying rows"), strict=True)
    offsets = np.cumsum(np.concatenate([[0], *sizes]))
    return RowFiles(files, blocks, offsets, source.shape[1], source.is_sparse)


def _write_block(source: Source, folder: Location, block: Block) -> tuple[Location, NDArray[Any]]:
    values = source.read(block)
    if source.is_sparse:
        content = np.empty(values.nnz, _ENTRY)
        content["column"], content["value"] = values.indices, values.data
        sizes = np.diff(values.indptr) * _ENTRY.itemsize
    else:
        content = np.ascontiguousarray(values).reshape(-1)
        sizes = np.full(len(block), values.itemsize * values.shape[1])
    file = folder / short_id()
    file.write(content.view(np.uint8).data)
    return file, sizes


class RowFiles(Source):
    """Rows end to end in files. Row `i` spans `offsets[i : i + 2]` of all the files together."""

    def __init__(
        self,
        files: tuple[Location, ...],
        blocks: list[Block],
        offsets: NDArray[np.int64],
        n_columns: int,
        is_sparse: bool,
    ) -> None:
        self._files, self._offsets = files, offsets
        self._starts = np.array([block.start for block in blocks])
        self._n_columns, self._is_sparse = n_columns, is_sparse

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._offsets) - 1, self._n_columns

    @property
    def is_sparse(self) -> bool:
        return self._is_sparse

    def read(self, block: Block) -> Matrix:
        return self.take(np.arange(block.start, block.stop))

    def take(self, rows: NDArray[Any]) -> Matrix:
        ends = np.concatenate([[0], np.cumsum(self._offsets[rows + 1] - self._offsets[rows])])
        content = np.empty(ends[-1], np.uint8)
        self._read_into(content.data, rows, ends)
        if not self._is_sparse:
            return content.view(np.float32).reshape(len(rows), self._n_columns)
        entries = content.view(_ENTRY)
        indptr = (ends // _ENTRY.itemsize).astype(np.int32)
        parts = entries["value"].copy(), entries["column"].copy(), indptr
        return sparse.csr_array(parts, (len(rows), self._n_columns))

    def _read_into(self, buffer: memoryview, rows: NDArray[Any], ends: NDArray[Any]) -> None:
        numbers = np.searchsorted(self._starts, rows, side="right") - 1
        # Rows that follow one another in a file are one read.
        runs = np.flatnonzero(np.diff(rows + numbers, prepend=-2) != 1)
        bounds = np.append(ends[runs], ends[-1])
        files, firsts, n_runs = np.unique(numbers[runs], return_index=True, return_counts=True)
        with _READING:
            for number, first, last in zip(files, firsts, firsts + n_runs, strict=True):
                with self._open(number) as (file, origin):
                    places = (self._offsets[rows[runs[first:last]]] - origin).tolist()
                    spans = bounds[first : last + 1].tolist()
                    for place, start, stop in zip(places, spans, spans[1:], strict=False):
                        file.seek(place)
                        if file.readinto(buffer[start:stop]) != stop - start:
                            raise StoreError(
                                f"The scratch file {self._files[number]} is cut short."
                            )

    @contextmanager
    def _open(self, number: int) -> Iterator[tuple[Any, int]]:
        """Yield an open file that holds this part, and the offset of the file's first byte."""
        if self._files[number].is_local:
            with Path(self._files[number].url).open("rb", buffering=0) as file:
                yield file, self._offsets[self._starts[number]]
        else:
            yield _mirror(self._files, int(self._offsets[-1])).file.raw, 0


class _Mirror:
    """A local copy of files in an object store, where each small read would be a request.

    It has no name on disk, so it goes with this object, or with a process that is killed.
    """

    def __init__(self, files: tuple[Location, ...], n_bytes: int) -> None:
        folder = Location.of(tempfile.gettempdir())
        if n_bytes > (folder.free_bytes() or 0):
            raise ResourceError(
                f"Each worker needs {describe_bytes(n_bytes)} of local disk for a copy of the "
                f"data, and {folder} has less. Set the workers' TMPDIR to a larger disk."
            )
        self.file: Any = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self.file.close)
        for file in files:
            check_cancelled()
            self.file.write(file.read())
        self.file.flush()


# One download for each process, however many blocks it runs. Two runs may share a cluster.
_mirror = lru_cache(maxsize=2)(_Mirror)


def drop_mirrors() -> None:
    """Free the local disk that this process has used for copies."""
    with _READING:
        _mirror.cache_clear()
