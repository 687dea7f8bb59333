"""`K·X` for a matrix `K`: a sparse one gathers the rows it names, a dense one streams them all."""

from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from ...compute import Block, Device, array_module, check_cancelled, to_device
from ...matrix import Matrix, MemorySource, Source, cache, copy_bytes, dense, drop_mirrors
from .base import (
    SECONDS_PER_BYTE,
    SECONDS_PER_MULTIPLY_ADD,
    FilterProblem,
    KernelOperator,
    Multiply,
)
from .matrices import RowNormalizedMatrix

_SECONDS_PER_READ = 1.5e-6
# Gathered rows are multiplied this many entries at a time, which stays in the processor's cache.
_ENTRIES = 1 << 17


def matrix_operator(weights: Matrix, problem: FilterProblem) -> KernelOperator:
    """Choose between gathering and streaming."""
    kernel = RowNormalizedMatrix(weights, problem.inputs)
    n_sources, n_targets = kernel.shape
    few = kernel.matrix.size / n_sources < max(200, 0.03 * n_targets)
    return (SparseOperator if kernel.is_sparse and few else DenseOperator)(kernel, problem)


class SparseOperator(KernelOperator):
    form = "sparse"

    def __init__(self, kernel: RowNormalizedMatrix, problem: FilterProblem) -> None:
        self._kernel, self._problem = kernel, problem
        self.scratch_bytes = copy_bytes(problem.targets)
        self._row_bytes = self.scratch_bytes / kernel.shape[1]
        self.block_rows = problem.block_rows()
        self.seconds = kernel.matrix.nnz * (_SECONDS_PER_READ + self._row_bytes * SECONDS_PER_BYTE)

    def prepare(self) -> Multiply:
        problem = self._problem
        targets = cache(problem.targets, problem.context, access="scattered")
        n_gathered = max(1, int(problem.executor.block_bytes / 2 / self._row_bytes))
        return partial(_gather_and_multiply, targets, n_gathered)

    def piece(self, rows: Block) -> Matrix:
        return self._kernel.rows(rows.rows)

    def close(self) -> None:
        folder = self._problem.context.scratch.location
        if folder is not None and not folder.is_local:
            drop_mirrors()
            self._problem.executor.on_workers(drop_mirrors)


def _gather_and_multiply(targets: Source, n_gathered: int, weights: Matrix, _: Matrix) -> Any:
    result = np.zeros((weights.shape[0], targets.shape[1]), np.float32)
    if isinstance(targets, MemorySource):
        _add_product(result, weights, targets.matrix)
        return result
    for first in range(0, weights.nnz, n_gathered):
        check_cancelled()
        rows, part = _entries(weights, first, first + n_gathered)
        needed, columns = np.unique(part.indices, return_inverse=True)
        compact = sparse.csr_array((part.data, columns, part.indptr), (part.shape[0], len(needed)))
        _add_product(result[rows], compact, targets.take(needed))
    return result


def _add_product(result: Any, weights: Matrix, values: Matrix) -> None:
    if not sparse.issparse(values):
        result += weights @ values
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


class DenseOperator(KernelOperator):
    form = "dense"

    def __init__(self, kernel: RowNormalizedMatrix, problem: FilterProblem) -> None:
        self._kernel, self._problem = kernel, problem
        n_sources, n_targets = kernel.shape
        self.block_rows = problem.block_rows(extra_row_bytes=4 * n_targets, size=2)
        self.seconds = SECONDS_PER_MULTIPLY_ADD * n_sources * n_targets * problem.n_genes

    def prepare(self) -> Multiply:
        problem = self._problem
        return partial(
            _stream_and_multiply, problem.targets, problem.target_blocks(), problem.context.device
        )

    def piece(self, rows: Block) -> Matrix:
        return self._kernel.rows(rows.rows)


def _stream_and_multiply(
    targets: Source, blocks: list[Block], device: Device, weights: Matrix, _: Matrix
) -> Any:
    weights = dense(to_device(weights, device))
    result = array_module(weights).zeros((len(weights), targets.shape[1]), np.float32)
    for block in blocks:
        check_cancelled()
        result += weights[:, block.rows] @ dense(to_device(targets.read(block), device))
    return result
