"""The genes of each state: what tells that cell types share it, and what `transfer` takes along."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd

from ..matrix import Rows
from ..results import SIGNATURE_COLUMNS
from ..store import GeneIndex
from . import priors
from .within import Narrow

#: For each state, the indices of its genes and their effects in standard deviations of a cell.
Signatures = list[tuple[list[int], list[float]]]


def leading_genes(effects: Narrow) -> Signatures:
    """Keep the genes of each column of genes × states that carry it."""
    found = []
    for column in effects.T:
        genes = np.argsort(-np.abs(column), kind="stable")[: priors.SIGNATURE_GENES]
        genes = genes[np.abs(column[genes]) > 0.05 * np.abs(column[genes[0]])]
        found.append((genes.tolist(), column[genes].tolist()))
    return found


def signature_table(
    of_rows: Mapping[Any, Signatures], genes: GeneIndex | None, columns: Rows | None
) -> pd.DataFrame:
    """Lay out each group and level's signatures, whose indices are among these `columns`."""
    names = np.empty((0, 2)) if genes is None else np.column_stack([genes.symbols, genes.names])
    names = names if genes is None or columns is None else names[columns]
    rows = [
        (*key, str(state), *map(str, names[at]), effect)
        for key, own in of_rows.items()
        for state, (indices, effects) in enumerate(own, 1)
        for at, effect in zip(indices, effects, strict=True)
    ]
    return pd.DataFrame(rows, columns=list(SIGNATURE_COLUMNS)).astype(SIGNATURE_COLUMNS)


def shared_with(of_rows: Mapping[tuple[str, str], Signatures]) -> dict[Any, list[str]]:
    """Name, for each group and level, the other groups with a state of like genes."""
    by_level: dict[str, list[str]] = {}
    for group, level in of_rows:
        by_level.setdefault(level, []).append(group)
    found: dict[Any, list[str]] = {key: [] for key in of_rows}
    for level, groups in by_level.items():
        for one, other in combinations(groups, 2):
            alike = (_cosine(a, b) for a in of_rows[one, level] for b in of_rows[other, level])
            if max(alike, default=0) >= priors.SHARED_COSINE:
                found[one, level].append(other)
                found[other, level].append(one)
    return found


def _cosine(one: Any, other: Any) -> float:
    _, here, there = np.intersect1d(one[0], other[0], return_indices=True)
    lengths = np.linalg.norm(one[1]) * np.linalg.norm(other[1]) + 1e-30
    return float(np.take(one[1], here) @ np.take(other[1], there) / lengths)
