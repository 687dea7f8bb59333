"""The two kinds of pass that an embedding makes over its cells."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Block, Device, Executor, Threads, to_device, to_host
from ..store import Scratch, Source, copy_rows

# A sum can be larger than its block, so on large data a task adds up several before it answers.
_MOST_BLOCKS_IN_A_SUM = 8
_FEWEST_SUMS = 8


@dataclass(frozen=True)
class Passes:
    """Runs array functions over the blocks of a source.

    A function gets a block and then the `shared` arrays, all on the device.
    """

    source: Source
    executor: Executor
    device: Device = "cpu"

    def total(
        self, function: Callable[..., tuple[Any, ...]], *shared: Any, label: str
    ) -> list[NDArray[np.float64]]:
        """Add up the arrays that `function` returns, in the order of the blocks."""
        blocks = self.source.blocks(self.executor)
        step = int(np.clip(len(blocks) // _FEWEST_SUMS, 1, _MOST_BLOCKS_IN_A_SUM))
        spans = [blocks[start : start + step] for start in range(0, len(blocks), step)]
        task = partial(_on_blocks, self.source, self.device, function, shared)
        results = self.executor.map(task, spans, label=label, device=self.device)
        totals = [np.array(part, dtype=np.float64) for part in next(results)]
        for result in results:
            for total, part in zip(totals, result, strict=True):
                total += part
        return totals

    def rows(
        self, function: Callable[..., tuple[Any]], *shared: Any, width: int, label: str
    ) -> NDArray[np.float32]:
        """Stack the one array that `function` returns for each block."""
        blocks = self.source.blocks(self.executor)
        task = partial(_on_blocks, self.source, self.device, function, shared)
        results = self.executor.map(task, [[b] for b in blocks], label=label, device=self.device)
        stacked = np.empty((self.source.shape[0], width), dtype=np.float32)
        for block, (result,) in zip(blocks, results, strict=True):
            stacked[block.rows] = result
        return stacked

    def held(self) -> "Passes":
        """Keep the blocks in memory for many passes, if they are used here and there is room."""
        is_local = isinstance(self.executor, Threads)
        if not is_local or self.source.row_bytes().sum() > self.executor.task_bytes // 2:
            return self
        held = copy_rows(self.source, self.executor, Scratch(None))
        return Passes(held, self.executor, self.device)


def _on_blocks(
    source: Source,
    device: Device,
    function: Callable[..., tuple[Any, ...]],
    shared: tuple[Any, ...],
    blocks: list[Block],
) -> list[Any]:
    arguments = [to_device(array, device) for array in shared]
    results = (function(to_device(source.read(block), device), *arguments) for block in blocks)
    totals = next(results)
    for result in results:
        totals = tuple(total + part for total, part in zip(totals, result, strict=True))
    return [to_host(total) for total in totals]
