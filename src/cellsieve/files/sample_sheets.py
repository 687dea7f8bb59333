"""Joining a sample sheet onto the cells."""

import os
import re
from collections import Counter
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, listing, near_matches
from ..names import fold
from .contents import refuse_repeats
from .paths import reading
from .text import Row, find_separator, is_comment, read_text, split_rows
from .values import typed

_SAMPLE_HEADING = re.compile(r"sample[ _.]?(id|name)?|(donor|library)[ _.]?id", re.IGNORECASE)


def read_sheet(source: str | os.PathLike[str] | pd.DataFrame) -> pd.DataFrame:
    """Return a sheet as text without stray spaces, or a table as it is."""
    if isinstance(source, pd.DataFrame):
        unnumbered = source.index.name is not None or source.index.dtype.kind != "i"
        return source.reset_index(drop=not unnumbered).rename(columns=str)
    lines = read_text(source).splitlines(keepends=True)
    separator = find_separator(lines[:200]) or "\t"
    with reading(source):
        rows = list(split_rows(lines, separator))
    rows = _from_header([row for row in rows if not is_comment(row)])
    if len(rows) < 2 or len(rows[0].fields) < 2:
        raise InputError(
            f"{source} is not a sample sheet: that has a line of column names, such as "
            "sample,condition, and then a line for each sample."
        )
    header, *body = rows
    # R leaves the row names without a heading.
    shift = all(len(row.filled) == len(header.fields) + 1 for row in body)
    headings = [""] * shift + header.fields
    for row in body:
        if any(row.fields[len(headings) :]):
            raise InputError(
                f"{source}, line {row.line}: there are more values than column names. "
                "Put quotes round a value that has the separator in it."
            )
    cells = [(row.fields + [""] * len(headings))[: len(headings)] for row in body]
    names = [heading or f"column_{place + 1}" for place, heading in enumerate(headings)]
    sheet = pd.DataFrame(cells, columns=names, dtype=object)
    sheet = sheet.loc[:, (sheet != "").any().to_numpy() | (pd.Index(headings) != "")]
    refuse_repeats(sheet.columns.map(fold), str(source), "column name")
    sheet.attrs["separator"] = separator
    return sheet


def _from_header(rows: list[Row]) -> list[Row]:
    """Drop title lines. The header names a sample column, or is the first row about as full."""
    sizes = Counter(len(row.filled) for row in rows if len(row.filled) > 1)
    usual = max(sizes, key=lambda size: (sizes[size], size), default=2)
    headed = [
        position
        for position, row in enumerate(rows)
        if len(row.filled) > 1 and any(map(_SAMPLE_HEADING.fullmatch, row.fields))
    ]
    full = [
        position
        for position, row in enumerate(rows)
        if len(row.filled) >= max(2, usual - 1) or (row.filled == row.fields[1:])
    ]
    # Met twice, "Sample" is a value and no heading.
    return rows[(headed if len(headed) == 1 else full or [0])[0] :]


def choose_key(obs: pd.DataFrame, sheet: pd.DataFrame) -> str | None:
    """Return the `obs` column that the sheet describes: the first one that it has as well."""
    by_folded = {fold(name): str(name) for name in obs.columns}
    shared = [fold(heading) for heading in sheet.columns if fold(heading) in by_folded]
    once = [fold(name) for name in sheet.columns if sheet[name].map(fold).is_unique]
    choices = ["sample"] * ("sample" in shared) + [n for n in shared if n in once] + ["sample"]
    return next((by_folded[name] for name in [*choices, *shared] if name in by_folded), None)


def join_sheet(obs: pd.DataFrame, sheet: pd.DataFrame, key: str) -> pd.DataFrame:
    """Add the sheet's columns to `obs`, matching its samples to `obs[key]` one to one."""
    samples = pd.Categorical(obs[key]).remove_unused_categories()
    if n_missing := int(samples.isna().sum()):
        raise InputError(f"{n_missing:,} cells have no {key!r}, so the sheet cannot describe them.")
    column = _sample_column(sheet, samples.categories, key)
    positions = _match(samples.categories, pd.Index(sheet[column]), column)[samples.codes]
    joined = {}
    for heading in sheet.columns.drop(column):
        values = pd.Series(typed(sheet[heading]).array.take(positions), index=obs.index)
        if heading not in obs:
            joined[heading] = values
        elif not _same(obs[heading], values):
            raise InputError(
                f"The cells already have a column {heading!r}, with other values than the sample "
                "sheet's. Rename or remove that column of the sheet."
            )
    return pd.concat([obs, pd.DataFrame(joined, index=obs.index)], axis=1)


def _comparable(name: object) -> str:
    """Fold a name, and undo what spreadsheets do to numbers: 007 to 7, and 7 to 7.0."""
    return re.sub(r"^0*(\d+?)(\.0+)?$", r"\1", fold(normalize("NFKC", str(name))))


def _sample_column(sheet: pd.DataFrame, samples: pd.Index, key: str) -> str:
    wanted = set(samples.map(_comparable))

    def fit(heading: str) -> tuple[bool, int, bool]:
        n_found = len(wanted.intersection(sheet[heading].map(_comparable)))
        return fold(heading) == fold(key) and n_found > 0, n_found, "sample" in fold(heading)

    return str(max(sheet.columns, key=fit))


def _match(samples: pd.Index, listed: pd.Index, column: str) -> NDArray[np.intp]:
    """Return the sheet's row for each sample."""
    # Samples that differ only in letter case have to be told apart by it.
    form = _comparable if samples.map(_comparable).is_unique else str
    wanted, found = samples.map(form), listed.map(form)
    if not found.is_unique and found.isin(wanted).any():
        raise InputError(
            f"The sample sheet's column {column!r} lists "
            f"{listing(listed[found.duplicated()].unique())} more than once. Keep one line each."
        )
    absent, spare = samples[~wanted.isin(found)], listed[~found.isin(wanted)]
    if len(absent):
        near = near_matches(absent[0], spare)
        hint = f" Is {near[0]!r} a misspelling of {str(absent[0])!r}?" if near else ""
        if _comparable(column) in wanted:
            hint = " Its first line must name the columns."
        raise InputError(
            f"The sample sheet has no line for {listing(absent)}. "
            f"Its column {column!r} lists {listing(listed)}.{hint}"
        )
    if len(spare):
        raise InputError(
            f"The sample sheet lists {listing(spare)}, which no cell belongs to. "
            "Add the missing input, or remove the line."
        )
    return np.asarray(found.get_indexer(wanted))


def _same(first: pd.Series, second: pd.Series) -> bool:
    pairs = pd.DataFrame({"first": first.array, "second": second.array}).drop_duplicates()
    return all(_comparable(a) == _comparable(b) for a, b in pairs.itertuples(index=False))
