"""Input that SiFT has filtered, and whether that filter could have made the arms differ.

A filter that treats the cells of all samples alike leaves the samples exchangeable. One that
knows the design does not: with `target=` the controls are near their own neighbours, and taking
out a batch's mean pushes its case and control samples apart. An effect seen after such a filter
counts only if the unfiltered values show one too.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats

from ..stats import Floats, dense_codes, explained_share, group_means, one_hot
from ..store import Cells, MatrixRef, unfiltered_name
from .derivation import derives_from
from .design import Design
from .fingerprint import Change
from .pca import PcaResult
from .sift import SiftResult, nested_kernels

# A column belongs to the samples, not the cells, when they explain this share of its variance.
_SAMPLE_LEVEL = 0.5
_LEVEL = 0.05
_MAX_COLUMNS = 256


@dataclass(frozen=True)
class DesignLeakage:
    """Why a filter's output cannot be tested alone, and its input if the data still holds it."""

    reason: str
    unfiltered: MatrixRef | None


def find_leakage(
    cells: Cells, matrix: MatrixRef, design: Design, used: NDArray[np.bool_]
) -> DesignLeakage | None:
    """Follow `matrix` back through the filters that made it, to the first that knew the design."""
    filters = list(SiftResult.all(cells).values())
    reasons = cache(lambda result: _knows_design(result, design, used))
    leakage = None
    while filters:
        if components := PcaResult.behind(cells, matrix):
            matrix = components.input
            is_filtered = any(each.output.field == matrix.field for each in filters)
            if is_filtered and components.input_change(cells)[0] is Change.VALUES:
                reason = f"The components {components.key!r} are of a filter that has been replaced"
                return DesignLeakage(reason, None)
        result = next((each for each in filters if each.output.field == matrix.field), None)
        knowing = (each for each in filters if reasons(each))
        result = result or next(
            (each for each in knowing if derives_from(matrix, each, used)), None
        )
        if result is None:
            break
        filters.remove(result)
        source = None
        if result.holds_input:
            change, source = result.input_change(cells)
            source = None if change is Change.VALUES else source
        if reason := reasons(result):
            leakage = DesignLeakage(f"The filter {result.key!r} {reason}", source)
        if source is None:
            break
        matrix = source
    return leakage


def _knows_design(result: SiftResult, design: Design, used: NDArray[np.bool_]) -> str:
    if result.params["target"] is not None:
        return "compared cells with a target"
    for name in [*_names(result.kernel), *filter(None, [result.keep])]:
        # A store made by out= keeps the unfiltered embeddings under other names.
        is_moved = (
            "X" in result.fields
            and name is not None
            and unfiltered_name(name) in result.holder.keys("obsm")
        )
        stored = unfiltered_name(name) if name is not None and is_moved else name
        columns = None if stored is None else _columns(result.holder, stored, np.flatnonzero(used))
        if columns is None:
            return "used weights whose origin is not known"
        if _follows_design(columns, design, used):
            return f"used {name!r}, which follows the samples or the arms"
    return ""


def _names(kernel: Mapping[str, Any]) -> Iterator[str | None]:
    """Yield the annotations that a kernel read, and None for what cannot be known."""
    for each in nested_kernels(kernel):
        if each["name"] not in ("mapping", "knn", "distance"):
            yield None
        for option in ("on", "batch_key"):
            yield from map(str, np.ravel(each["options"].get(option, [])))


def _columns(cells: Cells, name: str, rows: NDArray[np.intp]) -> Any:
    """Return an annotation as numbers, labels as one column each; None if that cannot be done."""
    if name in cells.keys("obs"):
        column = cells.obs(name).iloc[rows]
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
            # Numbers may be amounts, or the names of batches.
            amounts = column.to_numpy(np.float64, na_value=np.nan)[:, None]
            if column.nunique() > _MAX_COLUMNS:
                return amounts
            return sparse.hstack(
                [amounts, one_hot(column.factorize(use_na_sentinel=False)[0])], format="csr"
            )
        return one_hot(column.factorize(use_na_sentinel=False)[0])
    if name in cells.keys("obsm") and cells.matrix(obsm=name).shape[1] <= _MAX_COLUMNS:
        return cells.matrix(obsm=name).take(rows)
    return None


def _follows_design(columns: Any, design: Design, used: NDArray[np.bool_]) -> bool:
    """Say whether some column is set by the sample, or differs between the levels in some group."""
    has_samples = design.has_samples
    samples = (design.codes("level") if design.sample is None else design.sample)[used]
    if (explained_share(columns, samples) > _SAMPLE_LEVEL).any():
        return True
    p_values = []
    group, level, pair = (design.codes(name)[used] for name in ("group", "level", "pair"))
    for rows in pd.Series(group).groupby(group).indices.values():
        means, first = columns[rows], np.arange(len(rows))
        if has_samples:
            first = np.unique(samples[rows], return_index=True)[1]
            means = _means(means, samples[rows])
        levels, pairs = level[rows][first], pair[rows][first]
        n_blocks = 1
        if has_samples and (pairs >= 0).any():
            means = means - one_hot(pairs) @ _means(means, pairs)
            n_blocks = len(set(pairs))
        taken = len(np.unique(levels)) - 1
        if taken and (left := len(levels) - n_blocks - taken) > 0:
            p_values.append(stats.beta.sf(explained_share(means, levels), taken / 2, left / 2))
    every = np.concatenate([[1.0], *p_values])
    return bool(every.min() * len(every) < _LEVEL)


def _means(columns: Any, labels: NDArray[Any]) -> Floats:
    return group_means(columns, dense_codes(labels))
