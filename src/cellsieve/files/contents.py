"""What every format is read into: annotations in memory, matrices still in their files."""

from dataclasses import dataclass, field
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
from anndata import AnnData

from ..compute import require_memory
from ..errors import InputError, listing
from ..matrix import Context, Rows, cache
from .extracts import Extract, load, stacked_shape

#: Where in an AnnData something is kept, such as `("X",)` or `("obsm", "X_pca")`.
Place: TypeAlias = tuple[str, ...]
MATRIX_SLOTS = ("layers", "obsm", "obsp")


def is_by_cell(place: Place) -> bool:
    """Tell whether what is kept at a place has one row a cell."""
    return place[0] in ("X", *MATRIX_SLOTS) or place == ("raw", "X")


def is_matrix(value: Any) -> bool:
    """Tell whether an array, in memory or in a file, is a table of numbers."""
    return getattr(value, "dtype", np.dtype(object)).kind in "biuf" and len(value.shape) == 2


@dataclass
class Contents:
    """One dataset.

    `matrices` are numeric with one row a cell, each in one piece for each input. `others` are in
    memory: `uns`, `varm`, `varp`, `raw`'s annotations, and entries of `obsm` that are no matrices.
    """

    obs: pd.DataFrame
    var: pd.DataFrame
    matrices: dict[Place, list[Extract]] = field(default_factory=dict)
    others: dict[Place, Any] = field(default_factory=dict)

    @classmethod
    def from_anndata(cls, adata: AnnData) -> Self:
        """Take an object that is in memory, copying no matrix that is in rows already."""
        contents = cls(adata.obs.copy(), adata.var.copy())
        contents.add(("X",), adata.X)
        for slot in (*MATRIX_SLOTS, "varm", "varp", "uns"):
            for key, value in getattr(adata, slot).items():
                if key is not None:
                    contents.add((slot, key), value)
        raw: Any = adata.raw
        if raw is not None:
            contents.add(("raw", "X"), raw.X)
            contents.others["raw", "var"] = raw.var
            contents.others["raw", "varm"] = dict(raw.varm)
        return contents

    def add(self, place: Place, value: Any) -> None:
        """Put a value in its place."""
        by_cell = is_by_cell(place)
        if isinstance(value, Extract):
            self.matrices[place] = [value]
        elif by_cell and is_matrix(value):
            self.matrices[place] = [Extract.of(value)]
        elif value is not None or not by_cell:
            self.others[place] = value

    def keep_cells(self, rows: Rows) -> None:
        """Leave out all other cells of one input."""
        self.obs = self.obs.iloc[rows].copy()
        for place, (piece,) in self.matrices.items():
            columns = rows if place[0] == "obsp" else None
            self.matrices[place] = [piece.select(rows=rows, columns=columns)]
        for place, value in self.others.items():
            if is_by_cell(place):
                self.others[place] = value.take(rows, axis=0)

    def spill(self, ctx: Context) -> None:
        """Move the matrices that had to be read whole from memory to scratch."""
        for pieces in self.matrices.values():
            pieces[:] = [
                Extract(cache(piece, ctx), piece.dtype) if piece.stored.in_memory else piece
                for piece in pieces
            ]

    def check_shapes(self, path: str) -> None:
        """Refuse a file whose matrices do not match its cells and genes."""
        n_cells, n_genes = len(self.obs), len(self.var)
        if not n_cells:
            raise InputError(f"{path} holds no cells.")
        n_raw = len(self.others.get(("raw", "var"), ()))
        widths = {"X": n_genes, "layers": n_genes, "obsp": n_cells, "raw": n_raw}
        for place, pieces in self.matrices.items():
            shape = stacked_shape(pieces)
            expected = (n_cells, widths.get(place[0], shape[1]))
            if shape != expected:
                raise InputError(
                    f"{path} is damaged: {'/'.join(place)} has shape {shape}, but the cell and "
                    f"gene names call for {expected}. Copy or export it again."
                )

    def to_anndata(self) -> AnnData:
        """Read every matrix and build the object."""
        require_memory(
            sum(piece.n_bytes for pieces in self.matrices.values() for piece in pieces),
            "Reading this data",
            "Turn it into a store with cellsieve.convert, and pass the methods its path.",
        )
        loaded = {place: load(pieces) for place, pieces in self.matrices.items()}
        slots: dict[str, Any] = {}
        for place, value in (loaded | self.others).items():
            parent = slots.setdefault(place[0], {}) if place[1:] else slots
            parent[place[-1]] = value
        return AnnData(obs=self.obs, var=self.var, **slots)


def unique_genes(var: pd.DataFrame) -> pd.DataFrame:
    """Number repeated gene names as scanpy does, keeping the originals in `gene_symbols`."""
    if var.index.is_unique:
        return var
    taken = set(var.index)
    names = var.index.tolist()
    last: dict[str, int] = {}
    for position in np.flatnonzero(var.index.duplicated()):
        symbol = names[position]
        while names[position] in taken:
            last[symbol] = last.get(symbol, 0) + 1
            names[position] = f"{symbol}-{last[symbol]}"
        taken.add(names[position])
    return var.assign(gene_symbols=var.index).set_axis(names)


def refuse_repeats(names: pd.Index, path: str, what: str) -> None:
    """Refuse names that must be unique and are not."""
    if not names.is_unique:
        repeated = names[names.duplicated()].unique()
        raise InputError(f"{path} has the same {what} more than once: {listing(repeated, 5)}.")
