"""The passes that write the result: subtracting `K·X`, and adding a pseudocount."""

from collections.abc import Iterator
from contextlib import closing
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cellsieve.compute import Block, array_module, even_blocks, notify, to_device, to_host
from cellsieve.kernels import Decay, Weights
from cellsieve.store import Matrix, MemorySource, Run, Sink, Source, dense

from .card_tiles import CardTileProduct
from .gather import matrix_product
from .grid import grid_products
from .product import SECONDS_PER_BYTE, Job, Multiply, Product
from .states import StatesProduct, StateSums
from .tiles import TileProduct

_STRIP_BYTES = 2 << 20


def _products(weights: Weights | StateSums, job: Job) -> Iterator[Product]:
    """Yield the ways to compute `K·X`, quickest first. The last is always accurate."""
    if isinstance(weights, StateSums):
        yield StatesProduct(weights, job)
    elif isinstance(weights, Decay):
        tiles = (CardTileProduct if job.inputs.device == "gpu" else TileProduct)(weights, job)
        yield from grid_products(weights, tiles, job)
        yield tiles
    else:
        yield matrix_product(weights, job)


def subtract(
    weights: Weights | StateSums, job: Job, run: Run, what: str, result_bytes: int
) -> Sink:
    """Announce the plan, and stage `X − K·X`."""
    inputs = job.inputs
    moved = 2 * result_bytes + 6 * job.stored_row_bytes * job.targets.shape[0]
    for product in _products(weights, job):
        n_blocks = -(-inputs.n_cells // product.block_rows)
        run.plan(
            what,
            n_blocks=n_blocks,
            seconds=(product.seconds + SECONDS_PER_BYTE * moved)
            / min(n_blocks, job.executor.n_workers),
            result_bytes=result_bytes,
            scratch_bytes=product.scratch_bytes,
        )
        if (multiply := product.prepare()) is not None:
            break
        notify("The grid is not accurate enough for these values. Going on with a slower form.")
    assert multiply is not None
    inputs.record(form=product.form)
    sources_before = np.concatenate([[0], np.cumsum(inputs.source)])

    def cut(block: Block) -> tuple[NDArray[np.bool_], Block, Any]:
        rows = Block(int(sources_before[block.start]), int(sources_before[block.stop]))
        return inputs.source[block.rows], rows, product.piece(rows) if len(rows) else None

    sink = run.stage("residuals", (inputs.n_cells, job.n_genes), product.block_rows)
    compute = partial(_residuals, job.sources, multiply)
    with closing(product):
        sink.fill(compute, label="Filtering", prepare=cut, device=inputs.device)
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


def shift(residuals: Sink, job: Job, run: Run) -> Sink:
    """Copy the result with its smallest value taken off. In place, a retry would do it twice."""
    values = residuals.source()
    minima = job.executor.map(partial(_least, values), residuals.blocks, label="Finding the least")
    constant = -float(np.fmin.reduce(list(minima)))
    job.inputs.record(pseudocount=constant)
    shifted = run.stage("shifted", residuals.shape, len(residuals.blocks[0]))
    shifted.fill(partial(_plus, values, constant), label="Adding the pseudocount")
    return shifted


def _least(values: Source, block: Block) -> float:
    return float(np.fmin.reduce(values.read(block), axis=None))


def _plus(values: Source, constant: float, block: Block) -> Any:
    return values.read(block) + np.float32(constant)
