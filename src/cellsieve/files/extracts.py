"""The part of an input's matrix that goes into the new dataset."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray
from scipy import sparse

from ..compute import Block, Executor, Location, Threads
from ..matrix import (
    ColumnMajor,
    Context,
    Matrix,
    MemorySource,
    Rows,
    Scratch,
    Source,
    ValueRange,
    as_source,
    by_rows,
    stack_rows,
)

_BYTES_LOOKED_AT = 1 << 16


@dataclass(frozen=True, eq=False)
class Extract(Source):
    """Chosen rows and columns of a source, as one number type. Column −1 is zeros."""

    stored: Source
    dtype: np.dtype[Any]
    rows: Rows | None = None
    columns: Rows | None = None
    as_sparse: bool = False

    @classmethod
    def of(cls, values: Matrix, dtype: DTypeLike | None = None) -> Self:
        """Wrap a dense or sparse array, in memory or backed."""
        return cls(as_source(values), np.dtype(dtype or values.dtype).newbyteorder("="))

    @property
    def shape(self) -> tuple[int, int]:
        n_rows, n_columns = self.stored.shape
        return (
            n_rows if self.rows is None else len(self.rows),
            n_columns if self.columns is None else len(self.columns),
        )

    @property
    def is_sparse(self) -> bool:
        return self.as_sparse or self.stored.is_sparse

    @property
    def n_bytes(self) -> int:
        """About the size in memory."""
        sized = self.stored.by_column if isinstance(self.stored, ColumnMajor) else self
        return int(sized.row_bytes().sum()) * max(4, self.dtype.itemsize) // 4

    def select(self, *, rows: Rows | None = None, columns: Rows | None = None) -> Self:
        """Narrow to some of these rows (rising) and columns (in any order)."""
        if columns is None or np.array_equal(columns, np.arange(self.shape[1])):
            columns = self.columns
        elif self.columns is not None:
            columns = np.append(self.columns, -1)[columns]
        if self.rows is not None:
            rows = self.rows if rows is None else self.rows[rows]
        return replace(self, rows=rows, columns=columns)

    def row_bytes(self) -> NDArray[np.int64]:
        sizes = self.stored.row_bytes()
        return sizes if self.rows is None else sizes[self.rows]

    def blocks(self, executor: Executor) -> list[Block]:
        return self.stored.blocks(executor) if self.rows is None else super().blocks(executor)

    def read(self, block: Block) -> Matrix:
        stored, rows = self.stored, self.rows
        values = stored.read(block) if rows is None else stored.take(rows[block.rows])
        values = values.astype(self.dtype, copy=False)
        if not self.is_sparse:
            if self.columns is None:
                return values
            return np.pad(values, ((0, 0), (0, 1)))[:, self.columns]
        values = sparse.csr_array(values)
        if self.columns is None:
            return values
        parts = (values.data, values.indices, values.indptr)
        padded = sparse.csr_array(parts, shape=(values.shape[0], values.shape[1] + 1))
        return padded[:, self.columns].sorted_indices()

    def stream(self, scratch: Location | None) -> Iterator[Matrix]:
        """Yield the rows in blocks. A matrix stored by column is transposed in `scratch` first."""
        executor = Threads(1)
        ready = self
        if isinstance(self.stored, ColumnMajor):
            # Each block of rows reads from every strip, so a large matrix gets fewer, larger ones.
            strip_bytes = max(executor.block_bytes, min(self.n_bytes // 256, 512 << 20))
            ctx = Context(Threads(1, block_bytes=strip_bytes), scratch=Scratch(scratch))
            ready = replace(self, stored=by_rows(self.stored, ctx))
        yield from map(ready.read, ready.blocks(executor))
        if scratch is not None and ready is not self:
            scratch.remove()

    def first_values(self) -> ValueRange:
        """Survey the first few thousand values."""
        source = self.stored.by_column if isinstance(self.stored, ColumnMajor) else self
        ends = np.cumsum(source.row_bytes())
        stop = min(int(np.searchsorted(ends, _BYTES_LOOKED_AT)) + 1, len(ends))
        return ValueRange.of(source.read(Block(0, stop)), skip_nan=True)


def stacked_shape(pieces: Sequence[Extract]) -> tuple[int, int]:
    """Return the shape of pieces put one under another."""
    return sum(piece.shape[0] for piece in pieces), pieces[0].shape[1]


def alike(pieces: Sequence[Extract]) -> list[Extract]:
    """Give pieces a number type that holds them all, and make all sparse if one is."""
    dtype = np.result_type(*(piece.dtype for piece in pieces))
    as_sparse = any(piece.is_sparse for piece in pieces)
    return [replace(piece, dtype=dtype, as_sparse=as_sparse) for piece in pieces]


def load(pieces: Sequence[Extract]) -> Matrix:
    """Read pieces into one array, or the `csr_matrix` that scanpy expects."""
    parts = []
    for piece in pieces:
        if isinstance(piece.stored, ColumnMajor):
            whole = piece.stored.by_column.read(Block(0, piece.stored.shape[1]))
            piece = replace(piece, stored=MemorySource(whole.T))
        if piece.is_sparse == piece.stored.is_sparse:
            parts.append(piece.read(Block(0, piece.shape[0])))
        else:
            parts += piece.stream(None)
    values = stack_rows(parts)
    return sparse.csr_matrix(values) if sparse.issparse(values) else values
