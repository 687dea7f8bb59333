"""Count tables in CSV or TSV, read a line at a time into a sparse matrix."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from cellsieve.compute import notify
from cellsieve.errors import InputError, listing

from .contents import Contents, refuse_repeats, unique_genes
from .matrices import in_memory
from .orientation import genes_are_rows
from .paths import reading
from .text import MISSING, Row, find_separator, is_date, is_number, open_text, split_rows

_HEAD_LINES = 40
# Columns that describe a gene with numbers, as featureCounts and Ensembl exports have.
_ANNOTATION = re.compile(
    r"chr(om(osome)?)?|start|end|strand|(gene|effective)?[ _.]?length|(entrez|gene)[ _.]?(gene)?id",
    re.IGNORECASE,
)
# Sums that a spreadsheet or HTSeq adds. As a gene or a cell they would distort every other.
_SUMMARY = re.compile(r"(grand )?totals?:?|sum|__[a-z_]+", re.IGNORECASE)
_THOUSANDS = re.compile(r"[1-9]\d{0,2}([,.]\d{3})+")


@dataclass(frozen=True)
class _Plan:
    """How the lines under the header divide into names and numbers."""

    path: str
    header_line: int
    headings: list[str]
    labels: list[int]
    numbers: list[int]
    decimal: str


def read_count_table(path: str, rows: str | None) -> Contents:
    """Read a table of genes by cells or cells by genes. Columns of text become annotations."""
    with reading(path), open_text(path) as stream:
        head = list(islice(stream, _HEAD_LINES))
        separator = find_separator(head) or " "
        plan = _plan(path, list(split_rows(head, separator)), separator)
        reader = csv.reader(chain(head, stream), delimiter=separator, skipinitialspace=True)
        lines = (Row(reader.line_num, fields) for fields in reader)
        labels, matrix = _read_body(plan, lines)
    down = _annotations(labels, [plan.headings[column] for column in plan.labels])
    across = pd.DataFrame(index=pd.Index([plan.headings[column] for column in plan.numbers]))
    sums = [np.asarray(axis.index.str.fullmatch(_SUMMARY)) for axis in (down, across)]
    if names := [*down.index[sums[0]], *across.index[sums[1]]]:
        notify(f"{path}: left out the sums {listing(names)}, which are neither genes nor cells.")
        down, across, matrix = down[~sums[0]], across[~sums[1]], matrix[~sums[0]][:, ~sums[1]]
    if genes_are_rows(path, down.index, across.index, plan.headings[plan.labels[0]], rows):
        down, across, matrix = across, down, matrix.T
    refuse_repeats(down.index, path, "cell name")
    if dates := [name for name in across.index if is_date(name)]:
        notify(
            f"{path}: a spreadsheet has turned gene names such as SEPT2 or MARCH1 into dates, "
            f"which are kept as they are: {listing(dates, 5)}."
        )
    return Contents(down, unique_genes(across), {("X",): in_memory(matrix)})


def _plan(path: str, head: list[Row], separator: str) -> _Plan:
    """Find the header below any title, and tell columns of names from columns of numbers."""
    head = [row for row in head if not _is_comment(row)]
    widest = Counter(len(row.filled) for row in head if len(row.filled) > 1).most_common(1)
    # The header may lack the corner, and a title has far fewer fields.
    table = [row for row in head if widest and 2 * len(row.filled) > widest[0][0]]
    if len(table) < 2:
        raise _not_a_table(path)
    header, body = table[0], table[1:]
    width = Counter(len(row.fields) for row in body).most_common(1)[0][0]
    headings = [""] * (width == len(header.fields) + 1) + header.fields
    labels, numbers = [], []
    for column, heading in enumerate(headings):
        values = [row.fields[column] for row in body if column < len(row.fields)]
        if not heading and not any(values):
            continue
        is_text = not any(is_number(value) or value.casefold() in MISSING for value in values)
        is_text = is_text or sum(map(_is_word, values)) > len(values) / 2
        if not labels or is_text or _ANNOTATION.fullmatch(heading):
            labels.append(column)
        elif heading:
            numbers.append(column)
        else:
            raise InputError(f"{path}, line {header.line}: column {column + 1} has no name.")
    if not numbers:
        raise _not_a_table(path)
    names = [headings[column] for column in numbers]
    if all(map(is_number, names)) and ("0" in names[1:] or len(set(names)) < len(names)):
        raise InputError(f"{path} has no header. Put the cell or gene names on its first line.")
    values = [field for row in body for field in row.fields if is_number(field)]
    commas = [value for value in values if "," in value and not _THOUSANDS.fullmatch(value)]
    points = [value for value in values if "." in value and not _THOUSANDS.fullmatch(value)]
    decimal = "," if commas else "." if points or separator != ";" else ""
    return _Plan(path, header.line, headings, labels, numbers, decimal)


def _is_word(value: str) -> bool:
    return any(map(str.isalpha, value)) and not (is_number(value) or value.casefold() in MISSING)


def _is_comment(row: Row) -> bool:
    return row.fields[0].startswith("#") and len(row.filled[0]) > 1 and " " in row.fields[0]


def _not_a_table(path: str) -> InputError:
    return InputError(
        f"{path} is not a count table: that has a line of names, then lines of a name and numbers."
    )


def _read_body(plan: _Plan, lines: Iterable[Row]) -> tuple[list[list[str]], sparse.csr_matrix]:
    labels, positions, values = [], [], []
    for row in _data_rows(plan, lines):
        labels.append([row.fields[column].strip() for column in plan.labels])
        fields = np.array(row.fields, dtype=object)[plan.numbers]
        # Most fields are zeros, and need no parsing.
        found = np.flatnonzero(fields != "0")
        numbers = _numbers(plan, row.line, found, fields[found])
        positions.append(found[numbers != 0].astype(np.int32))
        values.append(numbers[numbers != 0])
    pointers = np.cumsum([0, *map(len, values)])
    parts = (np.concatenate(values), np.concatenate(positions), pointers)
    return labels, sparse.csr_matrix(parts, shape=(len(labels), len(plan.numbers)))


def _data_rows(plan: _Plan, lines: Iterable[Row]) -> Iterator[Row]:
    needed = max(plan.labels[-1], plan.numbers[-1]) + 1
    for row in lines:
        if row.line <= plan.header_line or not any(map(str.strip, row.fields)):
            continue
        if row.fields[0].startswith("#") and not any(row.fields[1:]):
            continue
        if len(row.fields) < needed or any(map(str.strip, row.fields[needed:])):
            raise InputError(
                f"{plan.path}, line {row.line}: found {len(row.fields):,} fields where the header "
                f"has {needed:,}. The file is cut short, or this line is not part of the table."
            )
        yield row


def _numbers(
    plan: _Plan, line: int, found: NDArray[np.intp], texts: NDArray[np.object_]
) -> NDArray[np.float32]:
    """Parse one line's numbers, or name the first field that is not one."""
    if plan.decimal == "." and (numbers := _finite(texts)) is not None:
        return numbers
    parsed = []
    for position, text in zip(found, map(str.strip, texts), strict=True):
        if _THOUSANDS.fullmatch(text) and (not plan.decimal or plan.decimal not in text):
            problem = "could be thousands or a fraction. Save numbers without thousands separators"
        elif is_number(text) and abs(value := float(text.replace(",", "."))) < 1e38:
            parsed.append(value)
            continue
        else:
            problem = "is not a number. Write 0 where nothing was counted"
        heading = plan.headings[plan.numbers[position]]
        raise InputError(f"{plan.path}, line {line}, column {heading!r}: {text!r} {problem}.")
    return np.array(parsed, dtype=np.float32)


def _finite(texts: NDArray[np.object_]) -> NDArray[np.float32] | None:
    try:
        numbers = texts.astype(np.float64)
    except ValueError:
        return None
    return numbers.astype(np.float32) if (np.abs(numbers) < 1e38).all() else None


def _annotations(labels: list[list[str]], headings: Sequence[str]) -> pd.DataFrame:
    """Index the lines by their names: the first column, unless that only numbers the lines."""
    names = [heading or f"column_{place + 1}" for place, heading in enumerate(headings)]
    table = pd.DataFrame(labels, columns=names)
    numbered = table.iloc[:, 0].tolist() in (
        [str(number + first) for number in range(len(table))] for first in (0, 1)
    )
    if numbered and len(names) > 1:
        table = table.iloc[:, 1:]
    return table.iloc[:, 1:].set_axis(pd.Index(table.iloc[:, 0].tolist()))
