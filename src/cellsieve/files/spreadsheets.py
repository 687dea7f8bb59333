"""CSV that a spreadsheet opens without running any of it."""

import os
import re
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any

from ..compute import notify
from ..errors import InputError, listing

if TYPE_CHECKING:
    import pandas as pd

# Excel starts a new cell at a semicolon or tab in some locales, whatever the quoting.
_FORMULA = re.compile(r"(^|[;\t\r\n])(?=[\s\"]*[=+\-@])")


def write_csv(
    table: "pd.DataFrame", path_or_buffer: str | os.PathLike[str] | IO[Any], *, missing: str = ""
) -> None:
    """Write a table as CSV in which text stays text.

    Text that starts with `=`, `+`, `-` or `@` gets a leading apostrophe, so that a spreadsheet
    does not run it as a formula, and a message says so. Numbers are unchanged. The index is
    written unless it only numbers the rows.

    Parameters
    ----------
    table
        The table.
    path_or_buffer
        A file name (`.tsv` gives tabs), or an open text or binary file.
    missing
        What stands for a missing value. R reads `"NA"` as missing in text too.
    """
    if any(table.index.names) or table.index.dtype.kind != "i":
        table = table.reset_index(allow_duplicates=True)
    guarded: dict[str, None] = {}

    def as_text(value: object) -> object:
        if not isinstance(value, str) or not _FORMULA.search(value):
            return value
        guarded[value] = None
        return _FORMULA.sub(r"\1'", value)

    safe = table.rename(columns=as_text)
    for position, dtype in enumerate(table.dtypes):
        if dtype.kind not in "biufM":
            safe.isetitem(position, table.iloc[:, position].astype(object).map(as_text))
    if guarded:
        notify(
            f"Put an apostrophe into text that a spreadsheet would run as a formula: "
            f"{listing(guarded, 3)}. R and pandas read it as part of the text."
        )
    if not isinstance(path_or_buffer, str | os.PathLike):
        safe.to_csv(path_or_buffer, index=False, na_rep=missing, lineterminator="\n")
        return
    path = Path(path_or_buffer).expanduser()
    try:
        safe.to_csv(path, index=False, na_rep=missing, sep="\t" if ".tsv" in path.suffixes else ",")
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror or error}.") from error
