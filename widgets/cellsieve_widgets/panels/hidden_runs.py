"""What a run of HiDDEN found, in words and in a small table."""

from typing import Any

import pandas as pd

from cellsieve.errors import count
from cellsieve.labeling import percent, relabeled

from ..calls import Script
from ..style import notice, table, text
from .runs import Row, Runs

MAX_ROWS = 12


class HiddenRuns(Runs):
    """The runs of `cellsieve.hidden`."""

    method = "hidden"

    def _comparisons(self, key: str) -> dict[str, dict[Any, Any]]:
        """Return the summary's rows by a short name, the most affected first."""
        summary: pd.DataFrame = self.catalog.results[key]["summary"]
        summary = summary.sort_values("n_affected", ascending=False, kind="stable")
        varied = [name for name in ("group", "level") if summary[name].nunique() > 1] or ["level"]
        return {", ".join(row[name] for name in varied): row for row in summary.to_dict("records")}

    def _outcome(self, key: str) -> str:
        rows = self._comparisons(key)
        first = next(iter(rows.values()))
        n_called = sum(row["n_affected"] > 0 for row in rows.values())
        if len(rows) == 1:
            return notice(first["verdict"], "good" if n_called else "info")
        if n_called:
            headline = notice(
                f"Affected cells found in {n_called} of {len(rows)} comparisons.", "good"
            )
        elif any(pd.notna(row["p_value"]) for row in rows.values()):
            headline = notice(f"No cell is called affected in {count(len(rows), 'comparison')}.")
        else:
            fitted = next(row for row in rows.values() if row["n_pcs"])
            headline = notice(fitted["verdict"], "warning")
        lines = [
            (name, _affected(row) + _interval(row), _p_value(row)) for name, row in rows.items()
        ]
        rest = len(lines) - MAX_ROWS
        more = text(f"The Scores view has {rest:,} more.", "cs-help") if rest > 0 else ""
        return headline + table(["Case cells", "Affected", "Adjusted p"], lines[:MAX_ROWS]) + more

    def _differences(self, key: str, other: str) -> list[Row]:
        ours, theirs = self._comparisons(key), self._comparisons(other)
        a, b = (self.catalog.cells.obs(f"{each}_label").isin(["affected"]) for each in (key, other))
        shares = [
            (name, _affected(ours.get(name)), _affected(theirs.get(name))) for name in ours | theirs
        ]
        return [
            ("Affected cells", f"{a.sum():,}", f"{b.sum():,}"),
            ("Only in this run", f"{(a & ~b).sum():,}", f"{(b & ~a).sum():,}"),
            *shares[:MAX_ROWS],
        ]

    def _continue_script(self, script: Script, key: str) -> None:
        summary = self.catalog.results[key]["summary"]
        n_tests = int(summary["p_value"].notna().sum())
        for row in summary.to_dict("records"):
            if row["verdict"] == relabeled(row, n_tests):
                script.take("cellsieve.labeling", "relabel")
                where = {name: row[name] for name in ("threshold", "group", "level")}
                script.call("relabel", key, **where)


def _affected(row: dict[Any, Any] | None) -> str:
    if row is None:
        return "–"
    if not row["n_pcs"]:
        return "not fitted"
    if not row["n_affected"]:
        return "none called"
    return f"{'≥ ' if row['is_lower_bound'] else ''}{percent(row['fraction'])}"


def _interval(row: dict[Any, Any]) -> str:
    if not row["n_affected"]:
        return ""
    return f" ({row['fraction_low']:.0%} to {row['fraction_high']:.0%})"


def _p_value(row: dict[Any, Any]) -> str:
    return "–" if pd.isna(row["p_adjusted"]) else f"{row['p_adjusted']:.2g}"
