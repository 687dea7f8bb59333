"""The files that name a matrix's genes and cells. Headings or contents say what a column is."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import dropwhile

import numpy as np
import pandas as pd

from ...compute import notify
from ...errors import InputError, listing
from ..paths import reading
from ..text import find_separator, is_comment, is_date, read_text, split_rows
from ..values import typed
from .feature_types import TYPES
from .orientation import CELL_NAME, GENE_ID


def _any_of(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern.replace(" ", "[ _.]?"), re.IGNORECASE)


SYMBOL_HEADING = _any_of(r"(gene|hgnc|mgi)? symbols?|(external )?(gene|feature) (short )?names?")
_ID_HEADING = _any_of(r"(ensembl )?(gene|feature) ids?|ensembl( id)?|entrez( gene)?( id)?|id")
_TYPE_HEADING = _any_of(r"feature types?")
_BARCODE_HEADING = _any_of(r"(cell )?barcodes?|cell (id|name)s?|cells?|bc wells|obs names|cb")
# What R and pandas write over a column that has no name of its own, and other vague headings.
_VAGUE_HEADING = _any_of(r"x|V\d|(gene|feature|name)s?|index|var names|(row|col)names\W.*|value")
_HEADINGS = (SYMBOL_HEADING, _ID_HEADING, _TYPE_HEADING, _BARCODE_HEADING, _VAGUE_HEADING)
_AFTER_THE_NAME = ("feature_types", "chromosome", "start", "end")
_MAX_TITLE_ROWS = 10


def read_barcodes(paths: Sequence[str]) -> pd.DataFrame:
    """Return `obs`: the cells' names, and what else the file says of them."""
    table = _table(paths[0])
    unique = [name for name in table if table[name].is_unique]
    headed = [name for name in unique if _BARCODE_HEADING.fullmatch(str(name))]
    alike = [name for name in unique if _share(table[name], CELL_NAME) > 0.5]
    # R's row names come first, and are the cells' full names even beside a column of barcodes.
    row_names = [name for name in unique if name == ""]
    names = table.pop([*row_names, *headed, *alike, *unique, *table][0])
    columns = {_label(name): typed(table[name]).array for name in table}
    return pd.DataFrame(columns, index=pd.Index(names.tolist()))


def read_features(paths: Sequence[str]) -> pd.DataFrame:
    """Return a table with `name`, and `gene_ids` and `feature_types` where the files have them."""
    table, *more = map(_table, paths)
    # kb keeps ids and symbols in two files.
    if more and table.shape == more[0].shape == (len(table), 1):
        table = pd.concat([table, more[0]], axis=1, ignore_index=True)
    roles = _roles(table)
    if roles["name"] != roles.get("gene_ids", roles["name"]):
        names, ids = table[roles["name"]], table[roles["gene_ids"]]
        table[roles["name"]] = names.mask(names.str.casefold().isin(["", "na", "nan"]), ids)
    rest = [name for name in table if name not in roles.values()]
    if (roles.get("gene_ids"), roles["name"]) == (0, 1):
        roles |= {
            role: at
            for at, role in enumerate(_AFTER_THE_NAME, 2)
            if at in rest and role not in roles
        }
    roles |= {_label(name): name for name in rest if name not in roles.values()}
    features = pd.DataFrame({role: table[name] for role, name in roles.items()})
    warn_of_dates(paths[0], features["name"])
    return features


def warn_of_dates(path: str, genes: Sequence[str]) -> None:
    """Say which genes a spreadsheet has spoilt."""
    if dates := [name for name in genes if is_date(name)]:
        notify(
            f"{path}: a spreadsheet has turned gene names such as SEPT2 or MARCH1 into dates, "
            f"which are kept as they are: {listing(dates, 5)}."
        )


def _roles(table: pd.DataFrame) -> dict[str, str | int]:
    """Find the columns of ids, names and types."""
    free = list(table)

    def take(*choices: list[str | int]) -> str | int | None:
        found = next((name for choice in choices for name in choice if name in free), None)
        if found is not None:
            free.remove(found)
        return found

    def headed(pattern: re.Pattern[str]) -> list[str | int]:
        return [name for name in table if pattern.fullmatch(str(name))]

    typelike = [name for name in table if any(map(TYPES.fullmatch, table[name].unique()))]
    types = take(headed(_TYPE_HEADING), typelike)
    symbols = take(headed(SYMBOL_HEADING))
    numbers = [name for name in free if table[name].str.isdigit().all() and table[name].is_unique]
    # Genes without a symbol have their id for one, so the purest column holds the ids.
    shares = {name: _share(table[name], GENE_ID) for name in free}
    idlike = sorted((name for name in free if shares[name] > 0.5), key=lambda name: -shares[name])
    ids = take(headed(_ID_HEADING), idlike, [name for name in numbers if name in (0, 1)])
    # A column of few values is a biotype, a chromosome or a genome.
    varied = [name for name in free if 2 * table[name].nunique() > len(table)]
    is_cellranger = free[:2] == [0, 1] and table[0].is_unique and (1 in varied or types == 2)
    if is_cellranger and ids is None and symbols is None:
        ids, symbols = take([0]), take([1])
    if symbols is None:
        symbols = take(varied, free if ids is None else [])
    name = next(each for each in (symbols, ids, types) if each is not None)
    roles = {"gene_ids": ids, "name": name, "feature_types": types}
    return {role: column for role, column in roles.items() if column is not None}


def _table(path: str) -> pd.DataFrame:
    """Read a file as text, without row numbers. Columns are numbered if there is no header."""
    lines = read_text(path).splitlines(keepends=True)
    separator = _separator([line.rstrip("\r\n") for line in lines[:200] if line.strip()])
    if separator == " ":
        lines = [re.sub(rf'(?i)(?<!")\b({TYPES.pattern})\b', r'"\1"', line) for line in lines]
    with reading(path):
        rows = [row.fields for row in split_rows(lines, separator) if not is_comment(row)]
    rows = _from_the_table_on(rows)
    header = rows.pop(0) if rows and _is_header(rows) else None
    if not rows:
        raise InputError(f"{path} is empty. Copy or export it again.")
    table = pd.DataFrame(rows, dtype=object).fillna("")
    table.attrs["separator"] = separator
    if header is not None:
        # R leaves the row names without a heading.
        header = [""] * (len(rows[0]) == len(header) + 1) + header
        seen = Counter(header[: table.shape[1]])
        table.columns = [
            header[at] if at < len(header) and (seen[header[at]] == 1 or not at) else at
            for at in table
        ]
    table = table.loc[:, (table != "").any()]
    if table.shape[1] > 1 and _numbers_the_rows(table.iloc[:, 0]):
        table = table.iloc[:, 1:]
    return table if header is not None else table.set_axis(range(table.shape[1]), axis=1)


def _separator(lines: list[str]) -> str:
    """Return what cuts most lines. One name with a comma or a space in it makes no table."""
    unquoted = [re.sub(r'"[^"]*"', "x", line).strip(" ") for line in lines]
    for separator in (find_separator(lines), " "):
        # "Cell 1" and "Cell 2" are names.
        if separator == " " and len({line.split(" ")[0] for line in lines}) < len(lines):
            continue
        if separator and 2 * sum(separator in line for line in unquoted) > len(lines):
            return separator
    return "\t"


def _from_the_table_on(rows: list[list[str]]) -> list[list[str]]:
    """Drop title lines: phrases in the first field alone, above rows that are not."""

    def is_title(fields: list[str]) -> bool:
        return " " in fields[0] and not any(fields[1:]) and not _has_heading(fields)

    head = rows[:_MAX_TITLE_ROWS]
    return rows if all(map(is_title, head)) else list(dropwhile(is_title, rows))


def _has_heading(fields: list[str]) -> bool:
    return any(pattern.fullmatch(field) for field in fields for pattern in _HEADINGS)


def _is_header(rows: list[list[str]]) -> bool:
    first, *body = rows[:50]
    if not body:
        return _has_heading(first)
    lacks_corner = not first[0] or all(len(row) == len(first) + 1 for row in body)
    # pandas numbers columns that have no names.
    is_numbered = first == [str(at) for at in range(len(first))] and not body[0][0].isdigit()
    # X is a chromosome too, and so is a heading only in the first column.
    telling = [field for at, field in enumerate(first) if not at or len(field) > 2]
    repeats = any(field in row for row in body for field in telling if _has_heading([field]))
    return lacks_corner or is_numbered or (_has_heading(telling) and not repeats)


def _numbers_the_rows(column: pd.Series) -> bool:
    if not column.str.isdigit().all():
        return False
    numbers = column.astype(float).to_numpy()
    return column.name == "" or bool(numbers[0] in (0, 1) and (np.diff(numbers) == 1).all())


def _share(column: pd.Series, pattern: re.Pattern[str]) -> float:
    some = column.iloc[:: 1 + len(column) // 500]
    return sum(pattern.search(text) is not None for text in some) / len(some)


def _label(name: str | int) -> str:
    return f"column_{name + 1}" if isinstance(name, int) else name or "row_names"
