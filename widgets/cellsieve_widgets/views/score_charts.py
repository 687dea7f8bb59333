"""The charts of a HiDDEN comparison."""

from collections.abc import Callable
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd
from bokeh.models import NumeralTickFormatter

from cellsieve.plot.prepare import (
    BLUE,
    CASE_COLOR,
    CONTROL_COLOR,
    GRAY,
    MAX_NAMED_SAMPLES,
    RED,
    ComparisonScores,
    Scores,
    reach,
)

from .base import Card
from .charts import DASHED, draw, hover, styled

#: Draws a chart again at a threshold that is not saved, or with None at the stored one.
Preview = Callable[[float | None], None]

_FRACTION = ("Affected", "@fraction{0.0%} (@fraction_low{0.0%} to @fraction_high{0.0%})")
_FRACTION_COLUMNS = ["name", "fraction_low", "fraction_high", "n_affected"]


def histogram(card: Card, comparison: ComparisonScores) -> Preview:
    """Draw both arms' scores."""
    edges, control, case = comparison.histogram
    top = 1.08 * max(control.max(), case.max())
    arms: list[Any] = []
    for shares, color in ((control, CONTROL_COLOR), (case, CASE_COLOR)):
        steps = np.repeat(edges, 2)[1:-1], np.repeat(shares, 2)
        arms.append(styled(hv.Area(steps), color=color, fill_alpha=0.35, line_alpha=0))
        arms.append(styled(hv.Curve(steps), color=color, line_width=1.5))

    def layers(threshold: float | None) -> list[Any]:
        cut = comparison.threshold if threshold is None else threshold
        return [*arms, styled(hv.Curve(([cut, cut], [0, top])), **DASHED)]

    card.explain("A high score means that a cell looks like a case cell.", _arms(comparison))
    swap = draw(
        card.pane,
        layers(None),
        xlim=(0, 1),
        ylim=(0, top),
        xlabel="Score",
        ylabel="% of the arm's cells",
    )
    return lambda threshold: swap(layers(threshold))


def sample_scores(card: Card, comparison: ComparisonScores) -> Preview:
    """Draw a box for each sample."""
    samples = comparison.samples
    at = np.arange(len(samples))
    table = samples.assign(x=at, left=at - 0.32, right=at + 0.32, end=at, top=samples["median"])
    tooltip = hover(
        ("Sample", "@sample"),
        ("Condition", "@level"),
        ("Cells", "@n_cells{0,0}"),
        ("Median", "@median{0.000}"),
    )
    details = ["color", "sample", "level", "n_cells", "median"]
    boxes = [
        styled(hv.Segments(table, ["x", "lowest", "end", "highest"], "color"), color="color"),
        styled(
            hv.Rectangles(table, ["left", "lower", "right", "upper"], details),
            color="color",
            fill_alpha=0.45,
            line_alpha=0,
            tools=[tooltip],
        ),
        styled(
            hv.Segments(table, ["left", "median", "right", "top"], "color"),
            color="color",
            line_width=3,
        ),
    ]

    def layers(threshold: float | None) -> list[Any]:
        return [*boxes, styled(hv.Curve(comparison.sample_thresholds(threshold)), **DASHED)]

    card.explain("Median, quartiles, and 5th to 95th percentile.", _arms(comparison))
    swap = draw(
        card.pane,
        layers(None),
        ylim=(-0.03, 1.03),
        ylabel="Score",
        **_sample_axis(samples["sample"]),
    )
    return lambda threshold: swap(layers(threshold))


def sample_fractions(card: Card, comparison: ComparisonScores) -> Preview:
    """Draw each case sample's affected fraction."""
    tooltip = hover(("Sample", "@name"), _FRACTION, ("Cells", "@n_affected{0,0} of @n_cells{0,0}"))

    def layers(threshold: float | None) -> list[Any]:
        table = comparison.sample_fractions(threshold)
        table = table.assign(x=table.index, end=table.index)
        points = hv.Points(table, ["x", "fraction"], [*_FRACTION_COLUMNS, "n_cells"])
        intervals = hv.Segments(table, ["x", "fraction_low", "end", "fraction_high"], [])
        return [
            styled(intervals, color=RED, line_width=2),
            styled(points, color=RED, size=8, tools=[tooltip]),
        ]

    card.explain("With the 95% interval from counting cells. Empty while none is called.")
    swap = draw(
        card.pane,
        layers(None),
        ylim=(-0.03, 1.03),
        ylabel="Affected cells",
        yformatter=NumeralTickFormatter(format="0%"),
        **_sample_axis(comparison.sample_fractions()["name"]),
    )
    return lambda threshold: swap(layers(threshold))


def group_fractions(card: Card, run: Scores) -> None:
    """Draw every comparison's affected fraction."""
    table = run.fractions()
    at = -np.arange(len(table))
    table = table.assign(y=at, end=at, color=np.where(table["is_shown"], RED, GRAY))
    points = hv.Points(table, ["fraction", "y"], [*_FRACTION_COLUMNS, "color", "p_adjusted"])
    intervals = hv.Segments(table, ["fraction_low", "y", "fraction_high", "end"], "color")
    tooltip = hover(("Comparison", "@name"), _FRACTION, ("Adjusted p", "@p_adjusted"))
    part = f" The {len(table)} most significant." if len(table) < len(run.summary) else ""
    card.explain(f"With the 95% interval. Grey: forced labels. No point: none called.{part}")
    card.pane.layout.height = f"{max(220, 50 + 17 * len(table))}px"
    draw(
        card.pane,
        [
            styled(intervals, color="color", line_width=2),
            styled(points, color="color", size=8, tools=[tooltip]),
        ],
        y_names=(at.tolist(), table["name"].tolist()),
        xlim=(-0.03 * reach(table), 1.03 * reach(table)),
        ylim=(0.4 - len(table), 0.6),
        xlabel="Affected case cells",
        ylabel="",
        xformatter=NumeralTickFormatter(format="0.[0]%"),
    )


def scan(card: Card, comparison: ComparisonScores) -> None:
    """Draw the scan over components."""
    table, chosen = comparison.scan, int(comparison.row["n_pcs"])
    curves = [curve[["n_pcs", "value"]].to_numpy() for _, curve in table.groupby("sample")]
    tooltip = hover(("Components", "@n_pcs"), ("Value", "@value"))
    about = f"The dashed line marks the {chosen} used."
    if table["criterion"].iloc[0] in ("variance", "signal"):
        about = f"What each component holds. {about}"
    elif table["value"].max() in table.loc[table["n_pcs"] == chosen, "value"].to_numpy():
        about = f"Higher is better. {about}"
    card.explain(about)
    draw(
        card.pane,
        [
            styled(hv.Path(curves), color=BLUE, line_width=1.5),
            styled(hv.Points(table, ["n_pcs", "value"], []), color=BLUE, size=4, tools=[tooltip]),
            styled(hv.VLine(chosen), **DASHED),
        ],
        xlabel="Components",
        ylabel=comparison.criterion,
        padding=(0.02, 0.1),
    )


def _arms(comparison: ComparisonScores) -> dict[str, str]:
    return {CONTROL_COLOR: comparison.control_name, CASE_COLOR: comparison.level}


def _sample_axis(names: pd.Series) -> dict[str, Any]:
    has_room = len(names) <= MAX_NAMED_SAMPLES
    return {
        "x_names": (range(len(names)), names.tolist()) if has_room else ([], []),
        "xlabel": "" if has_room else f"{len(names):,} samples: point at one for its name",
        "xlim": (-0.6, len(names) - 0.4),
    }
