"""Run the fits: a small one is a single task, and a large one is spread over the workers."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ..compute import ONE_BLAS_THREAD, Executor, Threads, require_memory
from ..matrix import Context, Depths, Expression, Regrouped
from ..results import Design
from ..store import Checkpoints
from .calibrated import fit_calibrated
from .comparisons import FitPlan, Rows, too_small
from .fit import FitInput, FitResult
from .params import MAX_SCANNED, HiddenParams
from .published import fit_published
from .shared import shared_candidates
from .within import Narrow

# A cell's float32 embedding, a float64 copy's worth of working space, and its design.
_BYTES_PER_COORDINATE = 16
_MIN_SPREAD_CELLS = 10_000


@dataclass(frozen=True, eq=False)
class Inputs:
    """The matrices of all cells in the run: `rows` are those cells' rows in the data."""

    rows: Rows
    expression: Expression | Regrouped | None
    depths: Depths | None
    representation: Expression | Regrouped | None
    normalized: bool
    #: By the name of each group, the other groups' expression.
    ambient: dict[str, NDArray[np.float64]]
    #: The genes that were left out because some samples have not measured them.
    unmeasured: tuple[str, ...] = ()
    #: Whether the counts were drawn from binarised values, because the arms differ in depth.
    is_unbinarized: bool = False
    #: For each gene of `expression`, its place among the matrix's genes.
    columns: Rows | None = None
    #: By group and level, the effects of the stored states, where only those are to be tested.
    stored: Callable[[str, str], Narrow] | None = None


def run_fits(
    plans: list[FitPlan],
    design: Design,
    inputs: Inputs,
    params: HiddenParams,
    ctx: Context,
    checkpoints: Checkpoints,
) -> Iterator[tuple[FitPlan, FitResult]]:
    """Yield each plan with its result, in a fixed order."""

    def task(plan: FitPlan) -> tuple[Rows, FitInput]:
        """The matrices go to each worker once, so a task names only its rows of them."""
        rows = plan.rows()
        part = np.full(len(rows), -1, dtype=np.int32)
        for index, case_set in enumerate(plan.case_sets):
            part[np.searchsorted(rows, case_set.cases)] = index
        own, tested = (
            np.searchsorted(inputs.rows, rows),
            tuple(each.test for each in plan.case_sets),
        )
        depths = None if inputs.depths is None else inputs.depths[own]
        ambient = inputs.ambient.get(plan.group)
        data = FitInput(design.subset(rows), part, tested, None, depths, None, ambient)
        if inputs.stored is not None:
            data = replace(data, stored=inputs.stored(plan.group, plan.case_sets[0].level))
        return own, data

    executor, every = ctx.executor, plans

    def compute(plans: list[FitPlan]) -> Iterator[FitResult]:
        shared = _shared(every, design, inputs, params, ctx) if plans else None
        fit = partial(_fit, inputs.expression, inputs.representation, shared, params)
        n_spread = _count_spread(plans, inputs, params, executor)
        for plan in plans[:n_spread]:
            require_memory(
                _working_bytes(plan, params),
                f"The fit of {plan.n_cells:,} cells in the group {plan.group!r}",
                "Pass a finer groupby, a smaller n_pcs, or a mask_obs.",
            )
            yield fit(ctx, task(plan))
        if rest := plans[n_spread:]:
            whole, tasks = partial(fit, ctx.within_task()), map(task, rest)
            yield from executor.map(whole, tasks, label="Fitting", total=len(rest))

    # Largest first, so that no worker is left alone with a large fit at the end.
    plans = sorted(plans, key=lambda plan: -plan.n_cells)
    results = checkpoints.resume(plans, compute, pack=FitResult.pack, unpack=FitResult.unpack)
    return zip(plans, results, strict=True)


def _shared(
    plans: list[FitPlan], design: Design, inputs: Inputs, params: HiddenParams, ctx: Context
) -> Narrow | None:
    is_default = params.is_calibrated and params.reduce == "pca" and params.n_pcs == "auto"
    if not is_default or inputs.representation is not None or inputs.stored is not None:
        return None
    if len({plan.group for plan in plans}) < 2:
        return None
    is_used = np.zeros(len(design), dtype=bool)
    for plan in plans:
        for rows in plan.controls, *(each.cases for each in plan.case_sets):
            is_used[rows] = True
    rows, group = np.flatnonzero(is_used[inputs.rows]), design.codes("group")[is_used]
    own = design.subset(is_used)
    return shared_candidates(inputs.expression, inputs.depths, rows, own, group, ctx)


def _fit(
    expression: Expression | Regrouped | None,
    representation: Expression | Regrouped | None,
    shared: Narrow | None,
    params: HiddenParams,
    ctx: Context,
    task: tuple[Rows, FitInput],
) -> FitResult:
    rows, data = task
    n_cases = int(data.design.is_case.sum())
    # The fit of one sample can be too small where its level is not.
    if skip_reason := too_small(n_cases, len(rows) - n_cases, params):
        return FitResult(skip_reason=skip_reason)
    if data.stored is not None and not data.stored.size:
        return FitResult(skip_reason="no state is stored for it, or too few of its genes are here")
    genes, given = (
        None if each is None else each.select(rows=rows) for each in (expression, representation)
    )
    strategy = fit_calibrated if params.is_calibrated else fit_published
    # Sums on one BLAS thread are the same on every executor.
    with ONE_BLAS_THREAD if params.is_calibrated else nullcontext():
        return strategy(
            replace(data, genes=genes, representation=given, shared=shared), params, ctx
        )


def _count_spread(
    plans: list[FitPlan], inputs: Inputs, params: HiddenParams, executor: Executor
) -> int:
    """Count the leading plans that are too large for a task, or would keep the others waiting."""
    # Each pass on a cluster would send data that is in memory to the workers all over again.
    can_share = isinstance(executor, Threads) or not isinstance(inputs.expression, Expression)
    cells_left = sum(plan.n_cells for plan in plans)
    for index, plan in enumerate(plans):
        is_bottleneck = can_share and plan.n_cells * executor.n_workers > 1.25 * cells_left
        is_bottleneck |= can_share and len(plans) == 1
        # The default makes dozens of passes, which only a large fit gains from spreading.
        is_bottleneck &= not params.is_calibrated or plan.n_cells > _MIN_SPREAD_CELLS
        if not (is_bottleneck or _working_bytes(plan, params) > executor.task_bytes // 2):
            return index
        cells_left -= plan.n_cells
    return len(plans)


def _working_bytes(plan: FitPlan, params: HiddenParams) -> int:
    return (
        _BYTES_PER_COORDINATE * plan.n_cells * min(params.n_components(plan.n_cells), MAX_SCANNED)
    )
