"""The targets' values summed at the nodes of a grid: spreading them, and collecting them."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block, check_cancelled
from ...matrix import Context, Source, transposed_times
from .lattice import Lattice

_ROWS_IN_CACHE = 128
# Sparse rows are added one by one in single precision, so a longer run would lose digits.
_SPARSE_ROWS = 512
_COLLECTED_ROWS = 1024
# Through such a `φ`, a billion cells weigh a ten-thousandth of one neighbour.
_NEGLIGIBLE = 1e-13


@dataclass(frozen=True, eq=False)
class NodeSums:
    """For each panel, a run of bricks that fits in memory: bricks × nodes × genes, in scratch."""

    lattice: Lattice
    panels: list[NDArray[np.int64]]
    sums: list[Any]

    def collect(self, points: NDArray[Any], totals: NDArray[Any] | None = None) -> Any:
        """Return the weighted sums that reach cells at `points`, divided by their `totals`."""
        from .gather_kernels import add_to_rows

        shape = len(points), self.sums[0].shape[-1]
        result = np.zeros(shape, np.float32)
        for bricks, stored in zip(self.panels, self.sums, strict=True):
            if len(near := self.lattice.beside(points, bricks)):
                sums = stored[:]
                # Cells in order reach the same few nodes of a brick as those next to them.
                near = near[np.argsort(points[near, 0], kind="stable")]
                runs = _runs(self.lattice, points, near, bricks, _COLLECTED_ROWS)
                for place, cells, weights in runs:
                    shares = weights if totals is None else weights / totals[cells, None]
                    add_to_rows(result, cells, shares, sums[place], weights > _NEGLIGIBLE)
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
            sums.append(scratch.put(np.ascontiguousarray(total)))
            total = None
    return NodeSums(lattice, panels, sums)


def _spread_span(
    lattice: Lattice, stored: Any, targets: Source, item: tuple[Any, list[Block]]
) -> Any:
    bricks, blocks = item
    sums = np.zeros((len(bricks), lattice.nodes_per_brick, targets.shape[1]), np.float32)
    if targets.is_sparse:  # Its products come as genes × nodes, and are turned only once.
        sums = sums.reshape(len(bricks), *sums.shape[:0:-1]).swapaxes(1, 2)
    for block in blocks:
        points = stored[block.rows]
        if len(near := lattice.beside(points, bricks)):
            values = targets.take(block.start + near)
            most = _SPARSE_ROWS if targets.is_sparse else _ROWS_IN_CACHE
            runs = _runs(lattice, points[near], np.arange(len(near)), bricks, most)
            for place, cells, weights in runs:
                if targets.is_sparse:
                    sums[place] += transposed_times(values[cells], weights).T
                else:
                    sums[place] += weights.T @ values.take(cells, axis=0)
    return sums


def _runs(
    lattice: Lattice, points: NDArray[Any], rows: Any, bricks: NDArray[np.int64], most: int
) -> Iterator[tuple[int, Any, Any]]:
    """Yield a brick's place among `bricks`, a few of the `rows` that reach it, and their `φ`."""
    contacts = lattice.contacts(points[rows])
    for place, pairs in contacts.among(bricks):
        check_cancelled()
        cells = rows[contacts.cells[pairs]]
        weights = lattice.weights(contacts.offsets[pairs])
        n_parts = -(-len(cells) // most)
        step = -(-len(cells) // n_parts)
        for first in range(0, len(cells), step):
            yield place, cells[first : first + step], weights[first : first + step]
