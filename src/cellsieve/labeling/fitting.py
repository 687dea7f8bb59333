"""Run the fits: a small one is a single task, and a large one is spread over the workers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ..compute import ONE_BLAS_THREAD, Executor, Threads, require_memory, return_freed_memory
from ..matrix import Context, Depths, Expression
from ..results import Design
from ..store import Checkpoints
from .calibrated import fit_calibrated, fit_screen
from .comparisons import FitPlan, Rows, too_small
from .fit import FitInput, FitResult, Genes
from .params import MAX_SCANNED, HiddenParams
from .priors import MAX_CELLS
from .published import fit_published
from .screen import batches
from .shared import SharedCandidates
from .within import Narrow

# A cell's float32 embedding, a float64 copy's worth of working space, and its design.
_BYTES_PER_COORDINATE = 16
# About ten copies of the candidates' scores; and the design, depths and mixture of every cell.
_BYTES_A_LEARNING_CELL, _BYTES_A_CELL = 3200, 250
_MIN_SPREAD_CELLS = 10_000
_NONE_STORED = "no state is stored for it, or too few of its genes are here"

#: A fit's rows of the matrices that it lacks, its input, and whether it is a batch of a screen.
_Task: TypeAlias = tuple[Rows | None, FitInput, bool]


@dataclass(frozen=True, eq=False)
class Inputs:
    """The matrices of all cells in the run: `rows` are those cells' rows in the data."""

    rows: Rows
    expression: Genes | None
    depths: Depths | None
    representation: Genes | None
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

    # Matrices in memory go to each worker once, and a task names its rows of them.
    matrices = {"genes": inputs.expression, "representation": inputs.representation}
    whole = matrices if any(isinstance(each, Expression) for each in matrices.values()) else {}

    def task(batch: list[FitPlan]) -> _Task:
        plan = _joined(batch)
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
        if not whole:
            return None, _with_rows(data, matrices, own), len(batch) > 1
        return own, data, len(batch) > 1

    def fit_all(tasks: list[list[FitPlan]]) -> Iterator[list[FitResult]]:
        shared = _shared(plans, design, inputs, params) if tasks else None
        fit = partial(_fit, whole, shared, params)
        joined = list(map(_joined, tasks))
        n_spread = _count_spread(joined, inputs, params, ctx.executor)
        for batch, plan in zip(tasks[:n_spread], joined, strict=False):
            require_memory(
                _working_bytes(plan, params),
                f"The fit of {plan.n_cells:,} cells in the group {plan.group!r}",
                "Pass a finer groupby, a smaller n_pcs, or a mask_obs.",
            )
            yield fit(ctx, task(batch))
            return_freed_memory()
        if rest := tasks[n_spread:]:
            alone = partial(fit, ctx.within_task())
            yield from ctx.executor.map(alone, map(task, rest), label="Fitting", total=len(rest))

    def compute(missing: list[FitPlan]) -> Iterator[FitResult]:
        """A batch that was stopped halfway is fitted whole again, which gives the same results."""
        wanted = set(map(id, missing))
        tasks = [batch for batch in every if not wanted.isdisjoint(map(id, batch))]
        for results, batch in zip(fit_all(tasks), tasks, strict=True):
            yield from compress(results, (id(plan) in wanted for plan in batch))

    every = [[plan] for plan in plans]
    if params.fit == "per_level" and _learns_from_genes(inputs, params):
        every = batches(plans, inputs.depths, inputs.rows)
    # Largest first, so that no worker is left alone with a large fit at the end.
    every.sort(key=lambda batch: -_joined(batch).n_cells)
    plans = [plan for batch in every for plan in batch]
    results = checkpoints.resume(plans, compute, pack=FitResult.pack, unpack=FitResult.unpack)
    return zip(plans, results, strict=True)


def _joined(batch: list[FitPlan]) -> FitPlan:
    return replace(batch[0], case_sets=tuple(each for plan in batch for each in plan.case_sets))


def _learns_from_genes(inputs: Inputs, params: HiddenParams) -> bool:
    """Whether steps 1 and 2 are the default's, which fits can share."""
    return params.has_default_components and inputs.representation is None and inputs.stored is None


def _shared(
    plans: list[FitPlan], design: Design, inputs: Inputs, params: HiddenParams
) -> SharedCandidates | None:
    if not _learns_from_genes(inputs, params) or len({plan.group for plan in plans}) < 2:
        return None
    is_used = np.zeros(len(design), dtype=bool)
    for plan in plans:
        for rows in plan.controls, *(each.cases for each in plan.case_sets):
            is_used[rows] = True
    rows, group = np.flatnonzero(is_used[inputs.rows]), design.codes("group")[is_used]
    own = design.subset(is_used)
    return SharedCandidates.of(inputs.expression, inputs.depths, rows, own, group)


def _with_rows(data: FitInput, matrices: dict[str, Genes | None], rows: Any) -> FitInput:
    own: Any = {name: each and each.select(rows=rows) for name, each in matrices.items()}
    return replace(data, **own)


def _fit(
    whole: dict[str, Genes | None],
    shared: SharedCandidates | None,
    params: HiddenParams,
    ctx: Context,
    task: _Task,
) -> list[FitResult]:
    rows, data, is_batch = task
    n_cases = int(data.design.is_case.sum())
    # The fit of one sample can be too small where its level is not.
    if skip_reason := too_small(n_cases, len(data.design) - n_cases, params):
        return [FitResult(skip_reason=skip_reason)]
    if data.stored is not None and not data.stored.size:
        return [FitResult(skip_reason=_NONE_STORED)]
    further = None if shared is None else partial(shared.weights, ctx)
    data = replace(_with_rows(data, whole, rows), shared=further)
    if not params.is_calibrated:
        return [fit_published(data, params, ctx)]
    # Sums on one BLAS thread are the same on every executor.
    with ONE_BLAS_THREAD:
        return fit_screen(data, params, ctx) if is_batch else [fit_calibrated(data, params, ctx)]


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
    n_cells = plan.n_cells
    needed = _BYTES_A_LEARNING_CELL * min(n_cells, MAX_CELLS) + _BYTES_A_CELL * n_cells
    if params.has_default_components:
        return needed
    return needed + _BYTES_PER_COORDINATE * n_cells * min(params.n_components(n_cells), MAX_SCANNED)
