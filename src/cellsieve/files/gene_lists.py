"""Gene lists: typed, pasted, or a column of a table."""

import csv
import os
import re
from collections.abc import Container
from itertools import dropwhile

from ..errors import InputError, listing
from .text import Row, find_separator, is_date, is_number, read_text, split_rows

# Headings of a column of genes, the most telling first.
_HEADINGS = (
    *("genesymbol", "hgncsymbol", "mgisymbol", "symbol", "genename", "gene", "featurename"),
    *("marker", "markergene", "feature", "name", "genelist", "geneid", "ensemblgeneid"),
    *("ensemblid", "ensembl", "id", "x"),
)
_TITLE_WORD = re.compile(r"\b(genes?|markers?|list|signature|table|sheet)\b", re.IGNORECASE)
# Comments, Markdown fences and bullets, and a spreadsheet's sum.
_NOT_A_NAME = re.compile(r"\s#(\s.*|$)|^\s*(#|```|total\b).*|^\s*([-*•]|\d+[.)])\s", re.IGNORECASE)
_IN_CODE = re.compile(r"^([\w.]+\s*(?:<-|=)\s*)?(c?\(|\[|\{)(\s*[\"'].*)[)\]}]$", re.DOTALL)
_MAX_TITLE_ROWS = 10
_FILLER = frozenset(["and", "or", "etc", "e.g", "i.e"])
_QUOTES = "\"'‘’“”«»`*"  # noqa: RUF001
# "Pericentral markers: Glul", but not "HGNC:132" or "si:ch211".
_LABEL = re.compile(r"^([^:]*[^\s:])\s?:(\s+|$)")


def read_gene_list(
    path: str | os.PathLike[str], *, known: Container[str] | None = None
) -> list[str]:
    """Read gene names from a text, CSV, TSV or Excel file.

    Parameters
    ----------
    path
        The file. `parse_gene_list` describes what it may hold.
    known
        As in `parse_gene_list`.

    Returns
    -------
    list of str
        The names in the file's order, each once.

    Examples
    --------
    >>> read_gene_list("cell_cycle.xlsx", known=adata.var_names)  # doctest: +SKIP
    """
    text = read_text(path)
    try:
        genes = parse_gene_list(text, known=known)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    if not genes:
        raise InputError(f"{path} holds no gene names. Write one name on each line.")
    return genes


def parse_gene_list(text: str, *, known: Container[str] | None = None) -> list[str]:
    """Split typed or pasted text into gene names.

    Names may be separated by lines, commas, semicolons, tabs or spaces, and may be quoted or in a
    Python or R list. A title, a heading and `#` comments are left out. From a table, the column
    headed `gene`, `symbol` or the like is taken, or else the only one that is not numbers.

    Parameters
    ----------
    text
        The list.
    known
        The data's own genes. They decide which words of a title or a sentence are genes, and
        whether a bracket or a full stop is part of a name. Other names in the list are returned
        too, so that they can be reported as missing.

    Returns
    -------
    list of str
        The names in order, each once. Empty if the text has none.

    Examples
    --------
    >>> parse_gene_list("Pericentral markers: Glul, Cyp2e1 and Oat.")
    ['Glul', 'Cyp2e1', 'Oat']
    """
    text = _IN_CODE.sub(r"\3", text.strip("\ufeff \r\n"))
    lines = [_NOT_A_NAME.sub("", line) + "\n" for line in text.splitlines()]
    try:
        rows = list(split_rows(lines, find_separator(lines[:200]) or "\t"))
    except csv.Error as error:
        raise InputError(
            "A quote is never closed, or a line is far too long for a name."
        ) from error
    rows = [row for row in rows if not row.fields[0].startswith("sep=")]
    entries = _headed_column(rows, known)
    if entries is None:
        entries = _named_column(rows) or _without_prose(rows, known)
    if dates := [entry for entry in entries if is_date(entry)]:
        raise InputError(
            f"A spreadsheet has turned gene names such as SEPT2 or MARCH1 into dates: "
            f"{listing(dates)}. Format the column as text and type them again."
        )
    return list(dict.fromkeys(name for entry in entries for name in _words(entry, known)))


def _headed_column(rows: list[Row], known: Container[str] | None) -> list[str] | None:
    for position, row in enumerate(rows[:_MAX_TITLE_ROWS]):
        # Plurals count, but IDS is a gene.
        headings = [re.sub(r"[^a-z0-9]|(?<=...)s$", "", field.casefold()) for field in row.fields]
        heading = next((heading for heading in _HEADINGS if heading in headings), None)
        body = rows[position + 1 :]
        # A one-letter or two-letter heading further down is more likely a gene.
        if heading is None or (position and len(heading) < 3):
            continue
        # "Genes, MKI67, TOP2A" goes on in the next line, and heads no column.
        if known is not None and any(field in known for field in row.filled if not field.isalpha()):
            return None
        # R leaves the row names without a heading.
        shift = bool(body) and all(len(below.fields) == len(headings) + 1 for below in body)
        column = headings.index(heading) + shift
        if not body:
            return None if column else row.fields[1:]
        return [below.fields[column] for below in body if column < len(below.fields)]
    return None


def _named_column(rows: list[Row]) -> list[str] | None:
    """Return the one column of names from a table of numbers, below any title."""
    width = len(rows[-1].filled) if rows else 0
    rows = list(dropwhile(lambda row: len(row.filled) < min(2, width), rows))
    if len(rows) < 2 or len({len(row.fields) for row in rows}) > 1:
        return None
    columns = list(zip(*(row.fields for row in rows), strict=True))
    named = [c for c in columns if not all(is_number(f) or f in ("", "NA") for f in c[1:])]
    numeric = [column for column in columns if column not in named and any(column[1:])]
    if len(named) != 1 or not numeric:
        return None
    has_header = not all(is_number(column[0]) for column in numeric)
    return list(named[0][has_header:])


def _without_prose(rows: list[Row], known: Container[str] | None) -> list[str]:
    """Drop titles, labels and remarks. A doubtful word stays, to be reported as unknown."""
    # Where the genes are in lower case, that is no sign of prose.
    last = _words(" ".join(rows[-1].filled).rpartition(": ")[2], known) if rows else []
    in_lower_case = " ".join(last).islower() and (known is None or any(w in known for w in last))

    def is_plain(word: str) -> bool:
        if _TITLE_WORD.fullmatch(word):
            return True
        return word.isalpha() and word.islower() and not in_lower_case

    def is_known(word: str) -> bool:
        return known is not None and word in known

    entries = []
    for position, row in enumerate(rows):
        fields = row.filled
        if label := _LABEL.match(fields[0]):
            rest = _words(" ".join([fields[0][label.end() :], *fields[1:]]), known)
            # "MKI67: proliferation" has its gene before the colon, and "T cells: CD3E" after it.
            names = [word for word in rest if not is_plain(word)]
            is_gene = is_known(label[1]) or (known is None and rest and not names)
            fields = [label[1], *filter(is_known, names)] if is_gene else names
        for field in fields:
            words = _words(field, known)
            # A lone word in lower case is a name, and "set" or "was" in a phrase is not SET or WAS.
            is_prose = any(map(is_plain, words)) and (words[1:] or _TITLE_WORD.match(words[0]))
            if not is_prose or (all(map(is_known, words)) and not _TITLE_WORD.search(field)):
                entries.append(field)
            elif known is not None:
                entries += [word for word in words if is_known(word) and not is_plain(word)]
            elif fields[1:] or position == len(rows) - 1 or entries:
                after = max(at for at, word in enumerate(words) if is_plain(word)) + 1
                entries += words[after:] or [w for w in words[:1] if not is_plain(w) and entries]
    return entries


def _words(entry: str, known: Container[str] | None) -> list[str]:
    words = (_bare(word, known) for word in re.split(r"[\s,;|]+", entry))
    return [word for word in words if word and word not in _FILLER]


def _bare(word: str, known: Container[str] | None) -> str:
    """Take a sentence's punctuation off a name, and leave its own: `l(2)gl`, `Su(H)`."""
    while word and not (known is not None and word in known):
        shorter = word.strip(_QUOTES).rstrip(".:!?…")
        for opening, closing in ("()", "[]", "{}"):
            excess = shorter.count(opening) - shorter.count(closing)
            if shorter.startswith(opening) and (excess > 0 or shorter.endswith(closing)):
                shorter = shorter[1:]
            elif excess < 0:
                shorter = shorter.removesuffix(closing)
        if shorter == word:
            break
        word = shorter
    return word if any(map(str.isalnum, word)) else ""
