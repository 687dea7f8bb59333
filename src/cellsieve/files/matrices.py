"""Matrices with one row a cell, read only when their blocks are asked for."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Location, Threads, even_blocks
from ..matrix import stack_rows

#: A NumPy array or a SciPy `csr_matrix`.
Values: TypeAlias = Any


@dataclass(frozen=True)
class Layout:
    """What is known of a matrix before it is read."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    is_sparse: bool
    n_values: int
    #: Judged by its first values; None where those say nothing.
    is_counts: bool | None = None

    @property
    def n_bytes(self) -> int:
        """The size in memory."""
        return self.n_values * (self.dtype.itemsize + 4 * self.is_sparse)


def describe(shape: tuple[int, ...], values: Any, *, is_sparse: bool) -> Layout:
    """Describe a matrix by its dense array, or its array of non-zero values, reading only a few."""
    dtype = np.dtype(values.dtype).newbyteorder("=")
    first = np.asarray(values[: max(1, 10_000 // max(1, prod(values.shape[1:])))])
    is_counts = bool(((first >= 0) & (first == np.rint(first))).all()) if first.any() else None
    return Layout(shape, dtype, is_sparse, prod(values.shape), is_counts)


def block_rows(layout: Layout) -> int:
    """Return how many rows of average size make a block."""
    return max(1, Threads(1).block_bytes * layout.shape[0] // max(1, layout.n_bytes))


class Matrix(Protocol):
    """A matrix in a file, in memory, or put together from others."""

    @property
    def layout(self) -> Layout: ...

    def blocks(self, scratch: Location | None) -> Iterator[Values]:
        """Yield the rows in order: in small blocks, given a scratch folder, or else all at once."""


@dataclass(frozen=True)
class Loaded:
    """A matrix that can only be had all at once."""

    layout: Layout
    load: Callable[[], Values]

    def blocks(self, scratch: Location | None) -> Iterator[Values]:
        values = self.load()
        if scratch is None:
            yield values
            return
        for block in even_blocks(values.shape[0], block_rows(self.layout)):
            yield values[block.rows]


def in_memory(values: Any) -> Loaded:
    """Wrap a dense or sparse array."""
    is_sparse = sparse.issparse(values)
    rows = sparse.csr_matrix(values) if is_sparse else np.asarray(values)
    layout = describe(rows.shape, rows.data if is_sparse else rows, is_sparse=is_sparse)
    return Loaded(layout, lambda: rows)


@dataclass(frozen=True)
class Columns:
    """A matrix whose column `j` is column `take[j]` of another, or zeros where that is -1."""

    source: Matrix
    take: NDArray[np.intp]

    @property
    def layout(self) -> Layout:
        inner = self.source.layout
        shape = (inner.shape[0], len(self.take))
        n_values = inner.n_values if inner.is_sparse else shape[0] * shape[1]
        return replace(inner, shape=shape, n_values=n_values)

    def blocks(self, scratch: Location | None) -> Iterator[Values]:
        for block in self.source.blocks(scratch):
            # Position -1 picks the added column of zeros.
            if sparse.issparse(block):
                shape = (block.shape[0], block.shape[1] + 1)
                parts = (block.data, block.indices, block.indptr)
                yield sparse.csr_matrix(parts, shape=shape)[:, self.take].sorted_indices()
            else:
                yield np.pad(block, ((0, 0), (0, 1)))[:, self.take]


def columns(matrix: Matrix, take: NDArray[np.intp]) -> Matrix:
    """Pick and order a matrix's columns, at no cost if they are in that order already."""
    unchanged = np.array_equal(take, np.arange(matrix.layout.shape[1]))
    return matrix if unchanged else Columns(matrix, take)


@dataclass(frozen=True)
class Stack:
    """Matrices one below another or, with `diagonal`, each in columns of its own."""

    parts: Sequence[Matrix]
    diagonal: bool = False

    @property
    def layout(self) -> Layout:
        inner = [part.layout for part in self.parts]
        n_rows = sum(layout.shape[0] for layout in inner)
        return Layout(
            (n_rows, n_rows) if self.diagonal else (n_rows, *inner[0].shape[1:]),
            np.result_type(*(layout.dtype for layout in inner)),
            self.diagonal or any(layout.is_sparse for layout in inner),
            sum(layout.n_values for layout in inner),
        )

    def blocks(self, scratch: Location | None) -> Iterator[Values]:
        layout, offset = self.layout, 0
        for part in self.parts:
            for block in part.blocks(scratch):
                if not layout.is_sparse:
                    yield block.astype(layout.dtype, copy=False)
                    continue
                rows = sparse.csr_matrix(block, dtype=layout.dtype)
                yield sparse.csr_matrix(
                    (rows.data, rows.indices + offset, rows.indptr),
                    shape=(rows.shape[0], layout.shape[1]),
                )
            offset += self.diagonal * part.layout.shape[0]


def load(matrix: Matrix) -> Values:
    """Read a whole matrix into memory."""
    blocks = list(matrix.blocks(None))
    return stack_rows(blocks) if len(matrix.layout.shape) > 1 else np.concatenate(blocks)
