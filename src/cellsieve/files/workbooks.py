"""Excel and OpenDocument workbooks, read as the CSV that their sheet would be saved as."""

import csv
import io
import os
import re

from python_calamine import CalamineWorkbook, SheetVisibleEnum

from ..compute import notify
from ..errors import InputError, listing
from .paths import open_bytes, reading

WORKBOOK = re.compile(r"\.(xls[xmb]?|ods)$", re.IGNORECASE)
_GROUPED = re.compile(r"\s*-?[1-9]\d{0,2}\.\d{3}\s*")
# A sheet is unpacked whole, to some twenty times this.
_MAX_BYTES = 100 * 10**6


def sheet_lines(path: str | os.PathLike[str]) -> list[str]:
    """Return the lines of the first visible sheet that holds anything."""
    with reading(path), open_bytes(path) as stream:
        if len(content := stream.read(_MAX_BYTES + 1)) > _MAX_BYTES:
            raise InputError(f"{path} is over {_MAX_BYTES // 10**6} MB. Save the sheet as CSV.")
        merges = not os.fspath(path).lower().endswith(".ods")
        with CalamineWorkbook.from_filelike(io.BytesIO(content)) as book:
            shown = [s.name for s in book.sheets_metadata if s.visible == SheetVisibleEnum.Visible]
            sheets = [book.get_sheet_by_name(name, load_merged_cells=merges) for name in shown]
            sheets = [sheet for sheet in sheets if sheet.height]
            rows = sheets[0].to_python(skip_empty_area=False) if sheets else []
            merged = sheets[0].merged_cell_ranges if sheets and merges else None
    # One "treated" merged down over several samples describes them all.
    for (top, left), (bottom, _) in merged or ():
        for row in rows[top + 1 : bottom + 1]:
            row[left : left + 1] = rows[top][left : left + 1]
    if sheets[1:]:
        notify(
            f"{path}: read the sheet {sheets[0].name!r}, and not "
            f"{listing(sheet.name for sheet in sheets[1:])}. To use another, move it to the front."
        )
    # Text such as 1.200 is in doubt, and between semicolons the readers take it so.
    in_doubt = any(isinstance(v, str) and _GROUPED.fullmatch(v) for row in rows for v in row)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=";" if in_doubt else ",", lineterminator="\n")
    writer.writerows([_shown(value, in_doubt) for value in row] for row in rows)
    return text.getvalue().splitlines(keepends=True)


def _shown(value: object, in_doubt: bool) -> object:
    if not isinstance(value, float):
        return value
    if value.is_integer():  # A workbook keeps the sample 7 as 7.0.
        return int(value)
    # A fourth decimal shows that a cell that holds a number is a fraction.
    return f"{value}0" if in_doubt and _GROUPED.fullmatch(str(value)) else value
