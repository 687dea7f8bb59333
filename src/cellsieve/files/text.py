"""Text files as people and spreadsheets save them."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple, TextIO

import charset_normalizer

from ..errors import InputError
from .paths import open_bytes, reading

MAX_CHARACTERS = 200_000_000
MISSING = frozenset(["", "na", "n/a", "nan", "#n/a", "null"])
_SEPARATORS = "\t;,|"
_SAMPLE_BYTES = 1 << 20
# In order of trust: any bytes pass for Windows text.
_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
_NUMBER = re.compile(r"[+-]?(\d+([.,]\d*)?|[.,]\d+)(e[+-]?\d+)?", re.IGNORECASE)
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)"
_DATE = re.compile(
    rf"\d\d?[-. ] ?{_MONTH}([- ]\d+)?|{_MONTH}[- ]\d\d|\d{{1,4}}([-/.])\d\d?\4\d{{1,4}}",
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


@contextmanager
def open_text(path: str | os.PathLike[str]) -> Iterator[TextIO]:
    """Open a text file, compressed or not, to stream it."""
    with open_bytes(path) as stream:
        sample = stream.read(_SAMPLE_BYTES)
    if len(sample) == _SAMPLE_BYTES:  # It may end in half a character.
        sample = sample.rstrip(bytes(range(128, 256)))
    matches = charset_normalizer.from_bytes(sample, cp_isolation=_ENCODINGS, threshold=100)
    match = min(matches, key=lambda match: _ENCODINGS.index(match.encoding), default=None)
    if match is None or "\0" in str(match):
        raise InputError(
            f"{path} is not a text file. If it is a workbook, save the sheet as CSV and pass that."
        )
    encoding = "utf_8_sig" if match.encoding == "utf_8" else match.encoding
    with open_bytes(path) as stream, io.TextIOWrapper(stream, encoding=encoding) as text:
        yield text


def read_text(path: str | os.PathLike[str]) -> str:
    """Return the whole of a list or sheet saved as UTF-8, UTF-16 or Windows text."""
    with reading(path), open_text(path) as stream:
        text = stream.read(MAX_CHARACTERS + 1)
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{path} is over {MAX_CHARACTERS // 10**6} MB: is it the right file?")
    return text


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


def is_number(text: str) -> bool:
    """Tell whether text is a number, with a decimal point or comma."""
    return _NUMBER.fullmatch(text) is not None


def is_date(text: str) -> bool:
    """Tell whether text is what a spreadsheet makes of gene names such as SEPT2 and MARCH1."""
    return _DATE.fullmatch(text) is not None
