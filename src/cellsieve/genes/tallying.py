"""The pass that fills the tallies of all tests, in tasks of bounded memory.

Tests, and the parts of a large one, are dealt into batches whose sums a task can hold. A task reads
a span of one batch's cells, once for all its tests. A test's sums are given out as they complete.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..compute import Block, check_cancelled, even_blocks, row_blocks
from ..matrix import Matrix, Source, cache_in_order, copy_bytes
from ..stats import Codes
from ..store import Run
from .equal_depth import CellDepths
from .moments import add_moments, no_moments, pack, unpack
from .tally import CellTally, Sums

#: The rising rows of a test's cells in the matrix, and its tally.
Counted: TypeAlias = tuple[Codes, CellTally]
#: The rising rows of a block, and their depths.
_Cells: TypeAlias = tuple[Codes, CellDepths | None]

_BLOCKS_OF_SUMS = 2
# A task reads many times the sums that it returns, unless there would be too few tasks.
_DATA_PER_SUM = _MIN_TASKS = _MIN_BLOCKS_A_TASK = 8
# Past this many bytes read for each one used, a copy in which the batches lie together pays.
_MAX_WASTE = 4


class _Piece(NamedTuple):
    test: int
    parts: Block


class _Step(NamedTuple):
    """A task: the cells of a `batch` that lie in a `span` of the matrix."""

    batch: tuple[_Piece, ...]
    span: Block


def tally_pass(
    tests: list[Counted],
    source: Source,
    depths: CellDepths | None,
    genes: NDArray[np.uint32],
    run: Run,
    checkpoint: str,
) -> Iterator[Sums]:
    """Yield each test's sums over all its cells."""
    plan = _Pass(tests, source, depths, genes, run)
    steps = plan.steps()
    results = run.checkpoints(checkpoint).resume(steps, plan.compute, pack=pack, unpack=unpack)
    last = {piece.test: number for number, step in enumerate(steps) for piece in step.batch}
    totals: dict[int, Sums] = {}
    for number, (step, found) in enumerate(zip(steps, results, strict=True)):
        for (test, parts), sums in zip(step.batch, found, strict=True):
            if test not in totals:
                totals[test] = tests[test][1].zeros(len(genes))
            for name, total in totals[test].items():
                total[parts.rows if name == "parts" else slice(None)] += sums[name]
            if last[test] == number:
                yield totals.pop(test)


@dataclass(frozen=True, eq=False)
class _Pass:
    tests: list[Counted]
    source: Source
    depths: CellDepths | None
    genes: NDArray[np.uint32]
    run: Run

    def steps(self) -> list[_Step]:
        batches, row_bytes, steps = self._batches(), self.source.row_bytes(), []
        fewest = -(-_MIN_TASKS // len(batches))
        for batch, size in batches.items():
            rows = self._rows_of(batch)
            blocks = row_blocks(len(rows), row_bytes[rows], self.run.context.executor)
            ratio = int(row_bytes[rows].sum()) // size
            n_tasks = min(ratio // _DATA_PER_SUM, len(blocks) // _MIN_BLOCKS_A_TASK)
            n_tasks = max(n_tasks, min(fewest, ratio, len(blocks)), 1)
            for own in np.array_split(np.arange(len(blocks)), n_tasks):
                first, last = rows[blocks[own[0]].start], rows[blocks[own[-1]].stop - 1]
                steps.append(_Step(batch, Block(int(first), int(last) + 1)))
        return steps

    def compute(self, steps: list[_Step]) -> Iterator[list[Sums]]:
        source = self._readable(list(dict.fromkeys(step.batch for step in steps)))
        task, executor = partial(_add_blocks, source, self.genes), self.run.context.executor
        return executor.map(task, self._items(steps), label="Testing genes", total=len(steps))

    def _batches(self) -> dict[tuple[_Piece, ...], int]:
        """Deal the tests' parts out in order, and give the size of each batch's sums."""
        limit = _BLOCKS_OF_SUMS * self.run.context.executor.block_bytes
        batches: list[list[_Piece]] = [[]]
        sizes = [0]
        for test, (_, tally) in enumerate(self.tests):
            each = {name: own.nbytes * len(self.genes) for name, own in tally.zeros(1).items()}
            per_part, fixed = each.pop("parts") // tally.n_parts, sum(each.values())
            # Covariates of many levels must not leave room for only a few parts at a time.
            most = max(limit - fixed, limit // 2, per_part) // per_part
            for parts in even_blocks(tally.n_parts, most):
                size = fixed + per_part * len(parts)
                if batches[-1] and (sizes[-1] + size > limit or parts.start):
                    batches.append([])
                    sizes.append(0)
                batches[-1].append(_Piece(test, parts))
                sizes[-1] += size
        return dict(zip(map(tuple, batches), sizes, strict=True))

    def _cells_of(self, piece: _Piece) -> slice | NDArray[np.intp]:
        tally, parts = self.tests[piece.test][1], piece.parts
        if len(parts) == tally.n_parts:
            return slice(None)
        return np.flatnonzero((tally.part >= parts.start) & (tally.part < parts.stop))

    def _rows_of(self, batch: tuple[_Piece, ...]) -> NDArray[np.intp]:
        used = np.zeros(self.source.shape[0], bool)
        for piece in batch:
            used[self.tests[piece.test][0][self._cells_of(piece)]] = True
        return np.flatnonzero(used)

    def _readable(self, batches: list[tuple[_Piece, ...]]) -> Source:
        """Return the source, or a regrouped copy if every batch would read all of a store."""
        source, ctx = self.source, self.run.context
        if source.in_memory or len(batches) <= _MAX_WASTE:
            return source
        row_bytes = source.row_bytes()
        starts = [block.start for block in source.blocks(ctx.executor)]
        block_bytes = np.add.reduceat(row_bytes, starts)
        home, read, used = np.full(source.shape[0], -1, np.int32), 0, 0
        for number, batch in enumerate(batches):
            home[rows := self._rows_of(batch)] = number
            is_read = np.diff(np.searchsorted(rows, [*starts, source.shape[0]])) > 0
            read += int(block_bytes[is_read].sum())
            used += int(row_bytes[rows].sum())
        if read <= _MAX_WASTE * used:
            return source
        self.run.reserve("Finding markers", copy_bytes(source))
        return cache_in_order(source, ctx, home)

    def _items(self, steps: list[_Step]) -> Iterator[tuple[list[_Cells], list[Counted]]]:
        """Yield the cells of each step's blocks, and no more of its tests than lies in them."""
        row_bytes, executor = self.source.row_bytes(), self.run.context.executor
        for batch, own_steps in groupby(steps, lambda step: step.batch):
            rows, tests = self._rows_of(batch), []
            for piece in batch:
                (own, tally), cells = self.tests[piece.test], self._cells_of(piece)
                tests.append((own[cells], tally[cells].narrowed(piece.parts)))
            for _, span in own_steps:
                inside = rows[_between(rows, span.start, span.stop)]
                starts = np.cumsum(row_bytes[inside]) // executor.block_bytes
                blocks: list[Codes] = np.split(inside, np.flatnonzero(np.diff(starts)) + 1)
                cells_of_blocks = [(own, self.depths and self.depths[own]) for own in blocks]
                yield cells_of_blocks, [_within(each, inside) for each in tests]


def _between(rows: Codes, start: int, stop: int) -> slice:
    return slice(*np.searchsorted(rows, np.array([start, stop], rows.dtype)))


def _within(test: Counted, block: Codes) -> Counted:
    rows, tally = test
    inside = _between(rows, block[0], block[-1] + 1)
    return rows[inside], tally[inside]


def _add_blocks(
    source: Source, genes: NDArray[np.uint32], item: tuple[list[_Cells], list[Counted]]
) -> list[Sums]:
    blocks, tests = item
    totals = [tally.zeros(len(genes)) for _, tally in tests]
    for block, depths in blocks:
        x, present = source.take(block), []
        for sums, test in zip(totals, tests, strict=True):
            rows, tally = _within(test, block)
            if len(rows):
                present.append((sums, np.searchsorted(block, rows), tally))
        _observe(x, present)
        # Each test thins and weighs the controls in its own way, so these sums cannot be shared.
        for sums, places, tally in present:
            check_cancelled()
            own = x if len(places) == len(block) else x[places]
            tally.add(sums, own, genes, depths and depths[places])
    return totals


def _observe(x: Matrix, tests: Sequence[tuple[Sums, Codes, CellTally]]) -> None:
    """Add to `observed`. Cells in the rest of every test, as a screen's controls, are read once."""
    sides = np.full((len(tests), x.shape[0]), -1, np.int8)
    for side, (_, places, tally) in zip(sides, tests, strict=True):
        side[places] = tally.affected
    is_shared, shared = ~sides.any(axis=0), no_moments(1, x.shape[1])
    add_moments(shared, x, np.where(is_shared, 0, -1))
    for side, (sums, _, _) in zip(sides, tests, strict=True):
        add_moments(sums["observed"], x, np.where(is_shared, -1, side))
        sums["observed"][:1] += shared
