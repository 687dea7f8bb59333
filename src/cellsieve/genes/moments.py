"""Sums of expression over sets of cells, and the size of a difference between two sets."""

import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..matrix import Expression, Matrix
from ..results import SiftResult
from ..stats import Floats, group_sums
from ..store import Cells, MatrixRef

#: Named arrays whose last axis is the genes, so that strips can be joined.
Measures: TypeAlias = dict[str, Floats]

DESCRIBED = ("mean", "mean_rest", "share", "share_rest")
# A side that lacks a gene counts as one expressing cell, among at most this many.
_MAX_CELLS_IN_PSEUDOCOUNT = 100


def no_moments(n_groups: int, n_genes: int, *, weighted: bool = False) -> Floats:
    """Give the zeros that `add_moments` adds to: groups × genes × terms."""
    return np.zeros((n_groups, n_genes, 6 if weighted else 3))


def add_moments(sums: Floats, x: Matrix, group: NDArray[Any], weights: Any = None) -> None:
    """Add x, x² and x ≠ 0 by group, and with `weights` wx, w²x and w²x²."""
    group = group.astype(np.int32)
    weights = np.empty(0) if weights is None else weights.astype(np.float64)
    if sparse.issparse(x):
        from .moment_kernels import add_rows

        rows = x.tocsr()
        add_rows(rows.data, rows.indices, rows.indptr, group, weights, sums)
        return
    squares = np.square(x, dtype=np.float64)
    terms: list[tuple[Matrix, Floats | None]] = [(x, None), (squares, None), (x != 0, None)]
    if len(weights):
        terms += [(x, weights), (x, weights**2), (squares, weights**2)]
    for at, (values, each) in enumerate(terms):
        sums[:, :, at] += group_sums(values, group, len(sums), each)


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
