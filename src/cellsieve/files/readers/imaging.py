"""Xenium and CosMx, which write their cells' positions and measures apart from the counts."""

import io
import posixpath
import re
from collections.abc import Iterable

import numpy as np
import pandas as pd

from ...compute import Location, notify
from ...errors import InputError, count, listing
from ..contents import Contents
from ..paths import reading
from ..text import find_separator, read_lines

COSMX_FILE = re.compile(r"(.*)exprMat_file\.(csv|tsv|txt)(\.(gz|bz2|xz))?", re.IGNORECASE)
# The matrix is an .h5 file, or an .mtx file in a folder.
_XENIUM_FILE = re.compile(r"(.*)cell_feature_matrix(\.h5|/[^/]*)", re.IGNORECASE)
_ENDINGS = (".csv.gz", ".csv")


def cosmx_keys(headings: Iterable[str]) -> list[str]:
    """Return the headings of the field of view and of the cell's number in it, if both are here."""
    headings = list(headings)
    found = [
        sorted((h for h in headings if h.strip().casefold() == key.casefold()), key=key.__ne__)
        for key in ("fov", "cell_ID")
    ]
    return [each[0] for each in found] if all(found) else []


def finish_cosmx(contents: Contents, path: str) -> None:
    """Leave out the background, and add the cells' metadata if it lies beside their table."""
    if not (keys := cosmx_keys(contents.obs.columns)):
        return
    is_cell = (contents.obs[keys[1]].astype(str) != "0").to_numpy()
    if not is_cell.all():
        lines = count(int((~is_cell).sum()), "line")
        notify(f"{path}: left out {lines} with {keys[1]} 0, for the transcripts in no cell.")
        contents.keep_cells(np.flatnonzero(is_cell))
    if found := COSMX_FILE.fullmatch(path):
        wanted = contents.obs[keys].astype(str).set_axis(["fov", "cell_ID"], axis=1)
        axes = ["CenterX_global_px", "CenterY_global_px"]
        _add_cell_table(contents, path, f"{found[1]}metadata_file", wanted, axes)


def finish_xenium(contents: Contents, path: str) -> bool:
    """Add the cells' summary to a Xenium matrix, and say whether it is one."""
    if found := _XENIUM_FILE.fullmatch(Location.of(path).url) or _XENIUM_FILE.fullmatch(path):
        wanted = pd.DataFrame({"cell_id": contents.obs.index.astype(str)})
        _add_cell_table(contents, path, f"{found[1]}cells", wanted, ["x_centroid", "y_centroid"])
    return found is not None


def _add_cell_table(
    contents: Contents, path: str, stem: str, wanted: pd.DataFrame, axes: list[str]
) -> None:
    """Join the table at `stem` by the columns of `wanted`. Its `axes` become `obsm["spatial"]`."""
    file = next((stem + end for end in _ENDINGS if Location(stem + end).exists()), None)
    if file is None:
        name = posixpath.basename(stem)
        notify(f"{path}: the cells have no positions, since there is no {name}.csv(.gz) with it.")
        return
    keys, lines = list(wanted), list(read_lines(file))
    separator = find_separator(lines[:200]) or ","
    with reading(file):
        table = pd.read_csv(
            io.StringIO("".join(lines)),
            sep=separator,
            dtype=dict.fromkeys(keys, str),
            skipinitialspace=True,
            low_memory=False,
        ).rename(columns=str.strip)
    again = "Put this sample's own file there as it was written, or move that one away."
    if absent := [name for name in (*keys, *axes) if name not in table]:
        raise InputError(f"The first line of {file} does not name {listing(absent)}. {again}")
    table = table.dropna(subset=keys).drop_duplicates()
    known = pd.MultiIndex.from_frame(table[keys].astype(str).map(str.strip))
    if (
        not known.is_unique
        or ((rows := known.get_indexer(pd.MultiIndex.from_frame(wanted))) < 0).any()
    ):
        raise InputError(f"{file} does not have one line for each cell of {path}. {again}")
    table = table.iloc[rows].set_axis(contents.obs.index)
    if any(table[axis].dtype.kind not in "if" or table[axis].hasnans for axis in axes):
        raise InputError(f"{file} has other values than plain numbers in {listing(axes)}. {again}")
    contents.add(("obsm", "spatial"), table[axes].to_numpy(np.float64))
    added = table.drop(columns=[*keys, *axes, *contents.obs], errors="ignore")
    added = added.loc[:, ~added.columns.str.startswith("Unnamed: ")]
    texts = {name: "category" for name in added if added[name].dtype.kind == "O"}
    contents.obs = pd.concat([contents.obs, added.astype(texts)], axis=1)
