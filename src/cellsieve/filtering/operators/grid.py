"""`K·X` for a Gaussian kernel on one to three dimensions, in time linear in the cells.

Targets are spread onto the nodes of a grid and sources collect from them. Cells that the grid
serves poorly get exact rows, and so do a few others, against which the grid is checked.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from ...compute import Block, even_blocks, to_device, to_host
from ...kernels import Decay
from ...matrix import Matrix, Source, Stacked
from .base import (
    SECONDS_PER_BYTE,
    SECONDS_PER_MULTIPLY_ADD,
    FilterProblem,
    KernelOperator,
    Multiply,
)
from .lattice import Lattice
from .matrices import select
from .node_sums import NodeSums, spread
from .survey import Survey, survey
from .tiles import Targets, TileOperator, seconds_for_tiles

# The largest error allowed on the checked cells: half of what is promised for all.
_TOLERANCE = 1e-3
_ROUNDING = 5e-6
# Spacing and reach by dimensions: a first try, and a finer one for values far larger than logs.
_LATTICES = {1: [(0.5, 5.0)], 2: [(0.65, 4.2), (0.5, 5.0)], 3: [(0.75, 3.0), (0.6, 4.5)]}
_MIN_TARGETS = 2000
_MIN_GAIN = 2
_PROBES = 64
_LARGE = 4


def grid_operators(
    decay: Decay, tiles: TileOperator, problem: FilterProblem
) -> Iterator[KernelOperator]:
    """Yield the grids that would be clearly quicker than tiles, coarsest first."""
    n_dims, inputs = decay.points.shape[1], problem.inputs
    if inputs.exact or decay.metric != "euclidean" or problem.targets.shape[0] < _MIN_TARGETS:
        return
    for spacing, reach in _LATTICES.get(n_dims, ()):
        center = np.median(tiles.points, axis=0).astype(np.float64)
        sources = (tiles.points - center) / decay.length_scale
        targets = (select(decay.points, inputs.target) - center) / decay.length_scale
        lattice = Lattice(n_dims, spacing, reach)
        found = survey(lattice, sources, targets, tiles.own >= 0, inputs.context.threads)
        if found is None or found.outliers.all():
            return
        operator = GridOperator(lattice, found, sources, targets, tiles, problem)
        if _MIN_GAIN * operator.seconds < tiles.seconds:
            yield operator


@dataclass(frozen=True, eq=False)
class _Piece:
    """Some sources: their places, the survey's numbers, and which of them have exact rows."""

    points: NDArray[Any]
    totals: NDArray[np.float32]
    own: NDArray[np.float32]
    patched: NDArray[np.intp]
    patches: Block


class GridOperator(KernelOperator):
    form = "grid"

    def __init__(
        self,
        lattice: Lattice,
        found: Survey,
        sources: NDArray[Any],
        targets: NDArray[Any],
        tiles: TileOperator,
        problem: FilterProblem,
    ) -> None:
        self._lattice, self._survey, self._tiles, self._problem = lattice, found, tiles, problem
        self._sources, self._targets = sources, targets
        served = np.flatnonzero(~found.outliers)
        worst = served[np.argsort(found.lost[served])[-_PROBES // 4 :]]
        self._probes = np.union1d(worst, problem.inputs.rng.choice(served, _PROBES - _PROBES // 4))
        self._exact_rows = np.union1d(self._probes, np.flatnonzero(found.outliers))

        brick_bytes = 4 * lattice.nodes_per_brick * problem.n_genes
        table_bytes = brick_bytes * len(found.bricks)
        # Each panel reads the targets anew. Beside data in memory, it may be larger.
        panel_bytes = _LARGE * problem.executor.block_bytes
        if problem.targets.in_memory:
            panel_bytes = max(
                panel_bytes, min(_LARGE * panel_bytes, problem.executor.task_bytes // 4)
            )
        n_panels = -(-table_bytes // panel_bytes)
        self._panels = np.array_split(found.bricks, min(len(found.bricks), n_panels))
        # Every block touches the whole table, so a large table wants large blocks.
        self._size = 1 if table_bytes < problem.executor.block_bytes else _LARGE
        self.block_rows = problem.block_rows(size=self._size)
        self.scratch_bytes = table_bytes + 4 * problem.n_genes * len(self._exact_rows)
        n_contacts = found.n_contacts * (1 + len(targets) / len(served))
        self.seconds = (
            1.5 * SECONDS_PER_MULTIPLY_ADD * n_contacts * brick_bytes / 4
            + SECONDS_PER_BYTE * table_bytes * (1 + problem.inputs.n_cells / self.block_rows / 2)
            + seconds_for_tiles(len(self._exact_rows), problem)
        )

    def prepare(self) -> Multiply | None:
        problem = self._problem
        # Each span returns a whole table, so a large table wants few.
        spans = _spans(
            problem.target_blocks(self._size), problem.executor.n_workers * (_LARGE // self._size)
        )
        table = spread(self._lattice, self._panels, self._targets, spans, problem)
        exact = self._exact(_spans(problem.target_blocks(), 2 * problem.executor.n_workers))

        probes = self._probes
        piece = self._piece(probes, np.empty(0, np.intp), Block(0, 0))
        check = partial(_largest_error, table, problem.sources, exact)
        item = piece, probes, np.searchsorted(self._exact_rows, probes)
        ((error, scale),) = problem.executor.map(
            check, [item], label="Checking", device=table.device
        )
        # Values far smaller than logs are held to a relative error, and far larger ones to
        # little more than single precision, which tiles would not better.
        if not error <= max(_TOLERANCE * min(1, scale), _ROUNDING * scale):
            return None
        problem.inputs.record(checked_error=error, n_exact_rows=len(self._exact_rows))
        return partial(_multiply, table, exact)

    def piece(self, rows: Block) -> _Piece:
        patches = Block(*np.searchsorted(self._exact_rows, [rows.start, rows.stop]).tolist())
        return self._piece(rows.rows, self._exact_rows[patches.rows] - rows.start, patches)

    def _piece(self, rows: Any, patched: NDArray[np.intp], patches: Block) -> _Piece:
        found = self._survey
        return _Piece(self._sources[rows], found.totals[rows], found.own[rows], patched, patches)

    def _exact(self, spans: list[list[Block]]) -> Source:
        """Compute exact rows into scratch. They are few, so the workers share out the targets."""
        problem, tiles = self._problem, self._tiles
        task = partial(_span_means, tiles.targets(problem.targets))
        pieces = []
        for group in even_blocks(len(self._exact_rows), max(_PROBES, problem.block_rows() // 2)):
            rows = self._exact_rows[group.rows]
            items = [(tiles.points[rows], tiles.own[rows], span) for span in spans]
            parts = problem.executor.map(
                task, items, label="Exact rows", device=problem.context.device
            )
            means, logs = zip(*parts, strict=True)
            shares = softmax(logs, axis=0).astype(np.float32)[:, :, None]
            merged = sum(share * part for share, part in zip(shares, means, strict=True))
            pieces.append(problem.context.scratch.put_rows(merged))
        return Stacked(pieces, np.concatenate([piece.row_bytes() for piece in pieces]))


def _spans(blocks: list[Block], n_spans: int) -> list[list[Block]]:
    return [blocks[first::n_spans] for first in range(min(n_spans, len(blocks)))]


def _span_means(targets: Targets, item: tuple[Any, Any, list[Block]]) -> tuple[Any, Any]:
    means, logs = targets.means(*item)
    return to_host(means), to_host(logs)


def _multiply(table: NodeSums, exact: Source, piece: _Piece, values: Matrix) -> Any:
    result = table.collect(piece.points, piece.totals, piece.own, values)
    result[piece.patched] = to_device(exact.read(piece.patches), table.device)
    return result


def _largest_error(
    table: NodeSums, sources: Source, exact: Source, item: tuple[_Piece, Any, Any]
) -> tuple[float, float]:
    """Return the grid's largest error on the checked cells, and their largest value."""
    piece, rows, places = item
    values = sources.take(rows)
    errors = to_host(table.collect(piece.points, piece.totals, piece.own, values)) - exact.take(
        places
    )
    return float(abs(errors).max()), float(abs(values).max())
