"""Sources that are put together from others."""

from bisect import bisect_right
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block
from .sources import Matrix, Rows, Source, stack_rows


class _Pieces(Source):
    """A matrix kept as several sources."""

    def __init__(self, pieces: list[Source], sizes: NDArray[np.int64]) -> None:
        self.pieces = pieces
        self._sizes = sizes

    @property
    def is_sparse(self) -> bool:
        return self.pieces[0].is_sparse

    @property
    def in_memory(self) -> bool:
        return self.pieces[0].in_memory

    def row_bytes(self) -> NDArray[np.int64]:
        return self._sizes


class Stacked(_Pieces):
    """Pieces one under another; piece `i` begins at row `starts[i]`."""

    def __init__(self, pieces: list[Source], sizes: NDArray[np.int64]) -> None:
        super().__init__(pieces, sizes)
        self.starts: list[int] = np.cumsum([0, *(piece.shape[0] for piece in pieces)]).tolist()

    @property
    def shape(self) -> tuple[int, int]:
        return self.starts[-1], self.pieces[0].shape[1]

    def read(self, block: Block) -> Matrix:
        if not len(block):
            return self.pieces[0].read(Block(0, 0))
        parts = []
        first, last = (bisect_right(self.starts, row) - 1 for row in (block.start, block.stop - 1))
        for index in range(first, last + 1):
            start, stop = self.starts[index : index + 2]
            inside = Block(max(block.start, start) - start, min(block.stop, stop) - start)
            parts.append(self.pieces[index].read(inside))
        return stack_rows(parts)

    def take(self, rows: Rows) -> Matrix:
        parts = np.split(rows, np.searchsorted(rows, self.starts[1:-1]))
        taken = [
            piece.take(part - start)
            for piece, start, part in zip(self.pieces, self.starts, parts, strict=False)
            if len(part)
        ]
        return stack_rows(taken) if taken else self.read(Block(0, 0))


class SideBySide(_Pieces):
    """Pieces that each hold some of the columns of every row."""

    @property
    def shape(self) -> tuple[int, int]:
        return len(self._sizes), sum(piece.shape[1] for piece in self.pieces)

    def read(self, block: Block) -> Matrix:
        parts = [piece.read(block) for piece in self.pieces]
        return sparse.hstack(parts, format="csr") if self.is_sparse else np.hstack(parts)


# Reading through this many unwanted rows costs about as much as starting another read.
_LONGEST_GAP = 64
# A random sample would be a read for each row, and in an object store a request.
_LONGEST_GAP_IN_A_SAMPLE = 1024


@dataclass(frozen=True, eq=False)
class Regrouped(Source):
    """Rows of a scratch copy in whose pieces the cells of one kind lie together.

    Row `i` is row `places[i]` of the pieces put one under another; piece `j` begins at `starts[j]`.
    """

    pieces: list[Source]
    starts: Rows
    places: Rows
    sizes: NDArray[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.places), self.pieces[0].shape[1]

    @property
    def is_sparse(self) -> bool:
        return self.pieces[0].is_sparse

    def row_bytes(self) -> NDArray[np.int64]:
        return self.sizes

    def select(self, *, rows: Rows | slice) -> "Regrouped":
        return replace(self, places=self.places[rows], sizes=self.sizes[rows])

    def part(self, rows: Rows | slice) -> Source:
        return self.select(rows=rows)

    def read(self, block: Block) -> Matrix:
        return self._gather(self.places[block.rows], _LONGEST_GAP)

    def take(self, rows: Rows) -> Matrix:
        return self._gather(self.places[rows], _LONGEST_GAP_IN_A_SAMPLE)

    def _gather(self, places: Rows, longest_gap: int) -> Matrix:
        if not len(places):
            return self.pieces[0].read(Block(0, 0))
        places, order = np.unique(places, return_inverse=True)
        piece = np.searchsorted(self.starts, places, side="right") - 1
        opens_run = (np.diff(piece, prepend=-1) > 0) | (np.diff(places, prepend=0) > longest_gap)
        runs = []
        for first, stop in pairwise([*np.flatnonzero(opens_run), len(places)]):
            rows = places[first:stop] - self.starts[piece[first]]
            run = self.pieces[piece[first]].read(Block(int(rows[0]), int(rows[-1]) + 1))
            runs.append(run if run.shape[0] == len(rows) else run[rows - rows[0]])
        return stack_rows(runs)[order]
