"""`K·X` through a table of each state's mean: sum while the values are checked, then subtract."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ...compute import Block, Device, require_memory, row_blocks, to_device, to_host
from ...errors import InputError, count
from ...kernels import Inputs, States
from ...matrix import Matrix, Source, dense
from .base import SECONDS_PER_MULTIPLY_ADD, FilterProblem, KernelOperator, Multiply
from .matrices import check_weights, row_sums, scale_rows, select

_FEW_STATES = 12


def factors(states: States, inputs: Inputs) -> tuple[Matrix, Matrix, NDArray[np.float64]]:
    """Return p(state given cell) of the sources, the targets' memberships, and each state's sum."""
    table: Matrix = states.membership
    table = sparse.csr_array(table) if sparse.issparse(table) else np.asarray(table)
    if table.ndim != 2 or table.shape[0] != inputs.n_cells:
        raise InputError(f"States need {count(inputs.n_cells, 'row')}, not shape {table.shape}.")
    of_targets = select(table, inputs.target)
    check_weights(of_targets, "The table of states")
    sums = np.ones(of_targets.shape[0]) @ of_targets
    # A state without targets has no mean, so a cell's other states share its weight.
    of_sources = select(table, inputs.source, sums > 0)
    check_weights(of_sources, "The table of states")
    totals = row_sums(of_sources)
    if n_orphans := int((totals == 0).sum()):
        raise InputError(
            f"No target cell shares a state with {count(n_orphans, 'source cell')}. Leave them "
            "out with source=, or widen target=."
        )
    return scale_rows(of_sources, 1 / totals), select(of_targets, None, sums > 0), sums[sums > 0]


class StateSums:
    """The sum of each state's targets, gathered block by block."""

    def __init__(
        self, states: States, inputs: Inputs, genes: NDArray[np.bool_] | None, n_genes: int
    ) -> None:
        self.given_cell, self.members, self.totals = factors(states, inputs)
        n_cells, n_states = self.members.shape
        require_memory(
            12 * n_states * n_genes,
            f"A table of {count(n_states, 'state')} by {count(n_genes, 'gene')}",
            "Use fewer states, or fewer genes with mask_var=.",
        )
        self.sums = np.zeros((n_states, n_genes))
        self.row_bytes = 8 * max(_FEW_STATES, self.members.size // n_cells)
        self.is_complete = False
        #: Whether a block of any length may return the whole table.
        self.is_small = self.sums.nbytes <= inputs.context.executor.block_bytes / 4
        #: Whether the checking pass, which reads sources too, can make the sums.
        self.fits_check = self.is_small and bool(inputs.target[inputs.source].all())
        self._genes = genes

    def task(self, block: Block) -> Callable[[Matrix], Any]:
        return partial(_sum_checked, self._genes, *_in_use(self.members[block.rows]))

    def add(self, part: tuple[Any, NDArray[np.float64]]) -> None:
        states, sums = part
        self.sums[states] += sums

    def complete(self, problem: FilterProblem) -> None:
        """Make the sums in a pass of their own."""
        self.sums[:] = 0
        if self.is_small:
            row_bytes = problem.targets.row_bytes() + self.row_bytes
            blocks = row_blocks(len(row_bytes), row_bytes, problem.executor)
        else:  # These bound the partial tables too: a block has no more labels than rows.
            blocks = problem.target_blocks()
        items = ((block, *_in_use(self.members[block.rows])) for block in blocks)
        task = partial(_sum_block, problem.targets, problem.context.device)
        for part in problem.executor.map(
            task, items, label="Averaging states", total=len(blocks), device=problem.context.device
        ):
            self.add(part)
        self.is_complete = True


class StatesOperator(KernelOperator):
    form = "states"

    def __init__(self, table: StateSums, problem: FilterProblem) -> None:
        self._table, self._problem = table, problem
        row_bytes = 0 if sparse.issparse(table.members) else 4 * len(table.totals)
        self.block_rows = problem.block_rows(extra_row_bytes=row_bytes)
        n_terms = table.given_cell.size + table.members.size
        self.seconds = 4 * SECONDS_PER_MULTIPLY_ADD * n_terms * problem.n_genes

    def prepare(self) -> Multiply:
        table = self._table
        if not table.is_complete:
            table.complete(self._problem)
        means = np.empty(table.sums.shape, np.float32)
        self._means = np.divide(table.sums, table.totals[:, None], out=means)
        return partial(_mix, self._problem.context.device)

    def piece(self, rows: Block) -> tuple[Matrix, NDArray[np.float32]]:
        states, given_cell = _in_use(self._table.given_cell[rows.rows])
        return given_cell, self._means[states]


def _in_use(table: Matrix) -> tuple[Any, Matrix]:
    """Return the states that these rows have, and the rows with only those columns."""
    if not sparse.issparse(table):
        return slice(None), table
    states = np.unique(table.indices)
    # Products with a narrow dense table are several times quicker.
    return states, dense(table[:, states]) if len(states) <= _FEW_STATES else table[:, states]


def _sum_checked(genes: Any, states: Any, members: Matrix, values: Matrix) -> tuple[Any, Any]:
    return states, _sum(members, values if genes is None else values[:, genes], "cpu")


def _sum_block(targets: Source, device: Device, item: tuple[Block, Any, Matrix]) -> tuple[Any, Any]:
    block, states, members = item
    return states, _sum(members, targets.read(block), device)


def _sum(members: Matrix, values: Matrix, device: Device) -> Any:
    # Double precision: these sums run over thousands of cells.
    weights = members.T.astype(np.float64)
    weights = weights.tocsr() if sparse.issparse(weights) else weights
    return to_host(dense(to_device(weights, device) @ to_device(values, device)))


def _mix(device: Device, piece: tuple[Matrix, NDArray[np.float32]], _: Matrix) -> Any:
    given_cell, means = piece
    if (labels := _single_states(given_cell)) is not None:
        return to_device(means, device).take(to_device(labels, device), axis=0)
    return to_device(given_cell, device) @ to_device(means, device)


def _single_states(given_cell: Matrix) -> NDArray[np.intp] | None:
    """Return each cell's state if it has just one: copying its mean is quicker than a product."""
    held = given_cell != 0
    return held.nonzero()[1] if held.sum() == held.shape[0] else None
