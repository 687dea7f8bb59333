"""Gene lists: typed, pasted, or a column of a table."""

import csv
import os
import re

from ..errors import InputError, listing
from .text import Row, find_separator, is_date, is_number, read_text, split_rows

# Headings of a column of genes, the most telling first.
_HEADINGS = (
    *("genesymbol", "hgncsymbol", "mgisymbol", "symbol", "genename", "gene", "featurename"),
    *("marker", "markergene", "feature", "name", "genelist", "geneid", "ensemblgeneid"),
    *("ensemblid", "ensembl", "id", "x"),
)
_TITLE_WORD = re.compile(r"\b(genes?|markers?|list|signature|table|sheet)\b|:$", re.IGNORECASE)
# Comments, Markdown fences and bullets, and a spreadsheet's sum.
_NOT_A_NAME = re.compile(r"\s#(\s.*|$)|^\s*(#|```|total\b).*|^\s*([-*•]|\d+[.)])\s", re.IGNORECASE)
_MAX_TITLE_ROWS = 10


def read_gene_list(path: str | os.PathLike[str]) -> list[str]:
    """Read gene names from a text, CSV or TSV file.

    Parameters
    ----------
    path
        The file. `parse_gene_list` describes what it may hold.

    Returns
    -------
    list of str
        The names in the file's order, each once.
    """
    text = read_text(path)
    try:
        genes = parse_gene_list(text)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not genes:
        raise InputError(f"{path} holds no gene names. Write one name on each line.")
    return genes


def parse_gene_list(text: str) -> list[str]:
    """Split typed or pasted text into gene names.

    Names may be separated by lines, commas, semicolons, tabs or spaces, and may be quoted or in a
    Python or R list. A title, a heading and `#` comments are left out. From a table, the column
    headed `gene`, `symbol` or the like is taken, or else the only one that is not numbers.

    Parameters
    ----------
    text
        The list.

    Returns
    -------
    list of str
        The names in order, each once. Empty if the text has none.
    """
    text = re.sub(r"^(c?\(|\[)(.*)[)\]]$", r"\2", text.strip("\ufeff \r\n"), flags=re.DOTALL)
    lines = [_NOT_A_NAME.sub("", line) + "\n" for line in text.splitlines()]
    try:
        rows = list(split_rows(lines, find_separator(lines[:200]) or "\t"))
    except csv.Error as error:
        raise InputError(
            "A quote is never closed, or a line is far too long for a name."
        ) from error
    entries = _headed_column(rows)
    if entries is None:
        entries = _unheaded_entries(_without_title(rows))
    if dates := [entry for entry in entries if is_date(entry)]:
        raise InputError(
            f"A spreadsheet has turned gene names such as SEPT2 or MARCH1 into dates: "
            f"{listing(dates)}. Format the column as text and type them again."
        )
    names = (word.strip("\"'‘’“”") for entry in entries for word in re.split(r"[\s,;|]+", entry))  # noqa: RUF001
    return list(dict.fromkeys(name for name in names if name))


def _headed_column(rows: list[Row]) -> list[str] | None:
    for position, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        # Plurals count, but IDS is a gene.
        headings = [re.sub(r"[^a-z0-9]|(?<=...)s$", "", field.casefold()) for field in row.fields]
        heading = next((heading for heading in _HEADINGS if heading in headings), None)
        body = rows[position + 1 :]
        # A one-letter or two-letter heading further down is more likely a gene.
        if heading is None or (position and len(heading) < 3):
            continue
        # R leaves the row names without a heading.
        shift = bool(body) and all(len(below.fields) == len(headings) + 1 for below in body)
        column = headings.index(heading) + shift
        if not body:
            return None if column else row.fields[1:]
        return [below.fields[column] for below in body if column < len(below.fields)]
    return None


def _without_title(rows: list[Row]) -> list[Row]:
    """Drop opening lines of prose. A doubtful line stays, and is then reported as unknown genes."""
    last = rows[-1].filled[0] if rows else ""

    def is_prose(row: Row) -> bool:
        words = " ".join(row.filled).split()
        plain = any(word.isalpha() and word.islower() for word in words) and not last.islower()
        is_phrase = len(row.filled) == 1 and len(words) > 1
        return bool(_TITLE_WORD.search(" ".join(words))) or (is_phrase and plain)

    while len(rows) > 1 and (is_prose(rows[0]) or rows[0].fields[0].startswith("sep=")):
        rows = rows[1:]
    return rows


def _unheaded_entries(rows: list[Row]) -> list[str]:
    if len(rows) > 1 and len({len(row.fields) for row in rows}) == 1:
        columns = list(zip(*(row.fields for row in rows), strict=True))
        named = [c for c in columns if not all(is_number(f) or f in ("", "NA") for f in c[1:])]
        numeric = [column for column in columns if column not in named and any(column)]
        if len(named) == 1 and numeric:
            has_header = not all(is_number(column[0]) for column in numeric)
            return list(named[0][has_header:])
    return [field for row in rows for field in row.filled]
