"""Cut rows into blocks that fit a worker's memory."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from .executor import Executor

# Small jobs are still cut, so that several workers share them. The count does not follow the
# number of workers, which keeps sums in one order and results equal on every executor.
_MIN_BLOCKS = 8
_SMALLEST_BLOCK_BYTES = 2 * 2**20


@dataclass(frozen=True, order=True)
class Block:
    """The rows from `start` up to, and without, `stop`."""

    start: int
    stop: int

    def __len__(self) -> int:
        return self.stop - self.start

    @property
    def rows(self) -> slice:
        """The block as an index."""
        return slice(self.start, self.stop)


def even_blocks(n_rows: int, block_rows: int) -> list[Block]:
    """Cut rows into blocks of `block_rows`; the last may be shorter."""
    return [Block(start, min(start + block_rows, n_rows)) for start in range(0, n_rows, block_rows)]


def row_blocks(
    n_rows: int, row_bytes: ArrayLike, executor: Executor, smallest: int = _SMALLEST_BLOCK_BYTES
) -> list[Block]:
    """Cut rows into blocks of about `executor.block_bytes`.

    One number for `row_bytes` gives even blocks. One size for each row gives blocks of even weight.
    """
    sizes = np.asarray(row_bytes)
    total = float(np.broadcast_to(sizes, n_rows).sum())
    budget = min(executor.block_bytes, max(total / _MIN_BLOCKS, smallest))
    if sizes.ndim == 0:
        return even_blocks(n_rows, max(1, int(np.ceil(budget / max(float(sizes), 1)))))
    before = np.cumsum(sizes, dtype=np.float64)
    before -= sizes
    starts = np.unique(np.searchsorted(before, np.arange(0, total + 1, budget)))
    starts = starts[starts < n_rows].tolist()
    return [Block(start, stop) for start, stop in pairwise([*starts, n_rows])]
