"""`K·X` through a table of each state's mean: one pass to sum, one to subtract."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from cellsieve.compute import Block, Device, require_memory, to_device, to_host
from cellsieve.errors import InputError, count
from cellsieve.kernels import Inputs, States
from cellsieve.store import Matrix, Source, dense

from .matrices import check_weights, row_sums, scale_rows, select
from .product import SECONDS_PER_MULTIPLY_ADD, Job, Multiply, Product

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


class StatesProduct(Product):
    form = "states"

    def __init__(self, states: States, job: Job) -> None:
        self._job = job
        self._given_cell, self._members, self._sums = factors(states, job.inputs)
        require_memory(
            12 * len(self._sums) * job.n_genes,
            f"A table of {count(len(self._sums), 'state')} by {count(job.n_genes, 'gene')}",
            "Use fewer states, or fewer genes with mask_var=.",
        )
        row_bytes = 0 if sparse.issparse(self._members) else 4 * len(self._sums)
        self.block_rows = job.block_rows(extra_row_bytes=row_bytes)
        n_terms = self._given_cell.size + self._members.size
        self.seconds = 4 * SECONDS_PER_MULTIPLY_ADD * n_terms * job.n_genes

    def prepare(self) -> Multiply:
        job = self._job
        # The blocks' sizes bound the partial tables too: a block has no more labels than rows.
        blocks = job.target_blocks()
        items = ((block, *_in_use(self._members[block.rows])) for block in blocks)
        task = partial(_sum_block, job.targets, job.inputs.device)
        table = np.zeros((len(self._sums), job.n_genes))
        for states, sums in job.executor.map(
            task, items, label="Averaging states", total=len(blocks), device=job.inputs.device
        ):
            table[states] += sums
        table /= self._sums[:, None]
        self._means = table.astype(np.float32)
        return partial(_mix, job.inputs.device)

    def piece(self, rows: Block) -> tuple[Matrix, NDArray[np.float32]]:
        states, given_cell = _in_use(self._given_cell[rows.rows])
        return given_cell, self._means[states]


def _in_use(table: Matrix) -> tuple[Any, Matrix]:
    """Return the states that these rows have, and the rows with only those columns."""
    if not sparse.issparse(table):
        return slice(None), table
    states = np.unique(table.indices)
    # Products with a narrow dense table are several times quicker.
    return states, dense(table[:, states]) if len(states) <= _FEW_STATES else table[:, states]


def _sum_block(targets: Source, device: Device, item: tuple[Block, Any, Matrix]) -> tuple[Any, Any]:
    block, states, members = item
    # Double precision: these sums run over thousands of cells.
    weights = members.T.astype(np.float64)
    weights = weights.tocsr() if sparse.issparse(weights) else weights
    values = to_device(targets.read(block), device)
    return states, to_host(dense(to_device(weights, device) @ values))


def _mix(device: Device, piece: tuple[Matrix, NDArray[np.float32]], _: Matrix) -> Any:
    given_cell, means = piece
    return to_device(given_cell, device) @ to_device(means, device)
