"""One pass over strips of genes, which serves every test of a run."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..compute import check_cancelled
from ..matrix import Matrix, copy_bytes, strip_pass
from ..stats import Codes, Mask
from ..store import MatrixRef, Run
from .comparisons import LabeledCells
from .equal_depth import name_numbers
from .labeled import Labeled
from .moments import EffectScale, Measures, join_strips
from .procedure import Procedure


@dataclass(frozen=True)
class Measured:
    """Each test's procedure and, unless that gives a reason to skip it, its measures."""

    procedures: dict[LabeledCells, Procedure]
    measures: dict[LabeledCells, Measures]
    scale: EffectScale
    normalized: bool


def measure_genes(
    labeled: Labeled,
    tests: list[LabeledCells],
    used: Mask,
    kind: type[Procedure],
    matrix: MatrixRef,
    run: Run,
    checkpoint: str,
) -> Measured:
    """Measure every gene of one matrix for each test. `used` marks the cells of all tests."""
    if kind.is_controlled:
        expression, scale, depths = labeled.expression_and_depths(matrix, used, run.context)
    else:
        (expression, scale), depths = labeled.expression(matrix, used, run.context), None
    position = (np.cumsum(used) - 1).astype(np.min_scalar_type(len(used)))
    procedures = {}
    for test in tests:
        check_cancelled()
        procedures[test] = kind(test, depths and depths[position[test.rows]])
    found = Measured(procedures, {}, scale, expression.normalize)
    if not (ready := {test: own for test, own in procedures.items() if not own.skip_reason}):
        return found

    work = [(position[test.rows], procedure) for test, procedure in ready.items()]
    # The labels may come from other data.
    labeled.cells.remember(checkpoint, work)
    run.reserve("Finding markers", copy_bytes(expression))
    strips, compute = strip_pass(
        partial(_measure_strip, work),
        expression,
        run.context,
        label="Testing genes",
        bytes_per_gene=max(procedure.bytes_per_gene for procedure in ready.values()),
        by_column=name_numbers(pd.Index(matrix.genes or labeled.cells.genes(matrix.layer).names)),
    )
    measured = run.checkpoints(checkpoint).resume(strips, compute, pack=_pack, unpack=_unpack)
    for test, own in zip(ready, zip(*measured, strict=True), strict=True):
        found.measures[test] = ready[test].pool(join_strips(list(own)), scale)
    return found


def _pack(measures: list[Measures]) -> dict[str, Any]:
    return {f"{n} {name}": each[name] for n, each in enumerate(measures) for name in each}


def _unpack(arrays: Mapping[str, Any]) -> list[Measures]:
    measures: dict[str, Measures] = defaultdict(dict)
    for entry, values in arrays.items():
        test, name = entry.split(" ", 1)
        measures[test][name] = values
    return list(measures.values())


def _measure_strip(
    tests: list[tuple[Codes, Procedure]], x: Matrix, genes: NDArray[np.uint32]
) -> list[Measures]:
    if len(tests) == 1 and len(tests[0][0]) == x.shape[0]:
        return [tests[0][1].measure(x, genes)]
    by_cell: Matrix = x.tocsr() if sparse.issparse(x) else np.ascontiguousarray(x)
    measures = []
    for rows, procedure in tests:
        check_cancelled()
        measures.append(procedure.measure(by_cell[rows], genes))
    return measures
