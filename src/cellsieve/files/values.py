"""The types of a table's columns: numbers from text without guessing, and across tables."""

import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..compute import notify
from ..errors import InputError, listing
from ..names import fold
from ..store import with_missing_values
from .text import MISSING, is_number

_THOUSANDS = re.compile(r"\s*-?[1-9]\d{0,2}[,.]\d{3}\s*")
_LARGEST = float(np.finfo(np.float32).max)


class NumberParser:
    """Parse a table line by line. `1,200` is a fraction only if another value shows that it is."""

    def __init__(self, separator: str) -> None:
        self._decimal_marks = {"."} if separator == "," else set()
        self._doubts: dict[str, tuple[int, str]] = {}

    def parse(self, texts: NDArray[np.object_], line: int) -> NDArray[np.float32]:
        """Return a line's numbers, with NaN for any text that is not a finite one."""
        joined = "\n".join(texts)
        for mark in {".", ","} - self._decimal_marks:
            marked = [text for text in texts if mark in text] if mark in joined else []
            if not all(map(_THOUSANDS.fullmatch, marked)):
                self._decimal_marks.add(mark)
            elif marked:
                self._doubts.setdefault(mark, (line, marked[0]))
        if "," in joined:
            texts = np.array([text.replace(",", ".") for text in texts], dtype=object)
        try:
            numbers = texts.astype(np.float64)
        except ValueError:
            numbers = np.array([float(t) if is_number(t.strip()) else np.nan for t in texts])
        return np.where(np.abs(numbers) < _LARGEST, numbers, np.nan).astype(np.float32)

    def refuse_doubts(self, path: str) -> None:
        """Refuse a table with a number that could still be read in two ways."""
        if open_marks := self._doubts.keys() - self._decimal_marks:
            line, text = min(self._doubts[mark] for mark in open_marks)
            raise InputError(
                f"{path}, line {line}: {text!r} could be thousands or a fraction. Save the table "
                "with commas between fields, decimal points and no thousands separators; in a "
                "workbook, format such cells as numbers."
            )


def typed(column: pd.Series) -> pd.Series:
    """Turn text into numbers where nothing is lost by it, and into categories elsewhere.

    The reader of a table notes its separator in `attrs`: with semicolons, 1.500 may be 1500.
    """
    if column.dtype.kind != "O" or isinstance(column.dtype, pd.CategoricalDtype):
        return column
    texts = column[column.notna() & ~column.map(fold).isin(MISSING)].map(str).astype(object)
    commas, points = ([text for text in texts if mark in text] for mark in ",.")
    if not commas and column.attrs.get("separator") != ";":
        points = []
    # 007 is a name, 1,500 could be either of two numbers, and 1.1 and 1.10 may be two names.
    doubts = [each[0] for each in (commas, points) if each and all(map(_THOUSANDS.fullmatch, each))]
    unclear = any(re.match(r"0\d", text) for text in texts) or not all(map(is_number, texts))
    if not unclear and not doubts:
        numbers = pd.to_numeric(texts.map(lambda text: normalize("NFKC", text).replace(",", ".")))
        if numbers.dtype.kind in "if" and numbers.nunique() == texts.nunique():
            return numbers.reindex(column.index)
    # "healthy." would be a level of its own, and so a case. The commonest spelling wins.
    forms = {text: normalize("NFKC", text).rstrip(".") for text in texts.value_counts().index}
    spellings = {form: text for text, form in reversed(forms.items())}
    texts = texts.map(lambda text: spellings[forms[text]]).astype(object)
    odd = [text for text in texts if not is_number(text)] or doubts
    if odd and 2 * sum(map(is_number, texts)) > len(texts):
        notify(f"Column {column.name!r} is kept as text: {odd[0]!r} is not a plain number.")
    return texts.astype("category").reindex(column.index)


def with_missing_annotations(obs: pd.DataFrame, path: str) -> pd.DataFrame:
    """Turn the values that stand for R's NA into missing ones, and say where."""
    columns = {name: with_missing_values(column) for name, column in obs.items()}
    changed = {name: new for name, new in columns.items() if new.count() < obs[name].count()}
    if changed:
        notify(f"{path}: read R's NA as missing in {listing(changed)}.")
    return obs.assign(**changed) if changed else obs


def stack_tables(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Stack tables, keeping every column and as much of its type as they share."""
    stacked = {}
    for name in dict.fromkeys(name for table in tables for name in table):
        dtypes = [table[name].dtype for table in tables if name in table]
        dtype = _shared_type(dtypes, has_gaps=len(dtypes) < len(tables))
        pieces = [
            table[name] if name in table else pd.Series(np.nan, index=table.index, dtype=object)
            for table in tables
        ]
        if dtype is None:
            texts = [piece.astype(object).map(str, na_action="ignore") for piece in pieces]
            stacked[name] = pd.Categorical(np.concatenate([t.to_numpy(object) for t in texts]))
        else:
            stacked[name] = pd.concat([piece.astype(dtype) for piece in pieces]).array
    return pd.DataFrame(stacked, index=tables[0].index.append([t.index for t in tables[1:]]))


def _shared_type(dtypes: list[Any], *, has_gaps: bool) -> Any:
    """Return a type that holds all the values, or None if only text does."""
    kinds = {dtype.kind for dtype in dtypes}
    alike = all(dtype == dtypes[0] for dtype in dtypes)
    if alike and (dtypes[0] == "category" or (kinds != {"O"} and not has_gaps)):
        return dtypes[0]
    if kinds == {"b"}:
        return "boolean"
    if kinds <= set("iu"):
        return "Int64"
    return np.float64 if kinds <= set("iuf") else None
