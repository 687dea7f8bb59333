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
from ..text import find_separator, read_lines, split_rows

COSMX_FILE = re.compile(r"(.*)exprMat_file\.(csv|tsv|txt)(\.(gz|bz2|xz))?", re.IGNORECASE)
# The matrix is an .h5 file, or an .mtx file in a folder.
_XENIUM_FILE = re.compile(r"(.*)cell_feature_matrix(\.h5|/[^/]*)", re.IGNORECASE)
_ENDINGS = (".csv.gz", ".csv")
_COSMX_KEYS = ["fov", "cell_ID"]
_MAX_TITLE_ROWS = 20
_AGAIN = "Put this sample's own file there as it was written, or move that one away."


def cosmx_keys(headings: Iterable[str]) -> list[str]:
    """Return the headings of the field of view and of the cell's number in it, if both are here."""
    return _headed(headings, _COSMX_KEYS)


def cosmx_numbers(table: pd.DataFrame, path: str) -> pd.DataFrame:
    """Return those two columns as whole numbers, under CosMx's own headings."""
    keys = cosmx_keys(table.columns)
    numbers = table[keys].apply(pd.to_numeric, errors="coerce").astype(float)
    if (is_odd := ~np.isfinite(numbers) | (numbers != numbers.round())).any(axis=None):
        odd = table[keys].to_numpy()[is_odd.to_numpy()]
        raise InputError(
            f"{path} has {odd[0]!r} in {listing(keys)}, which must number the fields of view and "
            "the cells in each. Export it again."
        )
    return numbers.astype(np.int64).set_axis(_COSMX_KEYS, axis=1)


def _headed(headings: Iterable[str], wanted: list[str]) -> list[str]:
    """Find all these headings, or none. CosMx has both `cell_ID` and `cell_id`."""
    headings = list(headings)
    loose = {re.sub(r"[\W_]", "", each.casefold()): each for each in headings}
    found = [
        name if name in headings else loose.get(name.replace("_", "").casefold(), "")
        for name in wanted
    ]
    return found if all(found) else []


def finish_cosmx(contents: Contents, path: str) -> None:
    """Leave out the background, and add the cells' metadata if it lies beside their table."""
    if not all(key in contents.obs and contents.obs[key].dtype.kind == "i" for key in _COSMX_KEYS):
        return
    is_cell = (contents.obs["cell_ID"] != 0).to_numpy()
    if not is_cell.all():
        lines = count(int((~is_cell).sum()), "line")
        notify(f"{path}: left out {lines} with cell_ID 0, for the transcripts in no cell.")
        contents.keep_cells(np.flatnonzero(is_cell))
    if found := COSMX_FILE.fullmatch(path):
        wanted = contents.obs[_COSMX_KEYS]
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
    keys = list(wanted)
    table = _read_table(file, keys, axes)
    listed = cosmx_numbers(table, file) if keys == _COSMX_KEYS else table[keys].map(str.strip)
    known = pd.MultiIndex.from_frame(listed)
    rows = known.get_indexer(pd.MultiIndex.from_frame(wanted)) if known.is_unique else None
    if rows is None or (rows < 0).any():
        raise InputError(f"{file} does not have one line for each cell of {path}. {_AGAIN}")
    table = table.iloc[rows].set_axis(contents.obs.index)
    positions = table[axes].apply(pd.to_numeric, errors="coerce").to_numpy(np.float64)
    if not np.isfinite(positions).all():
        raise InputError(f"{file} has other values than plain numbers in {listing(axes)}. {_AGAIN}")
    contents.add(("obsm", "spatial"), positions)
    added = table.drop(columns=[*keys, *axes, *contents.obs], errors="ignore")
    added = added.loc[:, ~added.columns.str.startswith("Unnamed: ")]
    texts = {name: "category" for name in added if added[name].dtype.kind == "O"}
    contents.obs = pd.concat([contents.obs, added.astype(texts)], axis=1)


def _read_table(file: str, keys: list[str], axes: list[str]) -> pd.DataFrame:
    """Read the lines below the one that names these columns. There may be millions."""
    lines, names = list(read_lines(file)), [*keys, *axes]
    separator = find_separator(lines[:200]) or ","
    head = split_rows(lines[:_MAX_TITLE_ROWS], separator)
    if (header := next((row for row in head if _headed(row.fields, names)), None)) is None:
        raise InputError(f"{file} does not have all the columns {listing(names)}. {_AGAIN}")
    renamed = dict(zip(_headed(header.fields, names), names, strict=True))
    headings = [
        renamed.get(name, name) or f"Unnamed: {at}" for at, name in enumerate(header.fields)
    ]
    body = [line for line in lines[header.line :] if re.search(r"\w", line)]
    has_commas = separator == ";" and any(re.search(r"\d,\d", line) for line in body[:200])
    with reading(file):
        return pd.read_csv(
            io.StringIO("".join(body)),
            sep=separator,
            names=headings,
            decimal="," if has_commas else ".",
            dtype=dict.fromkeys(keys, str),
            skipinitialspace=True,
            low_memory=False,
        ).dropna(subset=keys)
