"""What a run of HiDDEN found, in words and in a small table."""

from typing import Any

import pandas as pd

from cellsieve.errors import count
from cellsieve.labeling import percent
from cellsieve.plot.prepare import is_shown
from cellsieve.results import HiddenResult

from ..style import notice, table, text
from .runs import Row, Runs

MAX_ROWS = 12

Rows = dict[tuple[str, str], dict[Any, Any]]


class HiddenRuns(Runs):
    """The runs of `cellsieve.hidden`."""

    method = "hidden"

    def _result(self, key: str) -> HiddenResult:
        return HiddenResult(self.catalog.cells, key, self.catalog.results[key].record)

    def _comparisons(self, key: str) -> Rows:
        """Return the summary's rows by group and level, the most affected first."""
        summary = self._result(key).summary
        summary = summary.assign(is_shown=is_shown(summary))
        summary = summary.sort_values(["is_shown", "n_affected"], ascending=False, kind="stable")
        return {(row["group"], row["level"]): row for row in summary.to_dict("records")}

    def _outcome(self, key: str) -> str:
        rows = self._comparisons(key)
        first = next(iter(rows.values()))
        labeled = [row["is_shown"] for row in rows.values() if row["n_affected"]]
        n_found, n_forced = sum(labeled), len(labeled) - sum(labeled)
        if len(rows) == 1:
            return notice(first["verdict"], "good" if n_found else "warning" if labeled else "info")
        if n_found:
            headline = notice(
                f"Affected cells found in {n_found} of {len(rows)} comparisons.", "good"
            )
        elif any(pd.notna(row["p_value"]) for row in rows.values()):
            finding = "No effect was shown" if labeled else "No cell is called affected"
            headline = notice(f"{finding} in {count(len(rows), 'comparison')}.")
        else:
            fitted = next((row for row in rows.values() if row["n_pcs"]), first)
            headline = notice(fitted["verdict"], "warning")
        if n_forced:
            headline += notice(
                f"Labels are forced in {count(n_forced, 'comparison')} where the test shows no "
                "effect, and may be noise.",
                "warning",
            )
        headline += _covariates(rows)
        names = _names(rows)
        lines = [
            (names[at], _affected(row) + _interval(row) + _states(row), _p_value(row))
            for at, row in rows.items()
        ]
        rest = len(lines) - MAX_ROWS
        more = text(f"The Scores view has {rest:,} more.", "cs-help") if rest > 0 else ""
        return headline + table(["Case cells", "Affected", "Adjusted p"], lines[:MAX_ROWS]) + more

    def _differences(self, key: str, other: str) -> list[Row]:
        ours, theirs = self._comparisons(key), self._comparisons(other)
        a, b = (self._result(each).affected for each in (key, other))
        names = _names(ours | theirs)
        thresholds = [
            (f"Saved threshold, {name}", _threshold(ours.get(at)), _threshold(theirs.get(at)))
            for at, name in names.items()
        ]
        shares = [
            (name, _affected(ours.get(at)), _affected(theirs.get(at))) for at, name in names.items()
        ]
        differing = [row for row in shares if row[1] != row[2]]
        alike = [row for row in shares if row[1] == row[2]]
        return [
            *(row for row in thresholds if row[1] != row[2]),
            ("Affected cells", f"{a.sum():,}", f"{b.sum():,}"),
            ("Only in this run", f"{(a & ~b).sum():,}", f"{(b & ~a).sum():,}"),
            *differing,
            *alike[: max(MAX_ROWS - len(differing), 0)],
        ]


def _names(rows: Rows) -> dict[tuple[str, str], str]:
    varied = [part for part in (0, 1) if len({at[part] for at in rows}) > 1] or [1]
    return {at: ", ".join(at[part] for part in varied) for at in rows}


def _threshold(row: dict[Any, Any] | None) -> str:
    return f"{row['threshold']:.3g}" if row and row["relabeled"] else "none"


def _affected(row: dict[Any, Any] | None) -> str:
    if row is None:
        return "not in this run"
    if not row["n_pcs"]:
        return "not fitted"
    if not row["n_affected"]:
        return "none called"
    if not row["is_shown"]:
        return f"{percent(row['fraction'])} forced"
    return percent(row["fraction"])


def _interval(row: dict[Any, Any]) -> str:
    if not (row["n_affected"] and row["is_shown"]):
        return ""
    return f" ({row['fraction_low']:.0%} to {row['fraction_high']:.0%})"


def _states(row: dict[Any, Any]) -> str:
    return f", in {row['n_states']} states" if row.get("n_states", 0) > 1 else ""


def _covariates(rows: Rows) -> str:
    """Name what was allowed for, and what follows the condition but was not."""
    adjusted, confounded = (
        "; ".join(dict.fromkeys(filter(None, (row.get(column) for row in rows.values()))))
        for column in ("adjusted_for", "confounded_with")
    )
    words = notice(f"The condition goes with: {confounded}.", "warning") if confounded else ""
    return words + (text(f"Allowed for: {adjusted}.", "cs-help") if adjusted else "")


def _p_value(row: dict[Any, Any]) -> str:
    return "–" if pd.isna(row["p_adjusted"]) else f"{row['p_adjusted']:.2g}"
