"""Sums of expression over sets of cells, and the size of a difference between two sets."""

import math
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..matrix import Expression, Matrix
from ..results import SiftResult
from ..stats import Floats
from ..store import Cells, MatrixRef

#: Named arrays whose last axis is the genes, so that strips can be joined.
Measures: TypeAlias = dict[str, Floats]

DESCRIBED = ("mean", "mean_rest", "share", "share_rest")
# A side that lacks a gene counts as one expressing cell, among at most this many.
_MAX_CELLS_IN_PSEUDOCOUNT = 100


def no_moments(n_groups: int, n_genes: int) -> Floats:
    """Give the zeros that `add_moments` adds to: groups × genes × terms."""
    return np.zeros((n_groups, n_genes, 3))


def add_moments(sums: Floats, x: Matrix, group: NDArray[Any]) -> None:
    """Add x, x² and x ≠ 0 by group. A group of −1 is left out."""
    from .moment_kernels import add_rows

    add_rows(*entries_of(x), group.astype(np.int32), sums)


def entries_of(x: Matrix) -> tuple[Any, Any, Any]:
    """Give the values, columns and row starts that the compiled loops take."""
    if not sparse.issparse(x):
        return np.ravel(x), np.empty(0, np.uint32), np.arange(len(x) + 1) * x.shape[1]
    rows = x.tocsr()
    columns = rows.indices.astype(np.int32, copy=False).view(np.uint32)
    return rows.data, columns, rows.indptr.astype(np.int64)


def moment_sums(x: Matrix, group: NDArray[Any], n_groups: int) -> Floats:
    """Sum x, x² and x ≠ 0 by group: terms × groups × genes."""
    sums = no_moments(n_groups, x.shape[1])
    add_moments(sums, x, group)
    return by_term(sums)


def by_term(sums: Floats) -> Floats:
    """Turn what `add_moments` has added up into terms × groups × genes."""
    return np.ascontiguousarray(sums.transpose(2, 0, 1))


def describe(x: Matrix, chosen: NDArray[np.bool_]) -> Measures:
    """Give each gene's mean, share of non-zero cells and cells, among the chosen and the rest."""
    return described(moment_sums(x, chosen, 2), chosen)


def described(moments: Floats, chosen: NDArray[np.bool_]) -> Measures:
    """Give what `describe` does, from the `moment_sums` of the rest and the chosen."""
    n_chosen = np.count_nonzero(chosen)
    sizes = np.maximum([[len(chosen) - n_chosen], [n_chosen]], 1)
    (mean_rest, mean), _, (share_rest, share) = moments / sizes
    found = dict(zip(DESCRIBED, (mean, mean_rest, share, share_rest), strict=True))
    return found | {"sizes": np.repeat(sizes[::-1], len(mean), axis=1).astype(np.float64)}


def join_strips(strips: list[Measures]) -> Measures:
    """Put the measures of consecutive strips of genes side by side."""
    return {name: np.concatenate([strip[name] for strip in strips], axis=-1) for name in strips[0]}


def pack(tests: list[Measures]) -> dict[str, Any]:
    """Name the arrays of several tests apart, for a checkpoint."""
    return {f"{n} {name}": each[name] for n, each in enumerate(tests) for name in each}


def unpack(arrays: Mapping[str, Any]) -> list[Measures]:
    """Undo `pack`."""
    tests: dict[str, Measures] = defaultdict(dict)
    for entry, values in arrays.items():
        test, name = entry.split(" ", 1)
        tests[test][name] = values
    return list(tests.values())


@dataclass(frozen=True)
class EffectScale:
    """How two means become an effect. `log_base` is None for values that are not logs."""

    log_base: float | None

    @classmethod
    def of(cls, cells: Cells, expression: Expression, matrix: MatrixRef) -> "EffectScale":
        """Residuals and scaled values have no fold change, even when shifted to be positive."""
        if expression.normalize:
            return cls(math.e)
        if expression.signed or SiftResult.behind(cells, matrix):
            return cls(None)
        return cls(
            float(("log1p" in cells.keys("uns") and cells.uns("log1p").get("base")) or math.e)
        )

    @property
    def unit(self) -> str:
        return "difference of means" if self.log_base is None else "log2 fold change"

    def effect(self, mean: Floats, mean_rest: Floats, sizes: Floats) -> Floats:
        """Give scanpy's log2 fold change of logged values, or else the difference.

        Where one side lacks a gene, both get a pseudocount by that side's number of cells.
        """
        if self.log_base is None:
            return mean - mean_rest
        logs = np.stack([mean, mean_rest]) * np.log(self.log_base)
        lacking = (logs <= 0) / np.minimum(sizes, _MAX_CELLS_IN_PSEUDOCOUNT)
        pseudocount = lacking.max(axis=0) + 1e-9
        # log(expm1(m) + pseudocount), written so that counts used as stored cannot overflow.
        top, bottom = logs + np.log(pseudocount * np.exp(-logs) - np.expm1(-logs))
        return np.asarray((top - bottom) / np.log(2))
