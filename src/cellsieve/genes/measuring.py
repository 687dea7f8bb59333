"""One pass over the data, which serves every test of a run."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..compute import check_cancelled
from ..matrix import Matrix, Source, copy_bytes, strip_pass
from ..stats import Codes, Mask, hashed
from ..store import MatrixRef, Run
from .comparisons import LabeledCells
from .controlled import Controlled
from .labeled import Labeled
from .moments import EffectScale, Measures, join_strips
from .procedure import Procedure
from .tally import row_pass

#: The rows of each test's cells in the matrix, and its procedure.
Work: TypeAlias = list[tuple[Codes, Procedure]]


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
    genes = hashed(pd.Index(matrix.genes or labeled.cells.genes(matrix.layer).names))
    given = work, expression, genes, run, checkpoint
    for test, measures in zip(ready, _by_cells(*given) or _by_genes(*given), strict=True):
        found.measures[test] = ready[test].pool(measures, scale)
    return found


def _by_cells(
    work: Work, source: Source, genes: NDArray[np.uint32], run: Run, checkpoint: str
) -> list[Measures]:
    """Measure in one pass over the rows, or give nothing for tests that cannot be."""
    tests = [(rows, own) for rows, own in work if isinstance(own, Controlled)]
    tallies = [(rows, own.tally) for rows, own in tests]
    if not tests or not (found := row_pass(tallies, source, genes, run.context.executor)):
        return []
    totals = [tally.zeros(len(genes)) for _, tally in tallies]
    for span in run.checkpoints(f"{checkpoint}-sums").resume(*found, pack=_pack, unpack=_unpack):
        for total, sums in zip(totals, span, strict=True):
            for name in total:
                total[name] += sums[name]
    return [own.from_sums(total) for (_, own), total in zip(tests, totals, strict=True)]


def _by_genes(
    work: Work, source: Source, genes: NDArray[np.uint32], run: Run, checkpoint: str
) -> list[Measures]:
    """Measure on strips of genes, from a transposed copy."""
    run.reserve("Finding markers", copy_bytes(source))
    strips, compute = strip_pass(
        partial(_measure_strip, work),
        source,
        run.context,
        label="Testing genes",
        bytes_per_gene=max(procedure.bytes_per_gene for _, procedure in work),
        by_column=genes,
    )
    measured = run.checkpoints(checkpoint).resume(strips, compute, pack=_pack, unpack=_unpack)
    return [join_strips(list(own)) for own in zip(*measured, strict=True)]


def _pack(measures: list[Measures]) -> dict[str, Any]:
    return {f"{n} {name}": each[name] for n, each in enumerate(measures) for name in each}


def _unpack(arrays: Mapping[str, Any]) -> list[Measures]:
    measures: dict[str, Measures] = defaultdict(dict)
    for entry, values in arrays.items():
        test, name = entry.split(" ", 1)
        measures[test][name] = values
    return list(measures.values())


def _measure_strip(tests: Work, x: Matrix, genes: NDArray[np.uint32]) -> list[Measures]:
    if len(tests) == 1 and len(tests[0][0]) == x.shape[0]:
        return [tests[0][1].measure(x, genes)]
    by_cell: Matrix = x.tocsr() if sparse.issparse(x) else np.ascontiguousarray(x)
    measures = []
    for rows, procedure in tests:
        check_cancelled()
        measures.append(procedure.measure(by_cell[rows], genes))
    return measures
