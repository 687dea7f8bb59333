"""The positions of Visium's spots, which Space Ranger writes apart from their counts."""

import posixpath

import numpy as np
import pandas as pd

from ...compute import Location, notify
from ...errors import InputError, count, listing
from ..contents import Contents
from ..text import find_separator, is_number, read_text, split_rows
from ..values import typed
from .matrix_market import files_beside

_COLUMNS = ("in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres")


def add_positions(contents: Contents, path: str) -> None:
    """Add `obsm["spatial"]` as scanpy lays it out, if the matrix at `path` has positions."""
    if (file := _find(path)) is None:
        return
    lines = read_text(file).splitlines()
    separator = find_separator(lines[:200]) or ","
    rows = [row.fields for row in split_rows(lines, separator)]
    header = next((row for row in rows if set(_COLUMNS) <= set(row)), ["barcode", *_COLUMNS])
    rows = [
        row[: len(header)] for row in rows if row[5:] and is_number(row[header.index("array_row")])
    ]
    table = pd.DataFrame(rows, columns=header, dtype=object).drop_duplicates()
    table = table.set_index("barcode" if "barcode" in header else header[0])
    absent = contents.obs.index.difference(table.index)
    if len(absent) or not table.index.is_unique:
        raise InputError(
            f"{file} does not give one position for each spot of {path}: it lacks "
            f"{listing(absent, 3)}. Put this sample's own file there, or move that one away."
        )
    table = table.loc[contents.obs.index, list(_COLUMNS)].reset_index(drop=True)
    table.attrs["separator"] = separator
    numbers = {name: typed(table[name]) for name in _COLUMNS}
    for name, column in numbers.items():
        if column.dtype.kind not in "if" or column.isna().any():
            raise InputError(
                f"{file} has other values than plain numbers in {name!r}. Copy it again."
            )
    contents.obs = contents.obs.assign(**{n: numbers[n].to_numpy(np.int64) for n in _COLUMNS[:3]})
    contents.add(("obsm", "spatial"), np.column_stack([numbers[name] for name in _COLUMNS[:2:-1]]))


def keep_tissue(contents: Contents, path: str) -> None:
    """Leave out the spots of a raw matrix that no tissue covers."""
    covered = np.flatnonzero(contents.obs["in_tissue"])
    if n_bare := len(contents.obs) - len(covered):
        notify(
            f"{path}: left out {count(n_bare, 'spot')} outside the tissue. "
            "Pass min_counts=0 (--min-counts) to keep them."
        )
        contents.keep_cells(covered)


def _find(path: str) -> str | None:
    folder = posixpath.dirname(path) or "."
    if found := files_beside(path, "positions"):
        return found[0]
    # `spatial` lies beside the .h5 file, or beside the matrix's folder.
    is_inside = posixpath.basename(Location.of(folder).url).endswith("feature_bc_matrix")
    spatial = (Location.of(folder).parent if is_inside else Location.of(folder)) / "spatial"
    if not is_inside and "feature_bc_matrix" not in posixpath.basename(path):
        return None
    names = sorted(name for name in spatial.children() if name.startswith("tissue_positions"))
    if tables := [name for name in names if ".csv" in name]:
        return (spatial / tables[0]).url
    if names:
        notify(f"Left out {spatial / names[0]}: save it as tissue_positions.csv to add positions.")
    return None
