"""The targets' values summed at the nodes of a grid: spreading them, and collecting them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block, check_cancelled, even_blocks
from ...matrix import Context, Source, dense
from .lattice import Lattice

_ROWS_IN_CACHE = 128


@dataclass(frozen=True, eq=False)
class NodeSums:
    """For each panel, a run of bricks that fits in memory: bricks × nodes × genes, in scratch."""

    lattice: Lattice
    panels: list[NDArray[np.int64]]
    sums: list[Any]

    def collect(self, points: NDArray[Any]) -> Any:
        """Return the weighted sums that reach cells at `points`."""
        shape = len(points), self.sums[0].shape[-1]
        result = np.zeros(shape, np.float32)
        for bricks, stored in zip(self.panels, self.sums, strict=True):
            if len(near := self.lattice.beside(points, bricks)):
                sums = stored[:]
                for place, cells, weights in _runs(self.lattice, points, near, bricks):
                    part = weights @ sums[place]
                    part += result.take(cells, axis=0)
                    result[cells] = part
        return result


def spread(
    lattice: Lattice,
    panels: list[NDArray[np.int64]],
    points: NDArray[Any],
    values: Source,
    spans: list[list[Block]],
    ctx: Context,
) -> NodeSums:
    """Sum the `values` of cells at `points` at the nodes. A task is one span for one panel."""
    scratch = ctx.scratch
    task = partial(_spread_span, lattice, scratch.put(points), values)
    items = [(panel, span) for panel in panels for span in spans]
    sums, total = [], None
    parts = ctx.executor.map(task, items, label="Spreading onto the grid")
    for number, part in enumerate(parts, 1):
        total = part if total is None else np.add(total, part, out=total)
        if number % len(spans) == 0:
            sums.append(scratch.put(total))
            total = None
    return NodeSums(lattice, panels, sums)


def _spread_span(
    lattice: Lattice, stored: Any, targets: Source, item: tuple[Any, list[Block]]
) -> Any:
    bricks, blocks = item
    shape = len(bricks), lattice.nodes_per_brick, targets.shape[1]
    sums = np.zeros(shape, np.float32)
    for block in blocks:
        points = stored[block.rows]
        if len(near := lattice.beside(points, bricks)):
            values = _dense_rows(targets, block.start + near)
            runs = _runs(lattice, points[near], np.arange(len(near)), bricks)
            for place, cells, weights in runs:
                sums[place] += weights.T @ values.take(cells, axis=0)
    return sums


def _dense_rows(source: Source, rows: NDArray[np.intp]) -> Any:
    if not (source.in_memory and source.is_sparse):
        return dense(source.take(rows))
    # A strip is copied, normalised and made dense while it is in the processor's cache.
    values = np.empty((len(rows), source.shape[1]), np.float32)
    for strip in even_blocks(len(rows), 2 * _ROWS_IN_CACHE):
        source.take(rows[strip.rows]).toarray(out=values[strip.rows])
    return values


def _runs(
    lattice: Lattice, points: NDArray[Any], rows: Any, bricks: NDArray[np.int64]
) -> Iterator[tuple[int, Any, Any]]:
    """Yield a brick's place among `bricks`, a few of the `rows` that reach it, and their `φ`."""
    contacts = lattice.contacts(points[rows])
    for place, pairs in contacts.among(bricks):
        check_cancelled()
        cells = rows[contacts.cells[pairs]]
        weights = lattice.weights(contacts.offsets[pairs])
        n_parts = -(-len(cells) // _ROWS_IN_CACHE)
        step = -(-len(cells) // n_parts)
        for first in range(0, len(cells), step):
            yield place, cells[first : first + step], weights[first : first + step]
