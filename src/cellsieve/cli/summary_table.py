"""The summary as text for a terminal."""

import math
import textwrap
from collections.abc import Mapping
from typing import Any

import pandas as pd

from ..labeling import share_and_interval

_WIDTH = 100
_MAX_ROWS = 40
_HEADER = ("group", "level", "controls", "cases", "PCs", "affected", "95% interval", "adjusted p")
_N_TEXT_COLUMNS = 2


def report(summary: pd.DataFrame) -> str:
    """Write a table and the verdicts. Of a long summary, only the strongest rows are shown."""
    shown = summary.sort_values("p_adjusted", kind="stable").head(_MAX_ROWS).sort_index()
    rows = shown.to_dict("records")
    table = [_HEADER, *map(_fields, rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        "  ".join(
            text.ljust(width) if index < _N_TEXT_COLUMNS else text.rjust(width)
            for index, (text, width) in enumerate(zip(fields, widths, strict=True))
        )
        for fields in table
    ]
    if any(tags := [row["caution"] for row in rows]):
        lines = [f"{a}  {b}".rstrip() for a, b in zip(lines, ["caution", *tags], strict=True)]
    lines.append("")
    for row in rows:
        sentence = _printable(f"{row['group']}, {row['level']}: {row['verdict']}")
        lines += textwrap.wrap(sentence, _WIDTH, subsequent_indent="    ", break_on_hyphens=False)
    if len(summary) > len(shown):
        lines.append(
            f"\nThese are the {len(shown)} rows with the lowest p of {len(summary):,}; cells were "
            f"called in {summary['called'].sum():,}. Pass --csv FILE for all of them."
        )
    return "\n".join(lines)


def clearest_rows(table: pd.DataFrame) -> str:
    """Write the rows of any table that have the lowest `p_adjusted`."""
    shown = table.sort_values("p_adjusted", kind="stable").head(_MAX_ROWS)
    shown = shown.map(lambda value: _printable(value) if isinstance(value, str) else value)
    text = shown.to_string(index=False, na_rep="-", float_format="{:.3g}".format)
    return f"{text}\nand {len(table) - len(shown):,} more." if len(table) > len(shown) else text


def _fields(row: Mapping[str, Any]) -> tuple[str, ...]:
    share, bounds = share_and_interval(row)
    return (
        _printable(row["group"]),
        _printable(row["level"]),
        f"{row['n_control']:,}",
        f"{row['n_case']:,}",
        str(row["n_pcs"] or "-"),
        share,
        bounds or "-",
        "-" if math.isnan(row["p_adjusted"]) else f"{row['p_adjusted']:.2g}",
    )


def _printable(text: str) -> str:
    """A name from the data must not move the cursor or recolour the terminal."""
    return "".join(letter if letter.isprintable() else " " for letter in text)
