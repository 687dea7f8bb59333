"""Count tables in CSV or TSV, read a line at a time into a sparse matrix."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd
from scipy import sparse

from ...compute import notify
from ...errors import InputError, listing
from ..contents import Contents, refuse_repeats, unique_genes
from ..extracts import Extract
from ..paths import reading
from ..text import (
    MISSING,
    Row,
    find_separator,
    is_comment,
    is_number,
    read_lines,
    split_rows,
)
from ..values import NumberParser, typed
from .imaging import cosmx_keys, cosmx_numbers
from .long_tables import long_layout, read_long_table
from .name_files import SYMBOL_HEADING, warn_of_dates
from .orientation import genes_are_rows

_HEAD_LINES = 40
# Headings of numbers that describe a gene or a cell, and are not counts.
_ANNOTATION = re.compile(
    r"chr(om(osome)?)?|start|end|strand|(gene|effective)?[ _.]?length|(entrez|gene)[ _.]?(gene)?id"
    r"|((seurat|assigned)_)?clusters?|leiden|louvain|batch|sample|donor|replicate"
    r"|n_?(counts?|features?|genes?|umis?)(_\w+)?|total_counts|(percent|pct)[_.]\w+",
    re.IGNORECASE,
)
# Sums that a spreadsheet, HTSeq or STAR adds. As a gene or a cell they would distort every other.
_SUMMARY = re.compile(
    r"(grand )?totals?:?|sum|x?__[a-z_]+|n_(unmapped|multimapping|nofeature|ambiguous)"
    r"|no_feature|ambiguous|too_low_aqual|not_aligned|alignment_not_unique|unassigned_\w+",
    re.IGNORECASE,
)
_LIKE_A_NUMBER = re.compile(r"\W*\d[\d\W]*(e[+-]?\d+)?", re.IGNORECASE)
# "cell1" is a cell, and no heading of names.
_CORNER = re.compile(
    r"(gene|cell|barcode|feature|symbol|name|index|entrez)\D*$|^(id|x|unnamed: 0)$", re.IGNORECASE
)


@dataclass(frozen=True)
class _Plan:
    """How the lines under the header divide into names and numbers."""

    path: str
    separator: str
    header_line: int
    headings: list[str]
    labels: list[int]
    numbers: list[int]
    is_cosmx: bool


def read_count_table(path: str, rows: str | None) -> Contents:
    """Read a table of genes by cells or cells by genes. Columns of text become annotations."""
    with reading(path), closing(read_lines(path)) as stream:
        head = list(islice(stream, _HEAD_LINES))
        separator = find_separator(head) or " "
        header, body = _header(path, list(split_rows(head, separator)))
        plan = _plan(path, header, body, separator)
        reader = csv.reader(chain(head, stream), delimiter=separator, skipinitialspace=True)
        lines = _data_rows(plan, (Row(reader.line_num, fields) for fields in reader))
        if layout := long_layout(plan.headings, plan.labels, plan.numbers, body):
            down, across, matrix = read_long_table(path, plan.headings, layout, separator, lines)
            corner, rows = plan.headings[layout.down], "genes" if layout.is_headed else rows
        else:
            labels, matrix = _read_body(plan, lines)
            down, corner = _annotations(plan, labels), plan.headings[plan.labels[0]]
            rows = "cells" if plan.is_cosmx else rows
            across = pd.DataFrame(index=pd.Index([plan.headings[at] for at in plan.numbers]))
    sums = [np.asarray(axis.index.str.fullmatch(_SUMMARY)) for axis in (down, across)]
    if names := [*down.index[sums[0]], *across.index[sums[1]]]:
        notify(f"{path}: left out the sums {listing(names)}, which are neither genes nor cells.")
        down, across, matrix = down[~sums[0]], across[~sums[1]], matrix[~sums[0]][:, ~sums[1]]
    if genes_are_rows(path, down.index, across.index, corner, rows):
        down, across, matrix = across, down, matrix.T
    refuse_repeats(down.index, path, "cell name")
    warn_of_dates(path, across.index)
    return Contents(down, unique_genes(across), {("X",): [Extract.of(matrix)]})


def _header(path: str, head: list[Row]) -> tuple[Row, list[Row]]:
    """Find the header below any title, and return it with the rows under it."""
    head = [row for row in head if not is_comment(row)]
    widest = Counter(len(row.filled) for row in head if len(row.filled) > 1).most_common(1)
    # The header may lack the corner, and a title has far fewer fields.
    table = [row for row in head if widest and 2 * len(row.filled) > widest[0][0]]
    if len(table) < 2:
        raise _not_a_table(path)
    return table[0], table[1:]


def _plan(path: str, header: Row, body: list[Row], separator: str) -> _Plan:
    """Tell columns of names from columns of numbers."""
    width = Counter(len(row.fields) for row in body).most_common(1)[0][0]
    headings = [""] * (width == len(header.fields) + 1) + header.fields
    labels: list[int] = []
    numbers: list[int] = []
    keys = cosmx_keys(headings)
    for column, heading in enumerate(headings):
        values = [row.fields[column] for row in body if column < len(row.fields)]
        if not heading and not any(values):
            continue
        known = [value for value in values if value.casefold() not in MISSING]
        is_text = sum(not _LIKE_A_NUMBER.fullmatch(value) for value in known) > len(known) / 2
        names_lines = not labels and not numbers and (not heading or _CORNER.search(heading))
        if is_text or names_lines or heading in keys or _ANNOTATION.fullmatch(heading):
            labels.append(column)
        elif heading:
            numbers.append(column)
        else:
            raise InputError(f"{path}, line {header.line}: column {column + 1} has no name.")
    if not numbers:
        raise _not_a_table(path)
    if not labels:
        raise InputError(f"{path} has no names for its lines. Save it with row names.")
    names, corner = [headings[column] for column in numbers], headings[labels[0]]
    is_corner = not corner or _CORNER.search(corner)
    if all(map(is_number, names)) and (not is_corner or len(set(names)) < len(names)):
        raise InputError(f"{path} has no header. Put the cell or gene names on its first line.")
    # With names in `cell_id`, as after Seurat, they are annotations like any other.
    at = headings.index(keys[1]) if keys else None
    is_cosmx = at is not None and any(is_number("".join(row.fields[at : at + 1])) for row in body)
    return _Plan(path, separator, header.line, headings, labels, numbers, is_cosmx)


def _not_a_table(path: str) -> InputError:
    return InputError(
        f"{path} is not a count table: that has a line of names, then lines of a name and numbers."
    )


def _read_body(plan: _Plan, lines: Iterable[Row]) -> tuple[list[list[str]], sparse.csr_matrix]:
    labels, positions, values = [], [], []
    parser, picked = NumberParser(plan.separator), np.array(plan.numbers)
    for row in lines:
        labels.append([row.fields[column].strip() for column in plan.labels])
        if not any(labels[-1]):
            raise InputError(f"{plan.path}, line {row.line} has no name.")
        fields = np.array(row.fields, dtype=object)[picked]
        # Most fields are zeros, and need no parsing.
        found = np.flatnonzero(fields != "0")
        numbers = parser.parse(fields[found], row.line)
        if len(bad := found[np.isnan(numbers)]):
            raise InputError(
                f"{plan.path}, line {row.line}, column {plan.headings[picked[bad[0]]]!r}: "
                f"{fields[bad[0]]!r} is not a number. Write plain numbers, and 0 for no counts."
            )
        positions.append(found[numbers != 0].astype(np.int32))
        values.append(numbers[numbers != 0])
    parser.refuse_doubts(plan.path)
    pointers = np.cumsum([0, *map(len, values)])
    parts = (np.concatenate(values), np.concatenate(positions), pointers)
    return labels, sparse.csr_matrix(parts, shape=(len(labels), len(plan.numbers)))


def _data_rows(plan: _Plan, lines: Iterable[Row]) -> Iterator[Row]:
    needed = max(plan.labels[-1], plan.numbers[-1]) + 1
    for row in lines:
        if row.line <= plan.header_line or not any(map(str.strip, row.fields)):
            continue
        if row.fields[0].startswith(("#", "```")) and not any(row.fields[1:]):
            continue
        if len(row.fields) < needed or any(map(str.strip, row.fields[needed:])):
            raise InputError(
                f"{plan.path}, line {row.line}: found {len(row.fields):,} fields where the header "
                f"has {needed:,}. The file is cut short, or this line is not part of the table."
            )
        yield row


def _annotations(plan: _Plan, labels: list[list[str]]) -> pd.DataFrame:
    """Index the lines by their gene symbols, or else by the first column that tells them apart."""
    headings = [plan.headings[column] or f"column_{column + 1}" for column in plan.labels]
    refuse_repeats(pd.Index(headings), plan.path, "column name")
    table = pd.DataFrame(labels, columns=headings, dtype=object)
    table.attrs["separator"] = plan.separator
    numbering = [str(number) for number in range(len(labels) + 1)]
    is_numbered = table.iloc[:, 0].tolist() in (numbering[:-1], numbering[1:])
    if is_numbered and len(headings) > 1 and not plan.headings[plan.labels[0]]:
        table = table.iloc[:, 1:]
    if plan.is_cosmx:
        # A cell's number starts again in each field of view.
        numbers = cosmx_numbers(table, plan.path)
        table = table.drop(columns=cosmx_keys(table.columns))
        own = [name for name in table if table[name].is_unique]
        joined = (
            table.pop(own[0])
            if own
            else numbers["fov"].astype(str) + "_" + numbers["cell_ID"].astype(str)
        )
        numbers = numbers.assign(**{name: typed(table[name]) for name in table})
        return numbers.set_axis(joined.tolist())
    symbols = [name for name in table if SYMBOL_HEADING.fullmatch(name) and all(table[name])]
    names = table.pop((symbols or [name for name in table if table[name].is_unique] or [*table])[0])
    return pd.DataFrame({name: typed(table[name]).array for name in table}, index=names.tolist())
