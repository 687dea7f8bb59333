"""Run the fits: a small one is a single task, and a large one is spread over the workers."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import Executor, Threads, require_memory
from ..decomposition import embed
from ..matrix import (
    Context,
    Expression,
    Matrix,
    Regrouped,
    Source,
    dense,
    map_rows,
    wilcoxon_scores,
)
from ..results import Design
from ..stats import count_discoveries
from ..store import Checkpoints
from .analysis import CaseResult, FitCells, FitResult, analyze
from .comparisons import FitPlan, Rows, too_small
from .params import MAX_SCANNED, HiddenParams
from .published import Scan

# A cell's float32 embedding, a float64 copy's worth of working space, and its design.
_BYTES_PER_COORDINATE = 16


@dataclass(frozen=True, eq=False)
class Inputs:
    """The matrices of all cells in the run: `rows` are those cells' rows in the data."""

    rows: Rows
    expression: Expression | Regrouped | None
    representation: Expression | Regrouped | None
    normalized: bool


def run_fits(
    plans: list[FitPlan],
    design: Design,
    inputs: Inputs,
    params: HiddenParams,
    ctx: Context,
    checkpoints: Checkpoints,
) -> Iterator[tuple[FitPlan, FitResult | str]]:
    """Yield each plan with its result, or with the reason why it has none, in a fixed order."""

    def job(plan: FitPlan) -> tuple[Rows, FitCells]:
        return np.searchsorted(inputs.rows, plan.rows()), FitCells.of(plan, design)

    fit = partial(_fit, inputs.expression, inputs.representation, params)
    executor = ctx.executor

    def compute(plans: list[FitPlan]) -> Iterator[FitResult | str]:
        n_spread = _count_spread(plans, inputs, params, executor)
        for plan in plans[:n_spread]:
            require_memory(
                _working_bytes(plan, params),
                f"The fit of {plan.n_cells:,} cells in the group {plan.group!r}",
                "Pass a finer groupby, a smaller n_pcs, or a mask_obs.",
            )
            yield fit(ctx, job(plan))
        if rest := plans[n_spread:]:
            task, jobs = partial(fit, ctx.within_task()), map(job, rest)
            yield from executor.map(task, jobs, label="Fitting", total=len(rest), device=ctx.device)

    # Largest first, so that no worker is left alone with a large fit at the end.
    plans = sorted(plans, key=lambda plan: -plan.n_cells)
    return zip(plans, checkpoints.resume(plans, compute, pack=_pack, unpack=_unpack), strict=True)


def _pack(result: FitResult | str) -> dict[str, Any]:
    if isinstance(result, str):
        return {"obstacle": result}
    scan = (result.scan.chosen, result.scan.criterion, list(result.scan.values.items()))
    rest = json.dumps([scan, list(map(asdict, result.case_results))], default=lambda x: x.item())
    return {"scores": result.scores, "rest": rest}


def _unpack(arrays: Mapping[str, Any]) -> FitResult | str:
    if "obstacle" in arrays:
        return str(arrays["obstacle"])
    (chosen, criterion, values), case_results = json.loads(str(arrays["rest"]))
    scan = Scan(chosen, criterion, dict(values))
    return FitResult(
        arrays["scores"], scan, tuple(CaseResult(**case_result) for case_result in case_results)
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
        is_too_large = _working_bytes(plan, params) > executor.task_bytes // 2
        if not (is_bottleneck or is_too_large or (can_share and len(plans) == 1)):
            return index
        cells_left -= plan.n_cells
    return len(plans)


def _working_bytes(plan: FitPlan, params: HiddenParams) -> int:
    return (
        _BYTES_PER_COORDINATE * plan.n_cells * min(params.n_components(plan.n_cells), MAX_SCANNED)
    )


def _fit(
    expression: Expression | Regrouped | None,
    representation: Expression | Regrouped | None,
    params: HiddenParams,
    ctx: Context,
    job: tuple[Rows, FitCells],
) -> FitResult | str:
    rows, arms = job
    n_cases = int(np.count_nonzero(arms.part >= 0))
    # The fit of one sample can be too small where its level is not.
    if skip_reason := too_small(n_cases, len(rows) - n_cases, params):
        return skip_reason
    n_components = params.n_components(len(rows))
    genes = None if expression is None else expression.select(rows=rows)
    if representation is not None:
        embedding = _first_columns(representation.select(rows=rows), n_components, ctx)
    else:
        assert genes is not None
        embedding = embed(genes, n_components, ctx, reduce=params.reduce).coordinates
    if not np.ptp(embedding, axis=0).any():
        return "its cells all have the same values"
    return analyze(embedding, arms, params, partial(_count_markers, genes, ctx))


def _first_columns(source: Source, most: int, ctx: Context) -> NDArray[np.float32]:
    width = min(most, source.shape[1])
    first = partial(_leading, width)
    return map_rows(
        source, first, replace(ctx, device="cpu"), width=width, label="Reading the embedding"
    )


def _leading(width: int, block: Matrix) -> tuple[Matrix]:
    return (dense(block)[:, :width],)


def _count_markers(
    genes: Source | None, ctx: Context, labelings: NDArray[np.bool_]
) -> NDArray[np.int64]:
    assert genes is not None
    scores = wilcoxon_scores(genes, labelings, ctx)
    # A gene that no cell expresses scores 0 throughout, and is no test to adjust for.
    return count_discoveries(scores[:, scores.any(axis=0)])
