"""From the names in `removed=` and `kept=` to signals on a sample of cells."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from itertools import combinations_with_replacement
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from ..compute import Block
from ..errors import InputError, count, not_found
from ..matrix import Expression, dense
from ..store import Cells, gene_mask
from .variance import Signal, Values, center, components, shared_components, variances

#: One name or several: `obs` columns, `obsm` keys, boolean `var` columns or genes.
Names: TypeAlias = str | Iterable[str]

REST = "the other structure"
SUBTRACTED = "the kernel's signal"

# As in `Mapping`, a few distinct numbers are the names of groups.
_MAX_LEVELS = 15
_KNOTS = 8
_MAX_CURVED_COLUMNS = 3
_MAX_COLUMNS = 50
_MAX_PROGRAMS = 10
_VARIABLE_GENES = 2000
_CELLS_A_COLUMN = 5
_BACKFITS = 3
# The share of the variance along some genes at which they begin to be, and wholly are, a
# column's own programme.
_PROGRAM_SHARES = 0.2, 0.4
# The same for a pattern's variance, over the largest that shuffled genes give.
_NOISE_RATIOS = 1.0, 1.5
_ROUNDING = 1e-6


def names_of(names: Names | None, option: str) -> list[str]:
    """Return the names as a list, each once."""
    if names is None:
        return []
    listed = [names] if isinstance(names, str) or not isinstance(names, Iterable) else list(names)
    if isinstance(names, Mapping) or not all(isinstance(name, str) for name in listed):
        raise InputError(
            f"{option} takes names: obs columns, obsm keys, boolean var columns or genes. "
            "Put values of your own in obs or obsm, and pass their name."
        )
    return list(dict.fromkeys(map(str, listed)))


def read_signals(
    cells: Cells,
    names: list[str],
    option: str,
    layer: str | None,
    expression: Callable[[], Expression],
    rng: np.random.Generator,
) -> list[Signal]:
    """Make a signal of each column or embedding, and one of all the single genes together."""
    obs, obsm, var = cells.keys("obs"), cells.embeddings(), cells.var_keys(layer)
    known = cells.genes(layer)

    def of_genes(name: str, columns: Any) -> Signal:
        values = dense(expression().select(columns=columns).read(Block(0, cells.n_obs)))
        return Signal.of_columns(name, shared_components(center(values), _MAX_PROGRAMS, rng))

    signals, genes = [], []
    for name in names:
        if option == "keep":
            signals.append(Signal.of_labels(name, cells.obs(name)))
        elif name in obs:
            signals.append(replace(_of_column(name, cells.obs(name)), is_column=True))
        elif name in obsm:
            points = dense(cells.matrix(obsm=name).read(Block(0, cells.n_obs)))
            signals.append(_of_embedding(name, points.astype(np.float64), rng))
        elif name in var:
            signals.append(of_genes(name, gene_mask(cells, name, option, layer=layer)))
        else:
            genes.append(name)
    if genes:
        if not any(gene in known for gene in genes):
            what = "obs column, obsm entry, var column or gene"
            raise not_found(what, genes[0], [*obs, *obsm, *var, *known.symbols])
        name = genes[0] if len(genes) == 1 else f"{genes[0]} and {count(len(genes) - 1, 'gene')}"
        signals.append(of_genes(name, known.find(genes)))

    for signal in signals:
        if signal.dof[1] < 2:
            raise InputError(
                f"{option}={signal.name!r} is known for {count(signal.basis.shape[0], 'cell')} of "
                f"the {cells.n_obs:,} looked at, with too few alike to measure it. Name "
                "something that cells share, or raise n_cells."
            )
    return signals


def _of_column(name: str, column: pd.Series) -> Signal:
    if not pd.api.types.is_numeric_dtype(column) or column.nunique() <= _MAX_LEVELS:
        return Signal.of_labels(name, column)
    # A line that may bend at each knot, since expression seldom follows pseudotime straight.
    values = column.to_numpy(np.float64, na_value=np.nan)
    values = np.where(np.isfinite(values), values, np.nan)
    n_knots = int(np.clip(len(values) // _CELLS_A_COLUMN, 2, _KNOTS))
    knots = np.unique(np.nanquantile(values, np.linspace(0, 1, n_knots)))
    hats = [np.interp(values, knots, heights) for heights in np.eye(len(knots))]
    return Signal.of_columns(name, np.column_stack(hats))


def _of_embedding(name: str, points: Values, rng: np.random.Generator) -> Signal:
    known = np.isfinite(points).all(axis=1)
    limit = max(1, min(_MAX_COLUMNS, int(known.sum()) // _CELLS_A_COLUMN))
    if not known.any():
        return Signal.of_columns(name, points)
    columns = center(points[known])
    if columns.shape[1] > limit:
        columns = components(columns, limit, rng)
    elif columns.shape[1] <= _MAX_CURVED_COLUMNS:
        # A map or a circle: expression is a curved surface over it.
        terms = [
            columns[:, axes].prod(axis=1)
            for degree in (1, 2, 3)
            for axes in combinations_with_replacement(range(columns.shape[1]), degree)
        ]
        columns = np.column_stack(terms[:limit])
    whole = np.full((len(points), columns.shape[1]), np.nan)
    whole[known] = columns
    return Signal.of_columns(name, whole)


def subtracted_signal(before: Values, after: Values, rng: np.random.Generator) -> Signal:
    """Take the main patterns of `K·X` as the signal of a kernel that names none."""
    genes = _variable(before)
    averaged = before[:, genes] - after[:, genes]
    limit = max(1, min(_MAX_COLUMNS, len(before) // _CELLS_A_COLUMN, len(genes) // 2))
    return Signal.of_columns(SUBTRACTED, shared_components(averaged, limit, rng))


def other_structure(before: Values, known: list[Signal], rng: np.random.Generator) -> Signal:
    """Take the main patterns that the `known` signals do not explain as the biology to keep."""
    rest = without(before[:, _variable(before)], known)
    return Signal.of_columns(REST, components(rest, _n_programs(before), rng))


def with_programs(
    before: Values, removed: list[Signal], kept: list[Signal], rng: np.random.Generator
) -> list[Signal]:
    """Widen each removed `obs` column to the gene programmes for which it stands.

    A phase is a coarse reading of the cycle, and the same genes go on varying together within it.
    So a pattern that is left over belongs to a column if, along the same genes, the column
    explains a good part of the variance. A donor's mean has no such claim on the cell types.
    """
    if not any(signal.is_column for signal in removed):
        return removed
    values = before[:, _variable(before)]
    rest = without(values.copy(), [*removed, *kept])
    if variances(rest).sum() <= _ROUNDING * variances(values).sum():
        return removed
    scores = components(rest, _n_programs(before), rng)
    noise = variances(components(rng.permuted(rest, axis=0), 1, rng))[0]
    # Every weight here fades to zero, so that no verdict jumps with the seed or a few cells.
    above_noise = np.sqrt(np.interp(variances(scores) / noise, _NOISE_RATIOS, (0, 1)))
    factors = above_noise / np.linalg.norm(scores, axis=0)
    loadings = rest.T @ scores
    along = values @ (loadings / np.linalg.norm(loadings, axis=0)) * factors
    widened = []
    for signal in removed:
        if signal.is_column:
            others = [each for each in (*removed, *kept) if each is not signal]
            ratios, directions = np.linalg.eigh(signal.scatter_in(without(along.copy(), others)))
            weights = np.interp(1 - 1 / (1 + ratios.clip(min=0)), _PROGRAM_SHARES, (0, 1))
            patterns = (scores * factors) @ (directions * np.sqrt(weights))
            signal = signal.widened(patterns[:, weights > 0])
        widened.append(signal)
    return widened


def without(values: Values, signals: list[Signal]) -> Values:
    """Take the signals out of `values`, in place."""
    # Signals overlap, so one round leaves a little of the first.
    for _ in range(_BACKFITS if len(signals) > 1 else 1):
        for signal in signals:
            signal.subtract_from(values)
    return center(values)


def _n_programs(values: Values) -> int:
    return max(1, min(_MAX_PROGRAMS, len(values) // _CELLS_A_COLUMN))


def _variable(centered: Values) -> Any:
    return np.sort(np.argsort(variances(centered), kind="stable")[-_VARIABLE_GENES:])
