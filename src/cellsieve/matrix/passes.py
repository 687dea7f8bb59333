"""The two kinds of pass over a source. Blocks and shared arrays arrive on the device.

A shared argument that is a source too arrives as its rows of the block.
Reading sets their pace, so every worker takes blocks, and those that have a GPU use it.
"""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import starmap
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
    results = _map(function, (source, *shared), spans, ctx, label)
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
    results = _map(function, (source, *shared), [[b] for b in blocks], ctx, label)
    stacked = np.empty((source.shape[0], width), dtype=np.float32)
    for block, (result,) in zip(blocks, results, strict=True):
        stacked[block.rows] = result
    return stacked


def _map(
    function: Any, arguments: tuple[Any, ...], spans: list[list[Block]], ctx: Context, label: str
) -> Iterator[list[Any]]:
    """Each block takes along its part of the sources that have parts, and all share the rest."""
    cut = {
        at: each
        for at, each in enumerate(arguments)
        if isinstance(each, Source) and each.part(slice(0)) is not None
    }
    rest = [None if at in cut else each for at, each in enumerate(arguments)]
    items = (
        [(block, {at: each.part(block.rows) for at, each in cut.items()}) for block in span]
        for span in spans
    )
    task = partial(_on_blocks, ctx.device, function, rest)
    return ctx.executor.map(task, items, label=label, total=len(spans))


def _on_blocks(
    device: Device,
    function: Callable[..., tuple[Any, ...]],
    arguments: list[Any],
    items: list[tuple[Block, dict[int, Any]]],
) -> list[Any]:
    def of_block(block: Block, parts: dict[int, Source]) -> list[Any]:
        arrays = [each.read(block) if isinstance(each, Source) else each for each in arguments]
        for at, part in parts.items():
            arrays[at] = part.read(Block(0, len(block)))
        with device_turn(device) as own:
            return list(map(to_host, function(*(to_device(array, own) for array in arrays))))

    totals = of_block(*items[0])
    for result in starmap(of_block, items[1:]):
        totals = [total + part for total, part in zip(totals, result, strict=True)]
    return totals
