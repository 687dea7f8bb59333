"""One scan of the data, after which any fit reads its own cells and few others."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Block, Executor
from ..store import Expression, Matrix, Scratch, Source, stack_rows

Rows = NDArray[np.intp]

# Reading through this many unwanted rows costs about as much as starting another read.
_LONGEST_GAP = 64


@dataclass(frozen=True, eq=False)
class Regrouped(Source):
    """Rows of a scratch copy in whose pieces the cells of one kind lie together.

    Row `i` is row `places[i]` of the pieces put one under another; piece `j` begins at `starts[j]`.
    """

    pieces: list[Source]
    starts: Rows
    places: Rows
    sizes: NDArray[np.int64]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), self.pieces[0].shape[1]

    @property
    def is_sparse(self) -> bool:
        return self.pieces[0].is_sparse

    def row_bytes(self) -> NDArray[np.int64]:
        return self.sizes

    def select(self, *, rows: Rows) -> "Regrouped":
        return replace(self, places=self.places[rows], sizes=self.sizes[rows])

    def read(self, block: Block) -> Matrix:
        places, order = np.unique(self.places[block.rows], return_inverse=True)
        piece = np.searchsorted(self.starts, places, side="right") - 1
        opens_run = (np.diff(piece, prepend=-1) > 0) | (np.diff(places, prepend=0) > _LONGEST_GAP)
        runs = []
        for first, stop in pairwise([*np.flatnonzero(opens_run), len(places)]):
            rows = places[first:stop] - self.starts[piece[first]]
            run = self.pieces[piece[first]].read(Block(int(rows[0]), int(rows[-1]) + 1))
            runs.append(run if run.shape[0] == len(rows) else run[rows - rows[0]])
        return stack_rows(runs)[order]


def regroup(
    values: Expression,
    columns: Any,
    kind: NDArray[np.int64],
    executor: Executor,
    scratch: Scratch,
) -> tuple[Expression | Regrouped, NDArray[np.int32]]:
    """Make the chosen columns cheap to read by `kind` of cell, and count each cell's genes.

    Data in memory already is, and is not copied. Genes are counted before `columns` are chosen.
    """
    blocks = values.blocks(executor)
    if values.in_memory:
        count = partial(_read_and_count, replace(values, normalize=False))
        n_genes = np.concatenate(list(executor.map(count, blocks, label="Counting genes")))
        return values.select(columns=columns), n_genes

    orders = [np.argsort(kind[block.rows], kind="stable") for block in blocks]
    keep = partial(_keep_in_order, values, columns, scratch)
    items = list(zip(blocks, orders, strict=True))
    pieces, counts = zip(*executor.map(keep, items, label="Grouping cells"), strict=True)
    places = np.concatenate([block.start + np.argsort(order) for block, order in items])
    starts = np.array([block.start for block in blocks])
    return Regrouped(list(pieces), starts, places, values.row_bytes()), np.concatenate(counts)


def _keep_in_order(
    values: Expression, columns: Any, scratch: Scratch, item: tuple[Block, Rows]
) -> tuple[Source, NDArray[np.int32]]:
    block, order = item
    matrix = values.read(block)
    chosen = matrix if columns is None else matrix[:, columns]
    return scratch.put_rows(chosen[order]), _count_genes(matrix)


def _read_and_count(values: Expression, block: Block) -> NDArray[np.int32]:
    return _count_genes(values.read(block))


def _count_genes(matrix: Matrix) -> NDArray[np.int32]:
    if isinstance(matrix, np.ndarray):
        return np.asarray(np.count_nonzero(matrix, axis=1), dtype=np.int32)
    return np.asarray(matrix.count_nonzero(axis=1), dtype=np.int32)
