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

from cellsieve.compute import (
    Block,
    Device,
    array_module,
    check_cancelled,
    even_blocks,
    to_device,
    to_host,
)
from cellsieve.kernels import Decay
from cellsieve.store import Matrix, Source, dense
from cellsieve.store.scratch import Stacked

from .lattice import Lattice
from .matrices import select
from .product import SECONDS_PER_BYTE, SECONDS_PER_MULTIPLY_ADD, Job, Multiply, Product
from .survey import Survey, survey
from .tiles import Targets, TileProduct, seconds_for_tiles

#: The largest error allowed on the checked cells: half of what is promised for all.
TOLERANCE = 1e-3
# Spacing and reach by dimensions: a first try, and a finer one for values far larger than logs.
_LATTICES = {1: [(0.5, 5.0)], 2: [(0.65, 4.2), (0.5, 5.0)], 3: [(0.75, 3.5), (0.6, 4.5)]}
_FEWEST_TARGETS = 2000
_LEAST_GAIN = 2
_PROBES = 64
_ROWS_IN_CACHE = 128


def grid_products(decay: Decay, tiles: TileProduct, job: Job) -> Iterator[Product]:
    """Yield the grids that would be clearly quicker than tiles, coarsest first."""
    n_dims, inputs = decay.points.shape[1], job.inputs
    if inputs.exact or decay.metric != "euclidean" or job.targets.shape[0] < _FEWEST_TARGETS:
        return
    for spacing, reach in _LATTICES.get(n_dims, ()):
        centre = np.median(tiles.points, axis=0).astype(np.float64)
        sources = (tiles.points - centre) / decay.length_scale
        targets = (select(decay.points, inputs.target) - centre) / decay.length_scale
        lattice = Lattice(n_dims, spacing, reach)
        found = survey(lattice, sources, targets, tiles.own >= 0, inputs.threads)
        if found is None or found.outliers.all():
            return
        product = GridProduct(lattice, found, sources, targets, tiles, job)
        if _LEAST_GAIN * product.seconds < tiles.seconds:
            yield product


@dataclass(frozen=True, eq=False)
class _Piece:
    """Some sources: their places, the survey's numbers, and which of them have exact rows."""

    points: NDArray[Any]
    totals: NDArray[np.float32]
    own: NDArray[np.float32]
    patched: NDArray[np.intp]
    patches: Block


class GridProduct(Product):
    form = "grid"

    def __init__(
        self,
        lattice: Lattice,
        found: Survey,
        sources: NDArray[Any],
        targets: NDArray[Any],
        tiles: TileProduct,
        job: Job,
    ) -> None:
        self._lattice, self._survey, self._tiles, self._job = lattice, found, tiles, job
        self._sources, self._targets = sources, targets
        served = np.flatnonzero(~found.outliers)
        worst = served[np.argsort(found.lost[served])[-_PROBES // 4 :]]
        self._probes = np.union1d(worst, job.inputs.rng.choice(served, _PROBES - _PROBES // 4))
        self._exact_rows = np.union1d(self._probes, np.flatnonzero(found.outliers))

        brick_bytes = 4 * lattice.nodes_per_brick * job.n_genes
        table_bytes = brick_bytes * len(found.bricks)
        self._panels = np.array_split(
            found.bricks, min(len(found.bricks), -(-table_bytes // (4 * job.executor.block_bytes)))
        )
        # Every block reads the table, so a large table wants large blocks.
        self.block_rows = job.block_rows(size=1 if table_bytes < job.executor.block_bytes else 4)
        self.scratch_bytes = table_bytes + 4 * job.n_genes * len(self._exact_rows)
        n_contacts = found.n_contacts * (1 + len(targets) / len(served))
        self.seconds = (
            1.5 * SECONDS_PER_MULTIPLY_ADD * n_contacts * brick_bytes / 4
            + SECONDS_PER_BYTE * table_bytes * (1 + job.inputs.n_cells / self.block_rows / 2)
            + seconds_for_tiles(len(self._exact_rows), job)
        )

    def prepare(self) -> Multiply | None:
        job = self._job
        blocks = job.target_blocks()
        n_spans = min(len(blocks), max(8, job.executor.n_workers))
        spans = [blocks[first::n_spans] for first in range(n_spans)]
        table = _Table(self._lattice, self._panels, self._spread(spans), job.inputs.device)
        exact = self._exact(spans)

        probes = self._probes
        piece = self._piece(probes, np.empty(0, np.intp), Block(0, 0))
        check = partial(_largest_error, table, job.sources, exact)
        item = piece, probes, np.searchsorted(self._exact_rows, probes)
        ((error, scale),) = job.executor.map(check, [item], label="Checking", device=table.device)
        # Values far smaller than logs are held to the same relative error.
        if not error <= TOLERANCE * min(1, scale):
            return None
        job.inputs.record(checked_error=error, n_exact_rows=len(self._exact_rows))
        return partial(_multiply, table, exact)

    def piece(self, rows: Block) -> _Piece:
        patches = Block(*np.searchsorted(self._exact_rows, [rows.start, rows.stop]).tolist())
        return self._piece(rows.rows, self._exact_rows[patches.rows] - rows.start, patches)

    def _piece(self, rows: Any, patched: NDArray[np.intp], patches: Block) -> _Piece:
        found = self._survey
        return _Piece(self._sources[rows], found.totals[rows], found.own[rows], patched, patches)

    def _spread(self, spans: list[list[Block]]) -> list[Any]:
        """Sum the targets at the nodes, a panel of bricks at a time, into scratch."""
        job, device = self._job, self._job.inputs.device
        task = partial(
            _spread, self._lattice, job.inputs.scratch.put(self._targets), job.targets, device
        )
        items = [(panel, span) for panel in self._panels for span in spans]
        panels, total = [], np.float32(0)
        results = job.executor.map(task, items, label="Spreading onto the grid", device=device)
        for number, sums in enumerate(results, 1):
            total = total + sums
            if number % len(spans) == 0:
                panels.append(job.inputs.scratch.put(total))
                total = np.float32(0)
        return panels

    def _exact(self, spans: list[list[Block]]) -> Source:
        """Compute exact rows into scratch. They are few, so the workers share out the targets."""
        job, tiles = self._job, self._tiles
        task = partial(_span_means, tiles.targets(job.targets))
        pieces = []
        for group in even_blocks(len(self._exact_rows), max(_PROBES, job.block_rows() // 2)):
            rows = self._exact_rows[group.rows]
            items = [(tiles.points[rows], tiles.own[rows], span) for span in spans]
            parts = job.executor.map(task, items, label="Exact rows", device=job.inputs.device)
            means, logs = zip(*parts, strict=True)
            shares = softmax(logs, axis=0).astype(np.float32)[:, :, None]
            merged = sum(share * part for share, part in zip(shares, means, strict=True))
            pieces.append(job.inputs.scratch.put_rows(merged))
        return Stacked(pieces, np.concatenate([piece.row_bytes() for piece in pieces]))


def _span_means(targets: Targets, item: tuple[Any, Any, list[Block]]) -> tuple[Any, Any]:
    means, logs = targets.means(*item)
    return to_host(means), to_host(logs)


def _runs(
    lattice: Lattice, points: NDArray[Any], bricks: NDArray[np.int64], device: Device
) -> Iterator[tuple[int, Any, Any]]:
    """Yield a brick's place among `bricks`, a few of the points that reach it, and their `φ`."""
    contacts = lattice.contacts(points)
    for brick, pairs in contacts.by_brick():
        place = int(np.searchsorted(bricks, brick))
        if place == len(bricks) or bricks[place] != brick:
            continue
        check_cancelled()
        cells = to_device(contacts.cells[pairs], device)
        weights = to_device(lattice.weights(contacts.offsets[pairs]), device)
        step = _ROWS_IN_CACHE if device == "cpu" else len(cells)
        for first in range(0, len(cells), step):
            yield place, cells[first : first + step], weights[first : first + step]


def _spread(
    lattice: Lattice, points: Any, targets: Source, device: Device, item: tuple[Any, list[Block]]
) -> Any:
    bricks, blocks = item
    shape = len(bricks), lattice.nodes_per_brick, targets.shape[1]
    sums = to_device(np.zeros(shape, np.float32), device)
    for block in blocks:
        values = dense(to_device(targets.read(block), device))
        for place, cells, weights in _runs(lattice, points[block.rows], bricks, device):
            sums[place] += weights.T @ values[cells]
    return to_host(sums)


@dataclass(frozen=True, eq=False)
class _Table:
    """The sums at the nodes: for each panel of bricks, bricks × nodes × genes in scratch."""

    lattice: Lattice
    panels: list[NDArray[np.int64]]
    sums: list[Any]
    device: Device

    def collect(self, piece: _Piece, values: Matrix) -> Any:
        values = to_device(values, self.device)
        result = array_module(values).zeros(values.shape, np.float32)
        for bricks, stored in zip(self.panels, self.sums, strict=True):
            sums = to_device(stored[:], self.device)
            for place, cells, weights in _runs(self.lattice, piece.points, bricks, self.device):
                result[cells] += weights @ sums[place]
        if piece.own.any():
            result -= to_device(piece.own, self.device)[:, None] * dense(values)
        result /= to_device(piece.totals, self.device)[:, None]
        return result


def _multiply(table: _Table, exact: Source, piece: _Piece, values: Matrix) -> Any:
    result = table.collect(piece, values)
    result[piece.patched] = to_device(exact.read(piece.patches), table.device)
    return result


def _largest_error(
    table: _Table, sources: Source, exact: Source, item: tuple[_Piece, Any, Any]
) -> tuple[float, float]:
    """Return the grid's largest error on the checked cells, and their largest value."""
    piece, rows, places = item
    values = sources.take(rows)
    errors = to_host(table.collect(piece, values)) - exact.take(places)
    return float(abs(errors).max()), float(abs(values).max())
