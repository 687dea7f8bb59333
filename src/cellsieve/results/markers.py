"""A finished run of `markers`."""

from collections.abc import Collection, Iterable
from dataclasses import replace
from functools import cached_property
from typing import Any, Self
from zlib import crc32

import numpy as np
import pandas as pd

from ..errors import count
from ..store import Cells
from .base import Result
from .fingerprint import Change
from .hidden import HiddenResult

#: The `state` of markers whose cells are the controls in a state that the cases have lost.
LOST = "lost"


class MarkersResult(Result):
    """The tested genes of each comparison and state, and whether they still hold."""

    method = "markers"

    #: The columns that tell one test from another. With no call, `state` is empty.
    keys = ("group", "level", "state")

    @staticmethod
    def default_key(hidden_key: str) -> str:
        """Name the markers of a `hidden` run."""
        return f"{hidden_key}_markers"

    @classmethod
    def of_run(cls, cells: Cells, hidden_key: str) -> Self | None:
        """Open the markers stored under a `hidden` run's default key, if there are any."""
        record = cells.own_record(key := cls.default_key(hidden_key))
        if record is None or record["method"] != cls.method:
            return None
        return cls(cells, key, record)

    @staticmethod
    def digest(labels: HiddenResult) -> int:
        """Sum up the cells' scores and states, in whatever order they come."""
        hashes = pd.util.hash_array(_scores(labels)) * (2 * labels.states + 1).astype(np.uint64)
        return int(hashes.sum() >> np.uint64(1))

    @cached_property
    def table(self) -> pd.DataFrame:
        """One row for each test and gene. From a store it is read when first used."""
        table = self.record.get("table")
        return _with_states(self.holder.entry(self.key, "table") if table is None else table, "1")

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each test: its counts, or why it was `not_tested`."""
        summary = self.record["summary"]
        return _with_states(summary, np.where(summary["n_affected"] > 0, "1", ""))

    @property
    def effect_unit(self) -> str:
        return str(self.record["effect_unit"])

    @property
    def alpha(self) -> float:
        """The adjusted p-value under which a gene is `significant`."""
        return float(self.params["alpha"])

    def genes_of(self, position: int) -> pd.DataFrame:
        """Give the genes of one row of `summary`, highest score first."""
        return self.table.iloc[self._rows_of([tuple(self.summary.loc[position, [*self.keys]])])]

    def loaded(self, comparisons: Collection[tuple[str, str]] | None = None) -> Self:
        """Read the table now, and hold all of it or only the genes of these groups and levels."""
        table = self.table
        if comparisons is not None:
            table = table.iloc[self._rows_of(t for t in self._runs[1] if t[:2] in comparisons)]
        return replace(self, record=self.record | {"table": table})

    def describe(self, position: int) -> str:
        """Say in a sentence what one row of `summary` found."""
        row = self.summary.iloc[position]
        if row["not_tested"]:
            return f"Not tested, since {row['not_tested']}."
        level = f"at adjusted p < {self.alpha:g}"
        if not row["state"]:
            called = "Too few cells are" if row["n_affected"] else "No cell is"
            return (
                f"{called} called affected. Between all case cells and the controls, a "
                f"difference shows in {count(row['n_markers'], 'gene')} {level}."
            )
        if row["state"] == LOST:
            cells = count(row["n_affected"], "control cell")
            return f"{count(row['n_markers'], 'marker')} of {cells} in a lost state, {level}."
        return (
            f"{count(row['n_markers'], 'marker')} of {count(row['n_affected'], 'affected cell')} "
            f"{level}; the original labels miss {row['n_only_refined']:,} of them."
        )

    def outdated(self) -> str:
        """Say what has happened to the labels since; nothing if they stand, or are elsewhere."""
        key = self.params["key"]
        if self.holder.own_record(key) is None:
            return ""
        labels = HiddenResult.open(self.holder, key)
        if "labels_digest" in self.record:
            is_same = self.record["labels_digest"] == self.digest(labels)
        else:  # Format version 1 summed the cells up in their order.
            checksum = crc32(labels.affected.tobytes(), crc32(_scores(labels).tobytes()))
            is_same = self.record["labels_checksum"] == checksum
        if is_same:
            return ""
        if self.fingerprint is not None and self.fingerprint.n_cells != self.holder.n_obs:
            return f"the data had {self.fingerprint.n_cells:,} cells and has {self.holder.n_obs:,}"
        return f"the labels of {key!r} have changed"

    def input_note(self) -> str:
        """Say so if the matrix that was tested now holds other values."""
        if not self.input.is_in(self.holder) or self.input_change(self.holder)[0] != Change.VALUES:
            return ""
        return f"{self.input} {Change.VALUES.value} since; the markers are those of its old values."

    def _rows_of(self, tests: Iterable[tuple[Any, ...]]) -> Any:
        edges, runs_of = self._runs
        runs = (run for test in tests for run in runs_of.get(test, ()))
        return np.concatenate([edges[:0], *(np.arange(*edges[run : run + 2]) for run in runs)])

    @cached_property
    def _runs(self) -> tuple[Any, dict[Any, Any]]:
        """The edges of runs of one test's rows, and each test's runs: few, where rows are many."""
        is_edge = np.ones(len(self.table) + 1, bool)
        names = (self.table[key].array for key in self.keys)
        is_edge[1:-1] = np.any([own[1:] != own[:-1] for own in names], axis=0)
        edges = np.flatnonzero(is_edge)
        return edges, dict(self.table.iloc[edges[:-1]].groupby([*self.keys], observed=True).indices)


def _scores(labels: HiddenResult) -> Any:
    return np.nan_to_num(labels.scores.astype(np.float32), nan=-1)


def _with_states(stored: pd.DataFrame, states: Any) -> pd.DataFrame:
    """Format version 1 knew one state."""
    table = stored.reset_index(drop=True)
    if "state" not in table:
        table.insert(2, "state", states)
    return table
