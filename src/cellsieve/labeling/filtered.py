"""Input that SiFT has filtered, and whether that filter could have made the arms differ.

A filter that treats the cells of all samples alike leaves the samples exchangeable. One that
knows the design does not: with `target=` the controls are near their own neighbours, and taking
out a batch's mean pushes its case and control samples apart. An effect seen after such a filter
counts only if the unfiltered values show one too.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse, stats

from ..store import Cells
from .design import codes, sample_codes
from .loading import Reading

# A column belongs to the samples, not the cells, when they explain this share of its variance.
_SAMPLE_LEVEL = 0.5
_LEVEL = 0.05
_MOST_COLUMNS = 256


@dataclass(frozen=True)
class Doubt:
    """Why a filter's output cannot be tested alone, and its input if the data still holds it."""

    reason: str
    unfiltered: Reading | None


def doubt_about(
    cells: Cells, reading: Reading, design: pd.DataFrame, used: NDArray[np.bool_], has_samples: bool
) -> Doubt | None:
    """Follow `reading` back through the filters that made it, to the first that knew the design."""
    records = {str(record["fields"][0]): record for record in cells.results("sift").values()}
    doubt = None
    while record := records.pop(_field(reading), None):
        source = _input_of(record, reading, cells)
        if reason := _knows_design(cells, record, design, used, has_samples):
            doubt = Doubt(f"The filter {record['key']!r} {reason}", source)
        if source is None:
            break
        reading = source
    return doubt


def _field(reading: Reading) -> str:
    if reading.obsm is not None:
        return f"obsm/{reading.obsm}"
    return "X" if reading.layer is None else f"layers/{reading.layer}"


def _input_of(record: Mapping[str, Any], result: Reading, cells: Cells) -> Reading | None:
    params = record["params"]
    source = Reading(params["layer"], params["obsm"], params["normalize"], result.genes)
    slot, _, name = _field(source).partition("/")
    is_there = name in cells.keys("obsm" if slot == "obsm" else "layers") if name else cells.has_x
    if not is_there or "X" in record["fields"] or _field(source) == _field(result):
        return None
    if "genes" in record:
        return replace(source, genes=cells.var_names.isin(record["genes"]))
    return source


def _knows_design(
    cells: Cells,
    record: Mapping[str, Any],
    design: pd.DataFrame,
    used: NDArray[np.bool_],
    has_samples: bool,
) -> str:
    if record["params"]["target"] is not None:
        return "compared cells with a target"
    for name in _names(record["params"]["kernel"]):
        columns = None if name is None else _columns(cells, name, np.flatnonzero(used))
        if columns is None:
            return "used weights whose origin is not known"
        if _follows_design(columns, design[used], has_samples):
            return f"used {name!r}, which follows the samples or the arms"
    return ""


def _names(kernel: Mapping[str, Any]) -> Iterator[str | None]:
    """Yield the annotations that a kernel read, and None for what cannot be known."""
    if kernel["name"] not in ("mapping", "knn", "distance"):
        yield None
        return
    options = kernel["options"]
    for option in ("on", "batch_key"):
        yield from map(str, np.ravel(options.get(option, [])))
    if "within" in options:
        yield from _names(options["within"])


def _columns(cells: Cells, name: str, rows: NDArray[np.intp]) -> Any:
    """Return an annotation as numbers, labels as one column each; None if that cannot be done."""
    if name in cells.keys("obs"):
        column = cells.obs(name).iloc[rows]
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 2:
            # Numbers may be amounts, or the names of batches.
            amounts = column.to_numpy(np.float64, na_value=np.nan)[:, None]
            if column.nunique() > _MOST_COLUMNS:
                return amounts
            return sparse.hstack([amounts, _members(column.to_numpy())], format="csr")
        return _members(column.factorize(use_na_sentinel=False)[0])
    if name in cells.keys("obsm") and cells.matrix(obsm=name).shape[1] <= _MOST_COLUMNS:
        return cells.matrix(obsm=name).take(rows)
    return None


def _members(labels: NDArray[Any]) -> sparse.csr_array:
    own = pd.factorize(labels, use_na_sentinel=False)[0]
    return sparse.csr_array((np.ones(len(own)), own, np.arange(len(own) + 1)))


def _follows_design(columns: Any, design: pd.DataFrame, has_samples: bool) -> bool:
    """Say whether some column is set by the sample, or differs between the levels in some group."""
    samples = sample_codes(design)
    if (_explained(columns, samples) > _SAMPLE_LEVEL).any():
        return True
    p_values = []
    group, level, pair = (codes(design, name) for name in ("group", "level", "pair"))
    for rows in pd.Series(group).groupby(group).indices.values():
        means, first = columns[rows], np.arange(len(rows))
        if has_samples:
            first = np.unique(pd.factorize(samples[rows])[0], return_index=True)[1]
            means = _means(means, samples[rows])
        levels, pairs = level[rows][first], pair[rows][first]
        n_blocks = 1
        if has_samples and (pairs >= 0).any():
            means = means - _members(pairs) @ _means(means, pairs)
            n_blocks = len(set(pairs))
        taken = len(np.unique(levels)) - 1
        if taken and (left := len(levels) - n_blocks - taken) > 0:
            p_values.append(stats.beta.sf(_explained(means, levels), taken / 2, left / 2))
    every = np.concatenate([[1.0], *p_values])
    return bool(every.min() * len(every) < _LEVEL)


def _means(columns: Any, labels: NDArray[Any]) -> Any:
    members = _members(labels)
    return sparse.diags_array(1 / members.sum(axis=0)) @ (members.T @ columns)


def _explained(columns: Any, labels: NDArray[Any]) -> NDArray[np.float64]:
    """Return the share of each column's variance that lies between the labels."""
    columns = columns.astype(np.float64, copy=False)
    offset = columns.sum(axis=0) ** 2 / len(labels)
    between = _members(labels).sum(axis=0) @ _means(columns, labels) ** 2 - offset
    total = (columns**2).sum(axis=0) - offset
    return np.asarray(between / np.where(total > 1e-9 * offset, total, np.inf))
