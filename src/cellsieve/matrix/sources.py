"""Matrices that hand out row blocks. A source is small to pickle unless it lives in memory."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..compute import LARGEST_BLOCK_BYTES, Block, Executor, Threads, row_blocks
from ..errors import InputError
from .sparse_input import canonical, check_indices, check_pointers, check_range, damaged

if TYPE_CHECKING:
    from .context import Context

#: A NumPy array or a SciPy `csr_array`.
Matrix: TypeAlias = Any
Rows: TypeAlias = NDArray[np.integer[Any]]

# Sizes are those of float32 values and int32 indices, so that blocks do not depend on the dtype.
_DENSE_ENTRY_BYTES = 4
_SPARSE_ENTRY_BYTES = 8
_UNNAMED = "The sparse matrix"


class Sliceable(Protocol):
    """An array that can stay on disk until a range of it is asked for."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def __getitem__(self, rows: slice, /) -> Any: ...


class Source(ABC):
    """A matrix read by rows. What it returns may be the user's own memory: never write to it.

    Stored sparse rows come checked, with sorted indices and no duplicate entries.
    """

    @property
    @abstractmethod
    def shape(self) -> tuple[int, int]: ...

    @property
    @abstractmethod
    def is_sparse(self) -> bool: ...

    @property
    def in_memory(self) -> bool:
        """Whether any rows can be taken cheaply."""
        return False

    @property
    def scans(self) -> bool:
        """Whether reading any rows may cost a pass over the data, so that one `take` beats many."""
        return False

    def for_passes(self, ctx: "Context") -> "Source":
        """Return it ready to be read block by block, which a computed matrix prepares for."""
        return self

    @abstractmethod
    def read(self, block: Block) -> Matrix:
        """Return a block's rows as a NumPy array or a `csr_array`."""

    def part(self, rows: Rows | slice) -> "Source | None":
        """Return some rising rows as a source that is so much smaller to pickle, if there is one.

        Sending a task to every worker takes several copies of it, which an atlas cannot afford.
        """
        return None

    def row_bytes(self) -> NDArray[np.int64]:
        """Return the size of each row."""
        return np.broadcast_to(np.int64(_DENSE_ENTRY_BYTES * self.shape[1]), self.shape[0])

    def blocks(self, executor: Executor) -> list[Block]:
        """Cut the rows into blocks of even weight."""
        return row_blocks(self.shape[0], self.row_bytes(), executor)

    def take(self, rows: Rows) -> Matrix:
        """Return rows given in rising order, reading the stretch they span a piece at a time."""
        if not len(rows):
            return self.read(Block(0, 0))
        piece = rows // self._rows_in_a_piece()
        return stack_rows(
            [
                self.read(Block(int(part[0]), int(part[-1]) + 1))[part - part[0]]
                for part in np.split(rows, np.flatnonzero(np.diff(piece)) + 1)
            ]
        )

    def _rows_in_a_piece(self) -> int:
        return max(1, LARGEST_BLOCK_BYTES // (_DENSE_ENTRY_BYTES * max(1, self.shape[1])))


class MemorySource(Source):
    """A dense or sparse matrix held in memory."""

    def __init__(self, matrix: Matrix, name: str = _UNNAMED) -> None:
        convert = sparse.csr_array if sparse.issparse(matrix) else np.asarray
        self.matrix: Matrix = convert(matrix)
        self._name = name

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    @property
    def is_sparse(self) -> bool:
        return bool(sparse.issparse(self.matrix))

    @property
    def in_memory(self) -> bool:
        return True

    def read(self, block: Block) -> Matrix:
        if not self.is_sparse:
            return self.matrix[block.rows]
        parts = self.matrix.data, self.matrix.indices, self.matrix.indptr
        return CsrSource(*parts, self.shape[1], self._name).read(block)

    def part(self, rows: Rows | slice) -> Source | None:
        return None if self.is_sparse else MemorySource(self.matrix[rows])

    def take(self, rows: Rows) -> Matrix:
        taken = self.matrix[rows]
        if self.is_sparse:
            check_range(taken.indices, self.shape[1], self._name)
            taken.sum_duplicates()
        return taken

    def row_bytes(self) -> NDArray[np.int64]:
        return _sparse_row_bytes(self.matrix.indptr) if self.is_sparse else super().row_bytes()


@dataclass(frozen=True, eq=False)
class DenseSource(Source):
    """A dense array on disk."""

    array: Sliceable

    @property
    def shape(self) -> tuple[int, int]:
        return self.array.shape[0], self.array.shape[1]

    @property
    def is_sparse(self) -> bool:
        return False

    def read(self, block: Block) -> Matrix:
        return np.asarray(self.array[block.rows])


@dataclass(frozen=True, eq=False)
class CsrSource(Source):
    """The three arrays of a CSR matrix on disk."""

    data: Sliceable
    indices: Sliceable
    indptr: Sliceable
    n_columns: int
    name: str = _UNNAMED

    @property
    def shape(self) -> tuple[int, int]:
        return self.indptr.shape[0] - 1, self.n_columns

    @property
    def is_sparse(self) -> bool:
        return True

    def read(self, block: Block) -> Matrix:
        indptr = np.asarray(self.indptr[block.start : block.stop + 1], dtype=np.int64)
        entries = slice(int(indptr[0]), int(indptr[-1]))
        data, indices = np.asarray(self.data[entries]), np.asarray(self.indices[entries])
        indptr = indptr - indptr[0]
        name = f"{self.name}, between rows {block.start:,} and {block.stop:,},"
        check_pointers(indptr, min(len(data), len(indices)), name)
        check_range(indices, self.n_columns, name)
        index_type = sparse.get_index_dtype(maxval=max(len(data), self.n_columns))
        parts = data, indices.astype(index_type, copy=False), indptr.astype(index_type)
        return canonical(sparse.csr_array(parts, shape=(len(block), self.n_columns)))

    def row_bytes(self) -> NDArray[np.int64]:
        indptr = self.indptr[:]
        if indptr[-1] == 0 < self.data.shape[0] or np.any(indptr[1:] < indptr[:-1]):
            raise damaged(self.name)
        return _sparse_row_bytes(indptr)

    def _rows_in_a_piece(self) -> int:
        n_bytes = _SPARSE_ENTRY_BYTES * max(1, self.data.shape[0])
        return max(1, LARGEST_BLOCK_BYTES * self.shape[0] // n_bytes)


@dataclass(frozen=True, eq=False)
class ColumnMajor(Source):
    """A CSC matrix on disk. Any row costs a whole scan, so `transpose(by_column)` it for passes."""

    by_column: CsrSource

    @property
    def shape(self) -> tuple[int, int]:
        return self.by_column.shape[1], self.by_column.shape[0]

    @property
    def is_sparse(self) -> bool:
        return True

    @property
    def scans(self) -> bool:
        return True

    def read(self, block: Block) -> Matrix:
        return self.take(np.arange(block.start, block.stop))

    def take(self, rows: Rows) -> Matrix:
        strips = self.by_column.blocks(Threads(1))
        return stack_rows([self.by_column.read(strip)[:, rows] for strip in strips]).T.tocsr()


@dataclass(frozen=True, eq=False)
class Altered(Source):
    """Another source, whose values are changed as they are read."""

    whole: Source

    @property
    def shape(self) -> tuple[int, int]:
        return self.whole.shape

    @property
    def is_sparse(self) -> bool:
        return self.whole.is_sparse

    def row_bytes(self) -> NDArray[np.int64]:
        return self.whole.row_bytes()

    def read(self, block: Block) -> Matrix:
        return self._altered(self.whole.read(block), np.arange(block.start, block.stop))

    def take(self, rows: Rows) -> Matrix:
        return self._altered(self.whole.take(rows), rows)

    @abstractmethod
    def _altered(self, values: Matrix, rows: Rows) -> Matrix:
        """Return a changed copy of the `values` of these `rows`."""


def _sparse_row_bytes(indptr: Any) -> NDArray[np.int64]:
    return np.asarray(_SPARSE_ENTRY_BYTES * (np.diff(indptr).astype(np.int64) + 1))


def sparse_source(
    parts: Sequence[Sliceable], shape: Sequence[int], *, by_column: bool
) -> CsrSource | ColumnMajor:
    """Build a source from `data`, `indices` and `indptr` on disk."""
    data, indices, indptr = parts
    if by_column:
        return ColumnMajor(CsrSource(data, indices, indptr, int(shape[0])))
    return CsrSource(data, indices, indptr, int(shape[1]))


def as_source(matrix: Any, name: str = "The matrix") -> Source:
    """Wrap anything that an AnnData can hold as a matrix, backed or not."""
    if isinstance(matrix, pd.DataFrame):
        if not all(map(pd.api.types.is_numeric_dtype, matrix.dtypes)):
            raise InputError(f"{name} must hold numbers only, but it has columns of text.")
        matrix = matrix.to_numpy(dtype=np.float64, na_value=np.nan)
    if np.dtype(matrix.dtype).kind not in "biuf":
        raise InputError(f"{name} must hold numbers, but it holds {matrix.dtype}.")
    if isinstance(matrix, np.ndarray) and matrix.ndim == 1:
        matrix = matrix[:, None]
    if len(matrix.shape) != 2:
        raise InputError(f"{name} must be a table of cells by features, not {matrix.shape}.")
    if sparse.issparse(matrix) and matrix.format == "csr":
        # Its indices are checked as they are read.
        check_pointers(matrix.indptr, min(len(matrix.data), len(matrix.indices)), name)
    elif sparse.issparse(matrix):
        check_indices(matrix, name)
    if isinstance(matrix, np.ndarray) or sparse.issparse(matrix):
        return MemorySource(matrix, name)
    if hasattr(matrix, "group"):
        parts = [matrix.group[part] for part in ("data", "indices", "indptr")]
        return sparse_source(parts, matrix.shape, by_column=matrix.format == "csc")
    if hasattr(matrix, "compute") or hasattr(matrix, "get"):
        raise InputError(
            f"{name} is a {type(matrix).__module__.partition('.')[0]} array. Pass the path of "
            "the zarr store, which is read block by block, or an AnnData in main memory."
        )
    return DenseSource(matrix)


def stack_rows(parts: Sequence[Matrix]) -> Matrix:
    """Put dense or sparse blocks one under another."""
    if len(parts) == 1:
        return parts[0]
    return sparse.vstack(parts, format="csr") if sparse.issparse(parts[0]) else np.vstack(parts)


def dense(block: Matrix) -> Any:
    """Return a dense or sparse block as a dense array, on the device where it is."""
    return block.toarray() if hasattr(block, "toarray") else block
