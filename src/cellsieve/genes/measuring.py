"""One pass over the data, which serves every test of a run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from ..compute import check_cancelled
from ..matrix import Matrix, Source, copy_bytes, strip_pass
from ..stats import Codes, Mask, hashed
from ..store import MatrixRef, Run
from .comparisons import LabeledCells
from .controlled import Controlled
from .labeled import Labeled
from .moments import EffectScale, Measures, join_strips, pack, unpack
from .procedure import OnStrips, Procedure
from .tallying import tally_pass


@dataclass(frozen=True)
class Measured:
    """Each test's procedure and, unless that gives a reason to skip it, its measures."""

    procedures: dict[LabeledCells, Procedure]
    #: The pass runs as these are taken, so that a screen's measures are never all held.
    measures: Iterator[tuple[LabeledCells, Measures]]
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

    def measures() -> Iterator[tuple[LabeledCells, Measures]]:
        if not (ready := {test: own for test, own in procedures.items() if not own.skip_reason}):
            return
        work: list[tuple[Codes, Any]] = [(position[test.rows], own) for test, own in ready.items()]
        # The labels may come from other data.
        labeled.cells.remember(checkpoint, (work, depths))
        found: Iterator[Measures]
        if kind is Controlled:
            genes = hashed(pd.Index(matrix.genes or labeled.cells.genes(matrix.layer).names))
            tallies = [(rows, own.tally) for rows, own in work]
            sums = tally_pass(tallies, expression, depths, genes, run, checkpoint)
            found = (own.from_sums(each) for (_, own), each in zip(work, sums, strict=True))
        else:
            found = _on_strips(work, expression, run, checkpoint)
        for (test, own), each in zip(ready.items(), found, strict=True):
            yield test, own.pool(each, scale)

    return Measured(procedures, measures(), scale, expression.normalize)


def _on_strips(
    work: list[tuple[Codes, OnStrips]], source: Source, run: Run, checkpoint: str
) -> Iterator[Measures]:
    """Measure for the paper's tests, from a transposed copy."""
    run.reserve("Finding markers", copy_bytes(source))
    strips, compute = strip_pass(
        partial(_measure_strip, work),
        source,
        run.context,
        label="Testing genes",
        bytes_per_gene=max(procedure.bytes_per_gene for _, procedure in work),
    )
    measured = run.checkpoints(checkpoint).resume(strips, compute, pack=pack, unpack=unpack)
    return (join_strips(list(own)) for own in zip(*measured, strict=True))


def _measure_strip(tests: list[tuple[Codes, OnStrips]], x: Matrix) -> list[Measures]:
    if len(tests) == 1 and len(tests[0][0]) == x.shape[0]:
        return [tests[0][1].measure(x)]
    by_cell: Matrix = x.tocsr() if sparse.issparse(x) else np.ascontiguousarray(x)
    measures = []
    for rows, procedure in tests:
        check_cancelled()
        measures.append(procedure.measure(by_cell[rows]))
    return measures
