"""The passes that write the result: subtracting `K·X`, and adding a pseudocount."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Block, array_module, even_blocks, notify, to_device, to_host
from ..kernels import Decay, Weights
from ..matrix import Matrix, MemorySource, Source, dense
from ..store import Run, Sink
from .operators.base import FilterProblem, KernelOperator, Multiply
from .operators.gather import matrix_operator
from .operators.gpu_tiles import GpuTileOperator
from .operators.grid import grid_operators
from .operators.states import StatesOperator, StateSums
from .operators.tiles import TileOperator

_STRIP_BYTES = 2 << 20


def _operators(weights: Weights | StateSums, problem: FilterProblem) -> Iterator[KernelOperator]:
    """Yield the ways to compute `K·X`, quickest first. The last is always accurate."""
    if isinstance(weights, StateSums):
        yield StatesOperator(weights, problem)
    elif isinstance(weights, Decay):
        tiles = (GpuTileOperator if problem.context.device == "gpu" else TileOperator)(
            weights, problem
        )
        yield from grid_operators(weights, tiles, problem)
        yield tiles
    else:
        yield matrix_operator(weights, problem)


def subtract(
    weights: Weights | StateSums, problem: FilterProblem, run: Run, what: str, result_bytes: int
) -> Sink:
    """Stage `X − K·X`."""
    inputs = problem.inputs
    for operator in _operators(weights, problem):
        run.reserve(what, result_bytes + operator.scratch_bytes)
        if (multiply := operator.prepare()) is not None:
            break
        notify("The grid is not accurate enough for these values. Going on with a slower form.")
    assert multiply is not None
    inputs.record(form=operator.form)
    sources_before = np.concatenate([[0], np.cumsum(inputs.source)])

    def cut(block: Block) -> tuple[NDArray[np.bool_], Block, Any]:
        rows = Block(int(sources_before[block.start]), int(sources_before[block.stop]))
        return inputs.source[block.rows], rows, operator.piece(rows) if len(rows) else None

    sink = run.stage("residuals", (inputs.n_cells, problem.n_genes), operator.block_rows)
    compute = partial(_residuals, problem.sources, multiply)
    with closing(operator):
        sink.fill(compute, label="Filtering", prepare=cut, device=inputs.context.device)
    return sink


def _residuals(sources: Source, multiply: Multiply, item: tuple[Any, Block, Any]) -> Any:
    """Return a block of the result, with NaN in the rows that are no sources."""
    is_source, rows, piece = item
    if len(rows):
        values = sources.read(rows)
        result = _minus(values, multiply(piece, values))
        if is_source.all():
            return result
    block = np.full((len(is_source), sources.shape[1]), np.nan, np.float32)
    if len(rows):
        block[is_source] = to_host(result)
    return block


def _minus(values: Matrix, means: Any) -> Any:
    """Return `values − means`, in the memory of `means`."""
    if (xp := array_module(means)) is not np:
        return xp.subtract(dense(to_device(values, "gpu")), means, out=means)
    # Strips stay in the processor's cache, and spare a second dense block.
    rows = MemorySource(values)
    for strip in even_blocks(len(means), max(1, _STRIP_BYTES // means[0].nbytes)):
        np.subtract(dense(rows.read(strip)), means[strip.rows], out=means[strip.rows])
    return means


def shift(residuals: Sink, problem: FilterProblem, run: Run) -> Sink:
    """Copy the result with its smallest value taken off. In place, a retry would do it twice."""
    values = residuals.source()
    minima = problem.executor.map(
        partial(_least, values), residuals.blocks, label="Finding the least"
    )
    constant = -float(np.fmin.reduce(list(minima)))
    problem.inputs.record(pseudocount=constant)
    shifted = run.stage("shifted", residuals.shape, len(residuals.blocks[0]))
    shifted.fill(partial(_plus, values, constant), label="Adding the pseudocount")
    return shifted


def _least(values: Source, block: Block) -> float:
    return float(np.fmin.reduce(values.read(block), axis=None))


def _plus(values: Source, constant: float, block: Block) -> Any:
    return values.read(block) + np.float32(constant)
