"""A matrix of the data, by name."""

from dataclasses import dataclass, replace
from typing import Any, Literal, Self

import numpy as np

from ..compute import notify
from ..errors import InputError, check_choice, count, listing
from ..matrix import (
    Context,
    Depths,
    Expression,
    Normalize,
    Rows,
    Source,
    Survey,
    Tally,
    by_rows,
    sample_genes,
    survey_values,
)
from .better_input import better_input
from .cells import Cells


@dataclass(frozen=True)
class MatrixRef:
    """`X`, a layer or an `obsm` entry, and how to read it.

    `genes` names the columns of an `obsm` that holds genes, or the genes picked from the others.
    """

    slot: Literal["X", "layers", "obsm"] = "X"
    key: str | None = None
    genes: tuple[str, ...] | None = None
    normalize: Normalize = "auto"

    @classmethod
    def of(
        cls, layer: str | None = None, obsm: str | None = None, normalize: Normalize = "auto"
    ) -> Self:
        """Name the matrix that a method's arguments choose. An `obsm` is never normalised."""
        check_choice("normalize", normalize, ("auto", True, False))
        if layer is not None and obsm is not None:
            raise InputError("Pass layer= or obsm=, not both.")
        if obsm is not None:
            return cls("obsm", obsm, normalize=False)
        return cls("X" if layer is None else "layers", layer, normalize=normalize)

    def __str__(self) -> str:
        if self.layer == "raw":  # raw.X, or a layer of that name.
            return "raw"
        return "X" if self.key is None else f"{self.slot}[{self.key!r}]"

    @property
    def layer(self) -> str | None:
        return self.key if self.slot == "layers" else None

    @property
    def obsm(self) -> str | None:
        return self.key if self.slot == "obsm" else None

    @property
    def field(self) -> str:
        """Its path, as the `fields` of a record have it."""
        return "X" if self.key is None else f"{self.slot}/{self.key}"

    def is_in(self, cells: Cells) -> bool:
        """Say whether the data holds it."""
        if self.slot == "X":
            return cells.has_x
        return self.key in (cells.layers() if self.slot == "layers" else cells.embeddings())

    def stored(self, cells: Cells) -> Source:
        """Return it as stored, unread and with all its columns."""
        return cells.matrix(layer=self.layer, obsm=self.obsm)

    def columns(self, cells: Cells) -> Rows | None:
        """Return the stored column of each of `genes`; None if all are read as they stand."""
        if self.genes is None or self.slot == "obsm":
            return None
        return cells.genes(self.layer).positions(self.genes)

    def gene_columns(self, cells: Cells) -> Rows | None:
        """Return the stored columns that are genes, if others are antibodies, guides or such."""
        if self.slot == "obsm" or (is_gene := cells.genes(self.layer).is_gene).all():
            return None
        return np.flatnonzero(is_gene)

    def open(
        self,
        cells: Cells,
        ctx: Context,
        *,
        rows: Any = None,
        leave_out: str = "mask_obs=",
        tally: Tally | None = None,
    ) -> Expression:
        """Check the values in one pass, and settle whether to normalise them.

        Only the cells in `rows` (a mask or rising indices) are checked and kept. `leave_out` is
        the option that the message about NaN points to.
        """
        return self._open(cells, ctx, rows, leave_out, tally=tally)[0]

    def open_with_depths(
        self, cells: Cells, ctx: Context, *, rows: Any = None, leave_out: str = "mask_obs="
    ) -> tuple[Expression, Depths]:
        """As `open`, and measure each kept cell's depth in the same pass."""
        values, survey = self._open(cells, ctx, rows, leave_out, with_depths=True)
        assert survey.depths is not None
        return values, survey.depths

    def _open(
        self, cells: Cells, ctx: Context, rows: Any, leave_out: str, **options: Any
    ) -> tuple[Expression, Survey]:
        stored = by_rows(self.stored(cells), ctx)
        values = Expression(stored, False, genes=self.gene_columns(cells)).select(rows=rows)
        if 0 in values.shape:
            n_cells, n_genes = values.shape
            raise InputError(
                f"{self} has {n_cells:,} cells and {n_genes:,} genes: nothing to work on."
            )
        is_store = cells.location is not None
        survey = survey_values(values, ctx, self.normalize, with_checksums=is_store, **options)
        cells.remember(str(self), survey.checksums)
        if len(broken := survey.broken_rows):
            names = cells.obs_names[broken if values.rows is None else values.rows[broken]]
            raise InputError(
                f"{self} has NaN or infinite values in {count(len(names), 'cell')} "
                f"({listing(names[:3])}{', …' if len(names) > 3 else ''}). "
                f"Repair them, or leave those cells out with {leave_out}."
            )
        found = survey.values
        found.check(str(self), self.normalize, lambda: sample_genes(values))
        if self.slot == "X" and (notice := better_input(cells, is_scaled=found.signed)):
            notify(notice)
        values = replace(values, normalize=found.are_counts(self.normalize), signed=found.signed)
        return values.select(columns=self.columns(cells)), survey
