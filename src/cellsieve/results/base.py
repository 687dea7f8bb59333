"""What every finished result offers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from ..compute import Block
from ..errors import InputError
from ..matrix import COUNTS_PER_CELL, ValueRange, dense
from ..store import Cells, Data, MatrixRef, open_cells
from .fingerprint import Change, Fingerprint

_CELLS_LOOKED_AT = 100


@dataclass(frozen=True, eq=False)
class Result:
    """The run under `key`: its `record` in `uns`, and the data that holds it."""

    method: ClassVar[str]

    holder: Cells
    key: str
    record: dict[str, Any]

    @classmethod
    def open(cls, data: Data, key: str) -> Self:
        """Open the result under `key`, which must be one of this method."""
        cells = open_cells(data)
        return cls(cells, key, cells.result(key, cls.method))

    @classmethod
    def all(cls, cells: Cells) -> dict[str, Self]:
        """Return every result of this method, by key."""
        return {key: cls(cells, key, record) for key, record in cells.results(cls.method).items()}

    @cached_property
    def params(self) -> dict[str, Any]:
        """The call's arguments, as plain Python values."""
        return {
            name: value.tolist() if isinstance(value, np.ndarray | np.generic) else value
            for name, value in self.record["params"].items()
        }

    @property
    def fields(self) -> list[str]:
        """The paths of what it wrote beside its record, such as "layers/sift"."""
        return list(map(str, self.record["fields"]))

    @property
    def input(self) -> MatrixRef:
        """The matrix that the run read, normalised as it was then."""
        obsm = self.params.get("obsm") or self.params.get("use_rep")
        layer = None if obsm else self.params.get("layer")
        return MatrixRef.of(layer, obsm, bool(self.record.get("normalized")))

    @cached_property
    def fingerprint(self) -> Fingerprint | None:
        """None for a result of format version 1."""
        stored = self.record.get("fingerprint")
        return None if stored is None else Fingerprint.of_record(stored)

    def input_change(self, cells: Cells) -> tuple[Change, MatrixRef]:
        """Say how the input in `cells` differs from what the run read, and how to read it now."""
        matrix = self.input
        found = None if self.fingerprint is None else self.fingerprint.compare(cells, matrix)
        change, normalize = found or self._change_of_kind(cells)
        return change, replace(matrix, normalize=normalize if change is Change.NONE else "auto")

    def require_input(self, cells: Cells, *, any_normalization: bool = False) -> MatrixRef:
        """Return the input, set to give the values that the run read, or say what has changed."""
        if not self.input.is_in(cells):
            raise self.stale(f"{self.input}, which it read, has been removed")
        change, matrix = self.input_change(cells)
        if change is Change.VALUES or (change is Change.NORMALIZATION and not any_normalization):
            raise self.stale(f"{self.input} {change.value}")
        return matrix

    def stale(self, what: str) -> InputError:
        """Build the error for data that no longer matches this result."""
        return InputError(
            f"The data has changed since the run {self.key!r}: {what}. Restore it, or run "
            f"{self.method} again."
        )

    def _change_of_kind(self, cells: Cells) -> tuple[Change, bool]:
        """With no sampled cell to go by, only counts that are no longer counts can be seen."""
        if not self.input.normalize:
            return Change.NONE, False
        stored = self.input.stored(cells)
        first = stored.read(Block(0, min(stored.shape[0], _CELLS_LOOKED_AT)))
        if (genes := self.input.gene_columns(cells)) is not None:
            first = first[:, genes]
        values = ValueRange.of(first, skip_nan=True)
        if values.signed:
            return Change.VALUES, False
        if values.are_counts(self.params["normalize"]):
            return Change.NONE, True
        with np.errstate(over="ignore"):
            totals = np.expm1(dense(first).astype(np.float64)).sum(axis=1)
        is_same = np.allclose(totals[totals > 0], COUNTS_PER_CELL, rtol=1e-3)
        return Change.NONE if is_same else Change.NORMALIZATION, False
