"""The sums over cells that the default marker test needs. Any cut into blocks adds up to them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block, Executor, check_cancelled
from ..matrix import Matrix, Source, dense
from ..stats import Codes, Floats, Mask
from .equal_depth import Thinning
from .moments import add_moments, no_moments

#: Named arrays whose second axis is the genes.
Sums: TypeAlias = dict[str, Floats]

# A task reads many times the sums that it returns, and there are several tasks.
_DATA_PER_SUM = _MIN_TASKS = 8
_MIN_BLOCKS_A_TASK = 8


@dataclass(frozen=True, eq=False)
class CellTally:
    """Where each cell of a test is counted, and with what weight."""

    affected: Mask
    part: Codes
    n_parts: int
    weights: NDArray[np.float32] | None
    #: Cells × the covariates' terms, if any has a slope within the parts.
    terms: sparse.csr_array | None
    thinning: Thinning | None

    def __getitem__(self, rows: slice) -> "CellTally":
        optional: list[Any] = [self.weights, self.terms, self.thinning]
        cut: list[Any] = [None if each is None else each[rows] for each in optional]
        return CellTally(self.affected[rows], self.part[rows], self.n_parts, *cut)

    def zeros(self, n_genes: int) -> Sums:
        return {
            "observed": no_moments(2, n_genes),
            "equalized": no_moments(2, n_genes),
            "parts": no_moments(self.n_parts, n_genes, weighted=self.weights is not None),
            "terms": np.zeros((0 if self.terms is None else self.terms.shape[1], n_genes)),
        }

    def add(self, sums: Sums, x: Matrix, genes: NDArray[np.uint32]) -> None:
        """Add these cells × numbered genes."""
        x = x.tocsr() if sparse.issparse(x) else x
        add_moments(sums["observed"], x, self.affected)
        if self.thinning is not None:
            x = self.thinning(x, genes)
            add_moments(sums["equalized"], x, self.affected)
        add_moments(sums["parts"], x, self.part, self.weights)
        if self.terms is not None:
            sums["terms"] += dense(self.terms.T @ x)


#: The rising rows of a test's cells in the matrix, and its tally.
Counted: TypeAlias = tuple[Codes, CellTally]


def row_pass(
    tests: list[Counted], source: Source, genes: NDArray[np.uint32], executor: Executor
) -> tuple[list[Block], Callable[[list[Block]], Iterator[list[Sums]]]] | None:
    """Cut the cells into spans; return them, and a way to get each test's sums over any of them.

    This needs no copy of the data, and a worker learns only of the cells that it reads. None says
    that the sums are too large for it, as with thousands of samples or tests.
    """
    size = len(genes) * sum(each.nbytes for _, own in tests for each in own.zeros(1).values())
    data_bytes = int(source.row_bytes().sum())
    if size * _DATA_PER_SUM > min(executor.task_bytes, data_bytes / _MIN_TASKS):
        return None
    blocks = source.blocks(executor)
    step = max(len(blocks) * size * _DATA_PER_SUM // data_bytes, _MIN_BLOCKS_A_TASK)
    step = min(step, max(len(blocks) // _MIN_TASKS, 1))
    runs = [blocks[first : first + step] for first in range(0, len(blocks), step)]
    blocks_of = {Block(run[0].start, run[-1].stop): run for run in runs}

    def compute(spans: list[Block]) -> Iterator[list[Sums]]:
        items = ((blocks_of[span], [_within(span, each) for each in tests]) for span in spans)
        task = partial(_add_blocks, source, genes)
        return executor.map(task, items, label="Testing genes", total=len(spans))

    return list(blocks_of), compute


def _within(block: Block, test: Counted) -> Counted:
    rows, tally = test
    inside = slice(*np.searchsorted(rows, np.array([block.start, block.stop], rows.dtype)))
    return rows[inside], tally[inside]


def _add_blocks(
    source: Source, genes: NDArray[np.uint32], item: tuple[list[Block], list[Counted]]
) -> list[Sums]:
    blocks, tests = item
    totals = [tally.zeros(len(genes)) for _, tally in tests]
    for block in blocks:
        x = source.read(block)
        for sums, test in zip(totals, tests, strict=True):
            check_cancelled()
            rows, tally = _within(block, test)
            if len(rows):
                tally.add(sums, x if len(rows) == len(block) else x[rows - block.start], genes)
    return totals
