"""What every way of computing `K·X` has in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ...compute import Block, Executor, even_blocks
from ...kernels import Inputs
from ...matrix import Context, Expression, Matrix

#: Runs on a worker: a block's piece of `K` and its own rows of `X` give its dense rows of `K·X`.
Multiply: TypeAlias = Callable[[Any, Matrix], Any]

# One core's pace, for the plan and for choosing between two forms.
SECONDS_PER_MULTIPLY_ADD = 3e-11
SECONDS_PER_BYTE = 1e-9

_MAX_ROWS = 1 << 14
_MIN_ROWS = 256


@dataclass(frozen=True, eq=False)
class FilterProblem:
    """The two sides of `K`: its rows are the cells of `sources`, its columns those of `targets`."""

    inputs: Inputs
    sources: Expression
    targets: Expression

    @property
    def context(self) -> Context:
        return self.inputs.context

    @property
    def executor(self) -> Executor:
        return self.inputs.context.executor

    @property
    def n_genes(self) -> int:
        return self.sources.shape[1]

    @cached_property
    def stored_row_bytes(self) -> float:
        """The mean size of a row as it is read, before genes are picked."""
        return float(self.targets.row_bytes().mean())

    def own_columns(self) -> NDArray[np.intp]:
        """Return each source cell's position among the targets, or −1."""
        return np.where(self.inputs.target, np.cumsum(self.inputs.target) - 1, -1)[
            self.inputs.source
        ]

    def block_rows(self, *, extra_row_bytes: int = 0, size: int = 1) -> int:
        """Return how many dense rows go in a block of `size` times the usual bytes."""
        fitting = self._fitting(size, extra_row_bytes)
        n_rows, n_workers = self.inputs.n_cells, self.executor.n_workers
        # Whole rounds of equal blocks, so that no worker idles at the end.
        rounds = max(4, -(-n_rows // (n_workers * min(fitting, _MAX_ROWS))))
        return min(fitting, max(_MIN_ROWS, -(-n_rows // (rounds * n_workers))))

    def target_blocks(self, size: int = 1) -> list[Block]:
        """Cut the targets into blocks that may be made dense."""
        return even_blocks(self.targets.shape[0], size * min(self._fitting(), _MAX_ROWS // 4))

    def _fitting(self, size: int = 1, extra_row_bytes: int = 0) -> int:
        row_bytes = max(4 * self.n_genes, self.stored_row_bytes) + extra_row_bytes
        return max(1, int(size * self.executor.block_bytes / row_bytes))


class KernelOperator(ABC):
    """`K·X` for one form of `K`. Making one checks the input and estimates; `prepare` works."""

    #: The name under which `uns` records it.
    form: str
    #: One core's time for the product itself, without reading and writing the rows.
    seconds: float = 0
    scratch_bytes: int = 0
    block_rows: int

    @abstractmethod
    def prepare(self) -> Multiply | None:
        """Make the passes that all blocks share. None says that this form is not accurate here."""

    @abstractmethod
    def piece(self, rows: Block) -> Any:
        """Cut out what these source rows need of `K`. It travels with their task."""

    def close(self) -> None:  # noqa: B027
        """Free what workers have kept between blocks."""
