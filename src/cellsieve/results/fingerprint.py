"""A small sample of what a run read, by which a reader tells whether the data has changed since.

It holds a few hundred cells by name, so it outlasts subsetting and reordering, and costs the same
at any size. It sees what is done to a whole matrix or column, not an edit of a few cells.
"""

import zlib
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from enum import Enum
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..matrix import MemorySource, Rows, Source, ValueRange, dense, log_normalize, stack_rows
from ..store import Cells, MatrixRef
from .levels import level_name

_N_CELLS, _N_GENES = 256, 48
# Scattered rows would touch every chunk of a store, so there the cells are this many runs.
_N_RUNS = 64
_READS_AT_ONCE = 8
_TOLERANCE = 1e-4


class Change(Enum):
    """How a matrix differs from what a run read. Each value reads on from the matrix's name."""

    NONE = ""
    #: The same expression, by another normalisation or from fewer genes.
    NORMALIZATION = "has been normalised in another way, or has lost or gained genes"
    VALUES = "has been scaled, filtered or replaced"


@dataclass(frozen=True, eq=False)
class Fingerprint:
    """The values of some cells as the run saw them, and digests of the annotations it read."""

    n_cells: int
    rows: Rows
    cells: list[str]
    genes: list[str]
    #: Cells × `genes`.
    values: NDArray[np.float32]
    #: Each cell's sum over all columns, which holds while `all_genes` does.
    sums: NDArray[np.float32]
    all_genes: int
    #: For a path such as "obs/phase", a digest for each cell.
    annotations: dict[str, NDArray[np.uint32]]

    @classmethod
    def take(
        cls,
        cells: Cells,
        matrix: MatrixRef,
        used: Rows,
        annotations: Mapping[str, Any] = {},
        stored: Source | None = None,
    ) -> Self:
        """Sample the rows `used` of a matrix whose `normalize` is settled, and of `annotations`.

        `stored` is that matrix, if it is open already.
        """
        n_runs = _N_CELLS if cells.location is None else min(_N_RUNS, _N_CELLS)
        parts = np.array_split(used, min(n_runs, len(used)))
        rows = np.concatenate([part[: _N_CELLS // n_runs] for part in parts])
        rows = used if len(used) <= _N_CELLS else rows
        values, names = _read(cells, matrix, rows, stored), _column_names(cells, matrix)
        if matrix.normalize:
            log_normalize(values)
        # The most variable genes are the likeliest to survive a choice of genes.
        spread = np.where(names.duplicated(keep=False), -1, values.var(axis=0))
        columns = np.sort(np.argsort(-spread, kind="stable")[:_N_GENES])
        return cls(
            cells.n_obs,
            rows,
            cells.obs_names_at(rows),
            list(map(str, names[columns])),
            values[:, columns],
            np.abs(values).sum(axis=1),
            _digest_of_names(names),
            {path: _digests(value, rows) for path, value in annotations.items()},
        )

    def record(self) -> dict[str, Any]:
        """Return it as `uns` holds it."""
        texts = {"cells": self.cells, "genes": self.genes, "annotations": list(self.annotations)}
        digests = np.array(list(self.annotations.values()), np.uint32).reshape(-1, len(self.rows))
        arrays = {name: np.array(text, dtype=object) for name, text in texts.items()}
        return vars(self) | arrays | {"digests": digests}

    @classmethod
    def of_record(cls, record: Mapping[str, Any]) -> Self:
        """Read what `record` wrote."""
        kept = {name: value for name, value in record.items() if name != "digests"}
        kept |= {name: list(map(str, record[name])) for name in ("cells", "genes")}
        kept["annotations"] = dict(zip(record["annotations"], record["digests"], strict=True))
        return cls(**kept)

    def in_same_order(self, cells: Cells) -> bool:
        """Say whether no cell has been added, removed or moved."""
        return cells.n_obs == self.n_cells and cells.obs_names_at(self.rows) == self.cells

    def locate(self, cells: Cells) -> tuple[Rows, Rows]:
        """Return which of the sampled cells the data still holds, and their rising rows."""
        if not self.in_same_order(cells):
            names = cells.obs_names
            rows = np.flatnonzero(names.isin(self.cells))
            rows = rows[~names[rows].duplicated(keep=False)]
            # With all names changed and the same number of cells, they were only renamed.
            if len(rows) or cells.n_obs != self.n_cells:
                place = {name: at for at, name in enumerate(self.cells)}
                return np.array([place[str(name)] for name in names[rows]], dtype=np.intp), rows
        return np.arange(len(self.rows)), self.rows

    def compare(self, cells: Cells, matrix: MatrixRef) -> tuple[Change, bool] | None:
        """Say how `matrix` has changed, and whether it gives the run's values by normalising.

        None says that none of the sampled cells is left to tell by.
        """
        which, rows = self.locate(cells)
        names = _column_names(cells, matrix)
        has_all_genes = _digest_of_names(names) == self.all_genes
        column_of = {str(name): column for column, name in enumerate(names)}
        shared = [at for at, name in enumerate(self.genes) if name in column_of]
        if not len(rows):
            # A cell's total, and with it every normalised value, depends on all genes.
            return (Change.NORMALIZATION, False) if matrix.normalize and not has_all_genes else None
        stored, before = _read(cells, matrix, rows), self.values[np.ix_(which, shared)]
        columns = [column_of[self.genes[at]] for at in shared]
        readings = {False: stored}
        if matrix.obsm is None and not ValueRange.of(stored).signed:
            readings[True] = stored.copy()
            log_normalize(readings[True])
        for normalize, values in readings.items():
            has_sums = _close(np.abs(values).sum(axis=1), self.sums[which])
            # With none of the sampled genes left, the sums show that they were only renamed.
            if _close(values[:, columns], before) and (has_sums or (shared and not has_all_genes)):
                return Change.NONE, normalize
        if not shared:
            return self._change_in_other_genes(stored, which, bool(matrix.normalize)), False
        # Any normalisation keeps a cell's zeros, and the order of its genes.
        now = stored[:, columns]
        steps = np.diff(np.take_along_axis(now, np.argsort(before, axis=1), axis=1), axis=1)
        is_alike = ((now == 0) == (before == 0)).all() and (steps >= -_TOLERANCE * now.max()).all()
        is_normalization = True in readings and is_alike
        return Change.NORMALIZATION if is_normalization else Change.VALUES, False

    def _change_in_other_genes(self, stored: NDArray[Any], which: Rows, normalized: bool) -> Change:
        """Judge a subset of genes, none of them sampled, by what no subset can do."""
        if stored.min(initial=0) < 0 <= self.values.min(initial=0):
            return Change.VALUES
        if normalized:
            return Change.NORMALIZATION
        has_grown = np.abs(stored).sum(axis=1) > self.sums[which] * (1 + _TOLERANCE)
        return Change.VALUES if has_grown.any() else Change.NONE

    def changed_annotations(self, cells: Cells) -> list[str]:
        """Name the annotations that the run read, and that are gone or hold other values."""
        which, rows = self.locate(cells)
        changed = []
        for path, digests in self.annotations.items():
            slot, _, name = path.partition("/")
            if name in cells.keys("obs" if slot == "obs" else "obsm"):
                value = cells.obs(name) if slot == "obs" else cells.matrix(obsm=name)
                if np.array_equal(_digests(value, rows), digests[which]):
                    continue
            changed.append(f"{slot}[{name!r}]")
        return changed


def _read(
    cells: Cells, matrix: MatrixRef, rows: Rows, stored: Source | None = None
) -> NDArray[np.float32]:
    stored = matrix.stored(cells) if stored is None else stored
    parts = [rows]
    if not (stored.in_memory or stored.scans):
        gaps = np.diff(rows)
        widest = np.sort(np.argsort(gaps, kind="stable")[1 - _N_RUNS :])
        parts = np.split(rows, widest[gaps[widest] > _N_CELLS] + 1)
    with ThreadPoolExecutor(_READS_AT_ONCE) as pool:
        values = stack_rows(list((pool.map if parts[1:] else map)(stored.take, parts)))
    genes = matrix.gene_columns(cells)
    return np.asarray(dense(values if genes is None else values[:, genes])).astype(np.float32)


def _column_names(cells: Cells, matrix: MatrixRef) -> pd.Index:
    if matrix.obsm is None:
        names, genes = cells.genes(matrix.layer).names, matrix.gene_columns(cells)
        return names if genes is None else names[genes]
    return pd.RangeIndex(matrix.stored(cells).shape[1])


def _digest_of_names(names: pd.Index) -> int:
    return zlib.crc32("\n".join(sorted(map(str, names))).encode(errors="replace"))


def _digests(annotation: Any, rows: Rows) -> NDArray[np.uint32]:
    """Digest a column's levels as text, or a table's rows in single precision."""
    if isinstance(annotation, pd.Series):
        column = annotation.iloc[rows]
        if column.dtype.kind == "f":
            column = column.astype(np.float32)
        contents = [b"" if pd.isna(each) else level_name(each).encode() for each in column]
    else:
        table = annotation if isinstance(annotation, Source) else MemorySource(annotation)
        contents = [row.tobytes() for row in dense(table.take(rows)).astype(np.float32)]
    return np.array(list(map(zlib.crc32, contents)), dtype=np.uint32)


def _close(now: NDArray[Any], before: NDArray[Any]) -> bool:
    scale = float(np.abs(before).max(initial=0))
    return bool(np.allclose(now, before, rtol=_TOLERANCE, atol=_TOLERANCE * min(scale, 1)))
