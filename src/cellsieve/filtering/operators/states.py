"""`K·X` through a table of each state's mean: sum while the values are checked, then subtract."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...compute import Block, Executor, require_memory, row_blocks
from ...errors import InputError, count
from ...kernels import Inputs, States
from ...matrix import Context, Matrix, Rows, Source, dense
from .base import ComputedRows, KernelOperator, Narrow, dense_block_rows, dense_blocks, rows_of
from .matrices import check_weights, row_sums, scale_rows, select

_FEW_STATES = 12


@dataclass(frozen=True, eq=False)
class StatesOperator(KernelOperator):
    """`K = given_cell · diag(1/totals) · membersᵀ`."""

    #: Sources × states, and targets × states.
    given_cell: Matrix
    members: Matrix
    totals: NDArray[np.float64]

    @classmethod
    def of(cls, states: States, inputs: Inputs) -> Self:
        """Check a table of states, and factor the kernel that it stands for."""
        table: Matrix = states.membership
        table = sparse.csr_array(table) if sparse.issparse(table) else np.asarray(table)
        if table.ndim != 2 or table.shape[0] != inputs.n_cells:
            rows = count(inputs.n_cells, "row")
            raise InputError(f"States need {rows}, not shape {table.shape}.")
        if inputs.levels is not None:
            table = _within_levels(table, inputs.levels)
        of_targets = select(table, inputs.target)
        check_weights(of_targets, "The table of states")
        sums = np.ones(of_targets.shape[0]) @ of_targets
        # A state without targets has no mean, so a cell's other states share its weight.
        of_sources = select(table, inputs.source, sums > 0)
        check_weights(of_sources, "The table of states")
        totals = row_sums(of_sources)
        if n_orphans := int((totals == 0).sum()):
            raise InputError(
                f"No target cell shares a state with {count(n_orphans, 'source cell')}. Leave "
                "them out with source=, or widen target=."
            )
        members = select(of_targets, None, sums > 0)
        return cls(scale_rows(of_sources, 1 / totals), members, sums[sums > 0])

    @classmethod
    def of_levels(cls, inputs: Inputs) -> Self:
        """Make the kernel that averages the targets of each cell's own level."""
        inputs.require_targets_in_levels()
        return cls.of(States(sparse.csr_array(np.ones((inputs.n_cells, 1), np.float32))), inputs)

    def minus(self, other: Self) -> Self:
        """Return the difference of two kernels, as one table in which some weights are negative."""
        sides = ((self.given_cell, -other.given_cell), (self.members, other.members))
        given_cell, members = (sparse.hstack(side, format="csr") for side in sides)
        return type(self)(given_cell, members, np.concatenate([self.totals, other.totals]))

    @property
    def form(self) -> str:
        return "states"

    @property
    def shape(self) -> tuple[int, int]:
        return self.given_cell.shape[0], self.members.shape[0]

    def bind(self, targets: Source, ctx: Context, *, copy: bool = True) -> ComputedRows:
        sums = StateSums(self, targets.shape[1], ctx.executor)
        return self.mixed(sums.means(targets, ctx), ctx)

    def mixed(self, means: NDArray[np.float32], ctx: Context) -> "StateMeans":
        """Return the rows of `K·X`, given the states' means of `X`."""
        put = ctx.scratch.put_rows
        return StateMeans(put(self.given_cell), put(means))

    def times(self, narrow: Narrow, ctx: Context) -> Narrow:
        return self._through(self.members, self.given_cell, narrow)

    def transposed_times(self, narrow: Narrow, ctx: Context) -> Narrow:
        return self._through(self.given_cell, self.members, narrow)

    def block_rows(self, n_rows: int, targets: Source, executor: Executor) -> int:
        row_bytes = 0 if sparse.issparse(self.members) else 4 * len(self.totals)
        return dense_block_rows(n_rows, targets, executor, extra_row_bytes=row_bytes)

    def _through(self, inward: Matrix, outward: Matrix, narrow: Narrow) -> Narrow:
        means = (_sum(inward, narrow) / self.totals[:, None]).astype(np.float32)
        return np.asarray(outward @ means, np.float32)


class StateSums:
    """The sum of each state's targets, gathered block by block. It is a `matrix.Tally`.

    `genes` picks from the blocks of the checking pass, which hold all genes.
    """

    def __init__(
        self,
        operator: StatesOperator,
        n_genes: int,
        executor: Executor,
        genes: Rows | None = None,
    ) -> None:
        self._members, self._totals, self._genes = operator.members, operator.totals, genes
        n_cells, n_states = self._members.shape
        require_memory(
            12 * n_states * n_genes,
            f"A table of {count(n_states, 'state')} by {count(n_genes, 'gene')}",
            "Use fewer states, or fewer genes with mask_var=.",
        )
        self._sums = np.zeros((n_states, n_genes))
        self.row_bytes = 8 * max(_FEW_STATES, self._members.size // n_cells)
        self.is_complete = False
        #: Whether a block of any length may return the whole table.
        self.is_small = self._sums.nbytes <= executor.block_bytes / 4

    def task(self, block: Block) -> Callable[[Matrix], Any]:
        return partial(_sum_checked, self._genes, *_in_use(self._members[block.rows]))

    def add(self, part: tuple[Any, NDArray[np.float64]]) -> None:
        states, sums = part
        self._sums[states] += sums

    def means(self, targets: Source, ctx: Context) -> NDArray[np.float32]:
        """Return states × genes, after a pass of its own unless the check has made the sums."""
        if not self.is_complete:
            self._complete(targets, ctx)
        means = np.empty(self._sums.shape, np.float32)
        np.divide(self._sums, self._totals[:, None], out=means)
        return means

    def _complete(self, targets: Source, ctx: Context) -> None:
        self._sums[:] = 0
        if self.is_small:
            row_bytes = targets.row_bytes() + self.row_bytes
            blocks = row_blocks(len(row_bytes), row_bytes, ctx.executor)
        else:  # These bound the partial tables too: a block has no more labels than rows.
            blocks = dense_blocks(targets, ctx.executor)
        items = ((block, *_in_use(self._members[block.rows])) for block in blocks)
        task = partial(_sum_block, targets)
        for part in ctx.executor.map(task, items, label="Averaging states", total=len(blocks)):
            self.add(part)
        self.is_complete = True


@dataclass(frozen=True, eq=False)
class StateMeans(ComputedRows):
    """Each source's weights on the states, times the states' `means`."""

    given_cell: Source
    means: Source

    @property
    def shape(self) -> tuple[int, int]:
        return self.given_cell.shape[0], self.means.shape[1]

    def take(self, rows: Rows) -> Matrix:
        states, given_cell = _in_use(rows_of(self.given_cell, rows))
        means = rows_of(self.means, np.arange(self.means.shape[0])[states])
        if (labels := _single_states(given_cell)) is not None:
            return means.take(labels, axis=0)
        return given_cell @ means


def _within_levels(table: Matrix, levels: NDArray[np.intp]) -> Matrix:
    """Split each state into one for each level."""
    table = sparse.csr_array(table)
    pairs = np.repeat(levels, np.diff(table.indptr)) * table.shape[1] + table.indices
    kept, states = np.unique(pairs, return_inverse=True)
    return sparse.csr_array((table.data, states, table.indptr), (table.shape[0], len(kept)))


def _in_use(table: Matrix) -> tuple[Any, Matrix]:
    """Return the states that these rows have, and the rows with only those columns."""
    if not sparse.issparse(table):
        return slice(None), table
    states = np.unique(table.indices)
    # Products with a narrow dense table are several times quicker.
    return states, dense(table[:, states]) if len(states) <= _FEW_STATES else table[:, states]


def _sum_checked(genes: Any, states: Any, members: Matrix, values: Matrix) -> tuple[Any, Any]:
    return states, _sum(members, values if genes is None else values[:, genes])


def _sum_block(targets: Source, item: tuple[Block, Any, Matrix]) -> tuple[Any, Any]:
    block, states, members = item
    return states, _sum(members, targets.read(block))


def _sum(members: Matrix, values: Matrix) -> Any:
    # Double precision: these sums run over thousands of cells.
    weights = members.T.astype(np.float64)
    weights = weights.tocsr() if sparse.issparse(weights) else weights
    return dense(weights @ values)


def _single_states(given_cell: Matrix) -> NDArray[np.intp] | None:
    """Return each cell's state if it has just one: copying its mean is quicker than a product."""
    rows, states = (given_cell != 0).nonzero()
    is_single = len(rows) == (given_cell == 1).sum() and np.array_equal(
        rows, np.arange(given_cell.shape[0])
    )
    return states if is_single else None
