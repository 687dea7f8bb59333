"""The two kinds of pass over a source. Blocks and shared arrays arrive on the device.

A shared argument that is a source too arrives as its rows of the block.
Reading sets their pace, so every worker takes blocks, and those that have a GPU use it.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Block, Device, device_turn, to_device, to_host
from .context import Context
from .sources import Source

# A sum can be larger than its block, so on large data a task adds up several before it answers.
_MAX_BLOCKS_IN_A_SUM = 8
_MIN_SUMS = 8


def sum_blocks(
    source: Source, function: Callable[..., tuple[Any, ...]], ctx: Context, *shared: Any, label: str
) -> list[NDArray[np.float64]]:
    """Add up the arrays that `function(block, *shared)` returns, in the order of the blocks."""
    blocks = source.blocks(ctx.executor)
    step = int(np.clip(len(blocks) // _MIN_SUMS, 1, _MAX_BLOCKS_IN_A_SUM))
    spans = [blocks[start : start + step] for start in range(0, len(blocks), step)]
    task = partial(_on_blocks, source, ctx.device, function, shared)
    results = ctx.executor.map(task, spans, label=label)
    totals = [np.array(part, dtype=np.float64) for part in next(results)]
    for result in results:
        for total, part in zip(totals, result, strict=True):
            total += part
    return totals


def map_rows(
    source: Source,
    function: Callable[..., tuple[Any]],
    ctx: Context,
    *shared: Any,
    width: int,
    label: str,
) -> NDArray[np.float32]:
    """Stack the one array that `function(block, *shared)` returns: rows × `width`."""
    blocks = source.blocks(ctx.executor)
    task = partial(_on_blocks, source, ctx.device, function, shared)
    results = ctx.executor.map(task, [[b] for b in blocks], label=label)
    stacked = np.empty((source.shape[0], width), dtype=np.float32)
    for block, (result,) in zip(blocks, results, strict=True):
        stacked[block.rows] = result
    return stacked


def _on_blocks(
    source: Source,
    device: Device,
    function: Callable[..., tuple[Any, ...]],
    shared: tuple[Any, ...],
    blocks: list[Block],
) -> list[Any]:
    def of_block(block: Block) -> list[Any]:
        arrays = [
            each.read(block) if isinstance(each, Source) else each for each in (source, *shared)
        ]
        with device_turn(device) as own:
            return list(map(to_host, function(*(to_device(array, own) for array in arrays))))

    totals = of_block(blocks[0])
    for result in map(of_block, blocks[1:]):
        totals = [total + part for total, part in zip(totals, result, strict=True)]
    return totals
