"""Check the matrices that a run needs, announce the work, and lay them out for the fits."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import Executor
from ..errors import InputError, count
from ..store import Cells, Expression, Normalize, Run, load_expression
from .comparisons import FitPlan
from .design import codes, sample_codes
from .eligibility import Eligibility
from .fitting import Inputs
from .nmf import MOST_ROUNDS
from .options import Method
from .pca import MOST_GENES_IN_GRAM
from .regrouping import regroup

# The pace of one core, for the estimate that is printed before long work.
_BYTES_A_SECOND = 250e6
_GRAM_PRODUCTS_A_SECOND = 6e10
_CELLS_SCORED_A_SECOND = 3e4
_USUAL_KRYLOV_ROUNDS = 8


@dataclass(frozen=True)
class Reading:
    """What a run reads: `X`, a layer or an `obsm`, and which of its genes."""

    layer: str | None
    obsm: str | None
    normalize: Normalize
    genes: NDArray[np.bool_] | None


def load_inputs(
    cells: Cells,
    run: Run,
    reading: Reading,
    design: pd.DataFrame,
    eligibility: Eligibility,
    plans: list[FitPlan],
    method: Method,
    executor: Executor,
) -> Inputs:
    """Read the data twice, to check and to regroup it, and leave out nearly empty cells."""
    layer, normalize, genes = reading.layer, reading.normalize, reading.genes
    if genes is not None and not method.reads_expression:
        raise InputError(
            f"use_rep={method.use_rep!r} supplies the embedding, so mask_var would do nothing. "
            "Pass one of the two."
        )
    chosen, rows = eligibility.mask.copy(), np.flatnonzero(eligibility.mask)
    kind = _kind_of_cell(design)[rows]
    expression = representation = None
    normalized = False
    if method.use_rep is not None:
        _check_width(cells, method)
        values = load_expression(cells, executor, run.scratch, obsm=method.use_rep, rows=chosen)
        if not method.reads_expression:
            _announce(run, values, values.shape[1], plans, method, executor)
        representation, _ = regroup(values, None, kind, executor, run.scratch)
    if method.reads_expression:
        values = load_expression(
            cells, executor, run.scratch, layer=layer, normalize=normalize, rows=chosen
        )
        if values.signed and method.reduce == "nmf":
            raise InputError(
                "reduce='nmf' needs values that are not negative, and these are scaled or "
                "filtered. Pass reduce='pca', or a layer of counts."
            )
        columns = None if genes is None else np.flatnonzero(genes)
        width = values.shape[1] if columns is None else len(columns)
        _announce(run, values, width, plans, method, executor)
        expression, n_genes = regroup(values, columns, kind, executor, run.scratch)
        normalized = values.normalize
        if method.use_rep is None:
            eligibility.leave_out_nearly_empty(rows, n_genes, values.shape[1])
    return Inputs(rows, expression, representation, run.scratch, normalized)


def _kind_of_cell(design: pd.DataFrame) -> NDArray[np.int64]:
    """Rank the cells so that each group's controls lie together, and so does each case sample."""
    keys = sample_codes(design), ~design["is_control"].to_numpy(), codes(design, "group")
    return np.argsort(np.lexsort(keys))


def _check_width(cells: Cells, method: Method) -> None:
    width = cells.matrix(obsm=method.use_rep).shape[1]
    if (method.fixed_pcs or 0) > width:
        raise InputError(
            f"n_pcs={method.fixed_pcs} is more than the {width} columns of "
            f"obsm[{method.use_rep!r}]. Pass at most {width}."
        )


def _announce(
    run: Run,
    values: Expression,
    n_genes: int,
    plans: list[FitPlan],
    method: Method,
    executor: Executor,
) -> None:
    n_bytes, n_cells = int(values.row_bytes().sum()), values.shape[0]
    n_fitted = sum(plan.n_cells for plan in plans)
    pass_seconds = n_bytes / n_cells / _BYTES_A_SECOND
    cell_seconds = 1 / _CELLS_SCORED_A_SECOND + (4 * pass_seconds if method.n_pcs == "de" else 0)
    if method.reduce == "nmf":
        cell_seconds += MOST_ROUNDS * 2 * pass_seconds
    elif method.use_rep is None and n_genes <= MOST_GENES_IN_GRAM:
        cell_seconds += 2 * pass_seconds + n_genes**2 / _GRAM_PRODUCTS_A_SECOND
    elif method.use_rep is None:
        cell_seconds += (2 + _USUAL_KRYLOV_ROUNDS) * pass_seconds
    # The "de" scan keeps each fit's cells a second time, gene by gene.
    n_copies = (not values.in_memory) + (n_fitted / n_cells if method.n_pcs == "de" else 0)
    run.plan(
        f"HiDDEN on {n_cells:,} cells in {count(len(plans), 'fit')}",
        n_blocks=len(values.blocks(executor)),
        seconds=(n_cells * pass_seconds + n_fitted * cell_seconds) / executor.n_workers,
        result_bytes=9 * n_cells,
        scratch_bytes=int(n_copies * n_bytes),
    )
