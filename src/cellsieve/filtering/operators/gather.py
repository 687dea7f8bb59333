"""`K·X` for a matrix `K`: a sparse one gathers the rows it names, a dense one streams them all."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from ...compute import Block, Device, Executor, array_module, check_cancelled, to_device, to_host
from ...matrix import (
    Context,
    Matrix,
    MemorySource,
    Rows,
    Source,
    cache,
    copy_bytes,
    dense,
    drop_mirrors,
    times,
    transposed_times,
)
from .base import ComputedRows, KernelOperator, Narrow, dense_block_rows, dense_blocks, rows_of

# Gathered rows are multiplied this many entries at a time, which stays in the processor's cache.
_ENTRIES = 1 << 17
# Below this many gathered entries, SciPy ends before numba has been imported.
_MIN_COMPILED_ENTRIES = 1_000_000


@dataclass(frozen=True, eq=False)
class MatrixOperator(KernelOperator):
    """`K` as a dense or sparse float32 matrix."""

    matrix: Matrix

    @property
    def form(self) -> str:
        n_sources, n_targets = self.shape
        few = self.matrix.size / n_sources < max(200, 0.03 * n_targets)
        return "sparse" if sparse.issparse(self.matrix) and few else "dense"

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    def bind(self, targets: Source, ctx: Context, *, copy: bool = True) -> ComputedRows:
        weights = ctx.scratch.put_rows(self.matrix)
        if self.form == "dense":
            return _Streamed(weights, targets, dense_blocks(targets, ctx.executor), ctx.device)
        if not (copy or targets.in_memory):
            return _Scanned(weights, targets, targets.blocks(ctx.executor))
        readable = cache(targets, ctx, access="scattered") if copy else targets
        return Gathered(weights, readable, gathered_rows(targets, ctx.executor))

    def times(self, narrow: Narrow, ctx: Context) -> Narrow:
        return np.asarray(times(self.matrix, narrow))

    def transposed_times(self, narrow: Narrow, ctx: Context) -> Narrow:
        return np.asarray(transposed_times(self.matrix, narrow))

    def block_rows(self, n_rows: int, targets: Source, executor: Executor) -> int:
        if self.form == "sparse":
            return super().block_rows(n_rows, targets, executor)
        weight_bytes = 4 * self.shape[1]
        return dense_block_rows(n_rows, targets, executor, size=2, extra_row_bytes=weight_bytes)

    def scratch_bytes(self, targets: Source, executor: Executor) -> int:
        return copy_bytes(targets) if self.form == "sparse" else 0


def gathered_rows(targets: Source, executor: Executor) -> int:
    """Return how many scattered rows a task may hold at once."""
    return max(1, int(executor.block_bytes / 2 / (copy_bytes(targets) / targets.shape[0])))


def free_mirrors(ctx: Context) -> None:
    """Free the workers' local copies of targets whose scratch space is an object store."""
    folder = ctx.scratch.location
    if folder is not None and not folder.is_local:
        drop_mirrors()
        ctx.executor.on_workers(drop_mirrors)


@dataclass(frozen=True, eq=False)
class Gathered(ComputedRows):
    """Sparse `weights` times `targets`, of which only the rows that have weight are read."""

    weights: Source
    targets: Source
    n_gathered: int

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights.shape[0], self.targets.shape[1]

    def take(self, rows: Rows) -> Matrix:
        weights = rows_of(self.weights, rows)
        result = np.zeros((len(rows), self.shape[1]), np.float32)
        if isinstance(self.targets, MemorySource):
            _add_product(result, weights, self.targets.matrix)
            return result
        for first in range(0, weights.nnz, self.n_gathered):
            check_cancelled()
            some, part = _entries(weights, first, first + self.n_gathered)
            needed, columns = np.unique(part.indices, return_inverse=True)
            shape = part.shape[0], len(needed)
            compact = sparse.csr_array((part.data, columns, part.indptr), shape)
            _add_product(result[some], compact, self.targets.take(needed))
        return result


@dataclass(frozen=True, eq=False)
class _Scanned(ComputedRows):
    """The same for targets whose scattered rows cost a scan: one scan serves all rows asked for."""

    weights: Source
    targets: Source
    target_blocks: list[Block]

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights.shape[0], self.targets.shape[1]

    def take(self, rows: Rows) -> Matrix:
        weights = rows_of(self.weights, rows)
        result = np.zeros((len(rows), self.shape[1]), np.float32)
        needed, by_column = np.unique(weights.indices), weights.tocsc()
        starts = [block.start for block in self.target_blocks]
        for some in filter(len, np.split(needed, np.searchsorted(needed, starts))):
            check_cancelled()
            _add_product(result, by_column[:, some].tocsr(), self.targets.take(some))
        return result


def _add_product(result: Any, weights: Matrix, values: Matrix) -> None:
    if not sparse.issparse(values):
        result += weights @ values
        return
    if weights.nnz * values.nnz >= _MIN_COMPILED_ENTRIES * values.shape[0] > 0:
        from .gather_kernels import add_sparse_product

        add_sparse_product(result, weights, values)
        return
    # SciPy's sparse product works out a pattern that is then thrown away. Laying the weighted rows
    # end to end and letting `toarray` add up repeated columns is several times quicker.
    step = max(1, _ENTRIES * values.shape[0] // max(values.nnz, values.shape[0]))
    for first in range(0, weights.nnz, step):
        rows, part = _entries(weights, first, first + step)
        picked = values[part.indices]
        picked.data *= np.repeat(part.data, np.diff(picked.indptr))
        joined = picked.data, picked.indices, picked.indptr[part.indptr]
        result[rows] += sparse.csr_array(joined, (part.shape[0], values.shape[1])).toarray()


def _entries(matrix: Matrix, start: int, stop: int) -> tuple[slice, Matrix]:
    """Cut out a run of stored entries. It may end inside a row, so no row is ever too long."""
    stop = min(stop, matrix.nnz)
    first, last = np.searchsorted(matrix.indptr, [start, stop - 1], side="right") - 1
    indptr = np.clip(matrix.indptr[first : last + 2], start, stop) - start
    parts = matrix.data[start:stop], matrix.indices[start:stop], indptr
    return slice(first, last + 1), sparse.csr_array(parts, (len(indptr) - 1, matrix.shape[1]))


@dataclass(frozen=True, eq=False)
class _Streamed(ComputedRows):
    weights: Source
    targets: Source
    target_blocks: list[Block]
    device: Device = "cpu"

    @property
    def shape(self) -> tuple[int, int]:
        return self.weights.shape[0], self.targets.shape[1]

    def take(self, rows: Rows) -> Matrix:
        weights = dense(to_device(rows_of(self.weights, rows), self.device))
        result = array_module(weights).zeros((len(rows), self.shape[1]), np.float32)
        for block in self.target_blocks:
            check_cancelled()
            values = dense(to_device(self.targets.read(block), self.device))
            result += weights[:, block.rows] @ values
        return to_host(result)
