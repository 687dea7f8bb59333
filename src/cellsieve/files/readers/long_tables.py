"""Count tables with one line for each gene in each cell, as UMI-tools and the tidyverse write."""

import re
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice
from unicodedata import normalize

import numpy as np
import pandas as pd
from scipy import sparse

from ...compute import notify
from ...errors import InputError
from ...names import fold
from ..text import Row
from ..values import NumberParser, typed
from .name_files import SYMBOL_HEADING

_COUNT = re.compile(
    r"((raw|umi|read)[ _.]?)?(counts?|umis?|reads)|value|n|x|freq|expr(ession)?", re.IGNORECASE
)
_GENE = re.compile(r"(gene|feature|ensembl)s?([ _.]?(id|name|symbol))?|symbol", re.IGNORECASE)
_CELL = re.compile(r"\.?(cell[ _.]?)?(cells?|barcodes?|cb)([ _.]?(id|name))?", re.IGNORECASE)
_LINES_AT_ONCE = 50_000


@dataclass(frozen=True)
class LongLayout:
    """The two columns of names and the one of counts. If `is_headed`, `down` holds the genes."""

    down: int
    across: int
    value: int
    is_headed: bool


def long_layout(
    headings: list[str], labels: list[int], numbers: list[int], body: list[Row]
) -> LongLayout | None:
    """Recognise a long table by its headings, or by two columns of names of which one repeats."""
    genes, cells, values = (
        [at for at, heading in enumerate(headings) if pattern.fullmatch(heading)]
        for pattern in (_GENE, _CELL, _COUNT)
    )
    values = [at for at in values if at in numbers] or [at for at in numbers if at not in cells]
    if len(values) != 1:
        return None
    if genes and cells:
        # Ids are unique where symbols are not.
        ids = [at for at in genes if not SYMBOL_HEADING.fullmatch(headings[at])]
        return LongLayout((ids or genes)[0], cells[0], values[0], is_headed=True)
    named = [at for at in labels if headings[at]]
    if len(named) == 2 and len(numbers) == 1:
        columns = [[row.fields[at] for row in body if at < len(row.fields)] for at in named]
        repeats = [len(set(column)) < len(column) for column in columns]
        if all(repeats) or (any(repeats) and _COUNT.fullmatch(headings[values[0]])):
            return LongLayout(named[0], named[1], values[0], is_headed=False)
    return None


def read_long_table(
    path: str, headings: list[str], layout: LongLayout, separator: str, lines: Iterable[Row]
) -> tuple[pd.DataFrame, pd.DataFrame, sparse.csr_matrix]:
    """Return the names down and across, each with the columns that describe it, and the counts."""
    named = [at for at, heading in enumerate(headings) if heading and at != layout.value]
    levels: dict[int, dict[str, int]] = {at: {} for at in named}
    codes, values = {at: array("i") for at in named}, []
    parser, lines = NumberParser(separator), iter(lines)
    while batch := list(islice(lines, _LINES_AT_ONCE)):
        for at, seen in levels.items():
            codes[at].extend(seen.setdefault(row.fields[at].strip(), len(seen)) for row in batch)
        texts = np.array([row.fields[layout.value] for row in batch], dtype=object)
        values.append(parser.parse(texts, batch[0].line))
        if len(bad := np.flatnonzero(np.isnan(values[-1]))):
            raise InputError(
                f"{path}, line {batch[bad[0]].line}: {texts[bad[0]]!r} is not a number. "
                "Write plain numbers, and 0 for no counts."
            )
    parser.refuse_doubts(path)
    table = pd.DataFrame(
        {at: pd.Categorical.from_codes(np.asarray(codes[at]), list(levels[at])) for at in named}
    )
    axes = [layout.down, layout.across]
    if any("" in levels[at] for at in axes):
        raise InputError(f"{path} has a line without a gene or a cell. Name it, or remove it.")
    for at in axes:
        _warn_of_spellings(levels[at], path)
    if (repeated := table.duplicated(axes)).any():
        first, second = table.loc[repeated.idxmax(), axes]
        raise InputError(
            f"{path} has more than one line for {first!r} and {second!r}. If it holds several "
            "samples, give each cell a name of its own, or each sample a file."
        )
    matrix = sparse.csr_matrix(
        (np.concatenate(values), tuple(np.asarray(codes[at]) for at in axes))
    )
    matrix.eliminate_zeros()
    down, across = (_described(table, at, axes, headings) for at in axes)
    return down, across, matrix


def _warn_of_spellings(names: Iterable[str], path: str) -> None:
    """Point out what looks like one name typed in two ways. In the fly, `dl` and `Dl` are two."""
    seen: dict[str, str] = {}
    for name in names:
        if (first := seen.setdefault(fold(normalize("NFKC", name)).rstrip("."), name)) != name:
            notify(f"{path} has both {first!r} and {name!r}. If they are one, spell them alike.")
            return


def _described(
    table: pd.DataFrame, axis: int, axes: list[int], headings: list[str]
) -> pd.DataFrame:
    """List one axis's names with each column that has one value a name, such as a cell's sample."""
    groups = table.groupby(axis, observed=True)
    own = [at for at in table if at not in axes and groups[at].nunique().max() == 1]
    if axis == axes[0]:
        # One value throughout, such as the sample, describes the cells.
        own = [at for at in own if table[at].nunique() > 1]
    else:
        own = [at for at in own if not _GENE.fullmatch(headings[at])]
    firsts = table.drop_duplicates(axis)
    names = pd.Index(firsts[axis].tolist())
    columns = {headings[at]: firsts[at].astype(object).rename(headings[at]) for at in own}
    if symbol := next((name for name in columns if SYMBOL_HEADING.fullmatch(name)), None):
        columns["gene_ids"], names = pd.Series(names), pd.Index(columns.pop(symbol).tolist())
    return pd.DataFrame(
        {name: typed(column).array for name, column in columns.items()}, index=names
    )
