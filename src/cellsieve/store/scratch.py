"""Temporary arrays that every worker can read, and rearranged copies of a source."""

import math
import tempfile
import uuid
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block, Executor, describe_bytes, require_memory
from ..errors import ResourceError
from .cells import Cells
from .location import Location
from .sources import (
    CsrSource,
    DenseSource,
    Matrix,
    MemorySource,
    Rows,
    Sliceable,
    Source,
    stack_rows,
)
from .visibility import check_workers_see


@dataclass(frozen=True)
class ScratchArray:
    """An array in a file of its own, C-ordered, with no header and no compression."""

    location: Location
    shape: tuple[int, ...]
    dtype: np.dtype[Any]

    def __getitem__(self, rows: slice) -> NDArray[Any]:
        start, stop, _ = rows.indices(self.shape[0])
        row_bytes = self.dtype.itemsize * math.prod(self.shape[1:])
        wanted = row_bytes and stop > start
        content = self.location.read(start * row_bytes, stop * row_bytes) if wanted else b""
        return np.frombuffer(content, self.dtype).reshape(stop - start, *self.shape[1:])


@dataclass(frozen=True)
class Scratch:
    """A place for temporary arrays: a folder that all workers see, or memory if there is none."""

    location: Location | None

    def put(self, array: NDArray[Any]) -> Sliceable:
        """Keep an array, and return a handle that is sliced like it."""
        if self.location is None:
            return array
        file = self.location / uuid.uuid4().hex
        file.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
        return ScratchArray(file, array.shape, array.dtype)

    def put_rows(self, matrix: Matrix) -> Source:
        """Keep a dense or sparse matrix, and return it as a source."""
        if self.location is None:
            return MemorySource(matrix)
        if not sparse.issparse(matrix):
            return DenseSource(self.put(matrix))
        rows = matrix.tocsr()
        data, indices, indptr = map(self.put, (rows.data, rows.indices, rows.indptr))
        return CsrSource(data, indices, indptr, rows.shape[1])

    def require(self, n_bytes: float, what: str) -> None:
        """Refuse work whose temporary arrays cannot fit."""
        if self.location is None:
            way_out = "Write the data to a zarr store with cellsieve.convert, and pass its path."
            require_memory(n_bytes, what, way_out)
        elif (free := self.location.free_bytes()) is not None and n_bytes > free:
            raise ResourceError(
                f"{what} needs {describe_bytes(n_bytes)} of disk at {self.location.parent}, and "
                f"{describe_bytes(free)} is free. Free some space, or pass out= (--out) to write "
                "to another disk."
            )


@contextmanager
def temporary_scratch(cells: Cells, executor: Executor) -> Iterator[Scratch]:
    """Give scratch space to work that writes no result. A run has its own, `run.scratch`."""
    if cells.location is None:
        yield Scratch(None)
        return
    with tempfile.TemporaryDirectory(prefix="cellsieve-", ignore_cleanup_errors=True) as folder:
        check_workers_see(cells.location, executor)
        check_workers_see(Location.of(folder), executor, "Set TMPDIR to a folder that they share.")
        yield Scratch(Location.of(folder))


class _Pieces(Source):
    """A matrix kept as several sources."""

    def __init__(self, pieces: list[Source], sizes: NDArray[np.int64]) -> None:
        self.pieces = pieces
        self._sizes = sizes

    @property
    def is_sparse(self) -> bool:
        return self.pieces[0].is_sparse

    @property
    def in_memory(self) -> bool:
        return self.pieces[0].in_memory

    def row_bytes(self) -> NDArray[np.int64]:
        return self._sizes


class Stacked(_Pieces):
    """Pieces one under another; piece `i` begins at row `starts[i]`."""

    def __init__(self, pieces: list[Source], sizes: NDArray[np.int64]) -> None:
        super().__init__(pieces, sizes)
        self.starts: list[int] = np.cumsum([0, *(piece.shape[0] for piece in pieces)]).tolist()

    @property
    def shape(self) -> tuple[int, int]:
        return self.starts[-1], self.pieces[0].shape[1]

    def read(self, block: Block) -> Matrix:
        if not len(block):
            return self.pieces[0].read(Block(0, 0))
        parts = []
        first, last = (bisect_right(self.starts, row) - 1 for row in (block.start, block.stop - 1))
        for index in range(first, last + 1):
            start, stop = self.starts[index : index + 2]
            inside = Block(max(block.start, start) - start, min(block.stop, stop) - start)
            parts.append(self.pieces[index].read(inside))
        return stack_rows(parts)

    def take(self, rows: Rows) -> Matrix:
        parts = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        taken = [
            piece.take(part - start)
            for piece, start, part in zip(self.pieces, self.starts, parts, strict=False)
            if len(part)
        ]
        return stack_rows(taken) if taken else self.read(Block(0, 0))


class SideBySide(_Pieces):
    """Pieces that each hold some of the columns of every row."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._sizes), sum(piece.shape[1] for piece in self.pieces)

    def read(self, block: Block) -> Matrix:
        parts = [piece.read(block) for piece in self.pieces]
        return sparse.hstack(parts, format="csr") if self.is_sparse else np.hstack(parts)


def copy_bytes(source: Source) -> int:
    """Return at most the size of a copy. `row_bytes` is what is read, before genes are picked."""
    widest = (8 if source.is_sparse else 4) * (source.shape[1] + 1)
    return int(np.minimum(source.row_bytes(), widest).sum())


def copy_rows(source: Source, executor: Executor, scratch: Scratch) -> Stacked:
    """Read a source once into scratch, for work that passes over it many times."""
    scratch.require(copy_bytes(source), "A working copy of the data")
    keep = partial(_keep, source, scratch, False)
    blocks = source.blocks(executor) or [Block(0, 0)]
    pieces, sizes = zip(*executor.map(keep, blocks, label="Copying rows"), strict=True)
    return Stacked(list(pieces), np.concatenate(sizes))


def transpose(source: Source, executor: Executor, scratch: Scratch) -> Source:
    """Return a source whose rows are the columns of `source`, in one pass and bounded memory."""
    scratch.require(copy_bytes(source), "A transposed copy of the data")
    keep = partial(_keep, source, scratch, True)
    blocks = source.blocks(executor) or [Block(0, 0)]
    pieces, sizes = [], np.zeros(source.shape[1], dtype=np.int64)
    for piece, piece_sizes in executor.map(keep, blocks, label="Transposing"):
        pieces.append(piece)
        sizes += piece_sizes
    return SideBySide(pieces, sizes)


def _keep(
    source: Source, scratch: Scratch, transposed: bool, block: Block
) -> tuple[Source, NDArray[np.int64]]:
    values = source.read(block)
    held = MemorySource(values.T if transposed else values)
    return scratch.put_rows(held.matrix), held.row_bytes()
