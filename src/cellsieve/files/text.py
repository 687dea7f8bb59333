"""Text files as people and spreadsheets save them."""

import csv
import os
import re
from collections import Counter
from collections.abc import Generator, Iterable, Iterator, Sequence
from typing import NamedTuple

import charset_normalizer

from ..errors import InputError
from .paths import open_bytes, reading
from .workbooks import WORKBOOK, sheet_lines

MAX_CHARACTERS = 200_000_000
MISSING = frozenset(["", "na", "n/a", "nan", "#n/a", "null"])
_SEPARATORS = "\t;,|"
_PIECE_BYTES = 32 << 20
_LINE = re.compile(r"[^\r\n]*(\r\n?|\n)|[^\r\n]+")
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"\d\d?[-. ] ?{_MONTH}([- ]\d+)?|{_MONTH}[- ]\d\d|\d{{1,4}}([-/.])\d\d?\4\d{{1,4}}"
    r"([ T]\d\d?:\d\d[\d:.]*( ?[AP]M|Z)?)?",
    re.IGNORECASE,
)


class Row(NamedTuple):
    """The fields on one line of a file, without surrounding spaces."""

    line: int
    fields: list[str]

    @property
    def filled(self) -> list[str]:
        """The fields that are not empty."""
        return [field for field in self.fields if field]


def read_lines(path: str | os.PathLike[str]) -> Generator[str]:
    """Stream the lines of a text file, compressed or not, or of a workbook's sheet as CSV."""
    if WORKBOOK.search(os.fspath(path)):
        yield from sheet_lines(path)
        return
    with reading(path), open_bytes(path) as stream:
        # A count table can be larger than memory.
        while piece := stream.read(_PIECE_BYTES) + stream.readline():
            yield from map(re.Match.group, _LINE.finditer(_decode(piece, path)))


def read_text(path: str | os.PathLike[str]) -> str:
    """Return the whole of a list or sheet saved as UTF-8, UTF-16, Windows text or a workbook."""
    lines, size = [], 0
    for line in read_lines(path):
        lines.append(line)
        if (size := size + len(line)) > MAX_CHARACTERS:
            raise InputError(f"{path} is over {MAX_CHARACTERS // 10**6} MB: is it the right file?")
    return "".join(lines)


def _decode(content: bytes, path: object) -> str:
    # Gene names are no prose, so the library's judgement of what reads well is turned off.
    match = charset_normalizer.from_bytes(
        content,
        cp_isolation=["utf_8", "utf_16", "cp1252"],
        steps=1,
        chunk_size=1,
        threshold=100,
        preemptive_behaviour=False,
    ).best()
    if match is None or "\0" in str(match):
        raise InputError(f"{path} is not a text file. Save it as CSV in UTF-8, and pass that.")
    return str(match)


def find_separator(lines: Sequence[str]) -> str | None:
    """Return the separator that cuts the most lines into the same number of fields, if any does."""
    unquoted = [re.sub(r'"[^"]*"', "", line) for line in lines]

    def agreement(separator: str) -> int:
        cuts = Counter(line.count(separator) for line in unquoted if separator in line)
        return max(cuts.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    return best if agreement(best) else None


def split_rows(lines: Iterable[str], separator: str) -> Iterator[Row]:
    """Cut lines into fields, leaving out rows with nothing in them."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    for fields in reader:
        row = Row(reader.line_num, [field.strip() for field in fields])
        if any(row.fields):
            yield row


def is_comment(row: Row) -> bool:
    """Tell whether a row is a remark, a Markdown fence, or Excel's `sep=` line."""
    return re.match(r"#+(\s|$)|```|sep=", row.fields[0]) is not None


def is_number(text: str) -> bool:
    """Tell whether text is a number, with a decimal point or comma."""
    return _NUMBER.fullmatch(text) is not None


def is_date(text: str) -> bool:
    """Tell whether text is what a spreadsheet makes of gene names such as SEPT2 and MARCH1."""
    return _DATE.fullmatch(text) is not None
