"""Draw the parts of a HiDDEN run on given axes."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator, PercentFormatter

from ..prepare import (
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
from .axes import literal, tick_names


def histogram(ax: Axes, comparison: ComparisonScores, threshold: float | None = None) -> None:
    """Draw both arms' scores."""
    edges, control, case = comparison.histogram
    for shares, color in ((control, CONTROL_COLOR), (case, CASE_COLOR)):
        ax.stairs(shares, edges, fill=True, color=color, alpha=0.4)
        ax.stairs(shares, edges, color=color, linewidth=1.2)
    cut = comparison.threshold if threshold is None else threshold
    if not np.isnan(cut):
        ax.axvline(cut, color=RED, linestyle="--", linewidth=1.2)
    ax.set(xlim=(0, 1), xlabel="Score", ylabel="% of the arm's cells")
    _name_arms(ax, comparison)


def sample_scores(ax: Axes, comparison: ComparisonScores, threshold: float | None = None) -> None:
    """Draw a box for each sample, and the threshold over the case samples."""
    samples = comparison.samples
    at, colors = np.arange(len(samples)), samples["color"].tolist()
    ax.vlines(at, samples["lowest"], samples["highest"], colors, linewidth=1.2)
    ax.bar(at, samples["upper"] - samples["lower"], 0.62, samples["lower"], color=colors, alpha=0.7)
    ax.hlines(samples["median"], at - 0.31, at + 0.31, "black", linewidth=1.2)
    cuts = comparison.sample_thresholds(threshold)
    ax.plot(cuts["x"], cuts["y"], color=RED, linestyle="--", linewidth=1.2)
    ax.set(ylim=(-0.02, 1.02), ylabel="Score")
    _name_samples(ax, samples["sample"])
    _name_arms(ax, comparison)


def sample_fractions(
    ax: Axes, comparison: ComparisonScores, threshold: float | None = None
) -> None:
    """Draw each case sample's affected fraction."""
    table = comparison.sample_fractions(threshold)
    at = np.arange(len(table))
    ax.vlines(at, table["fraction_low"], table["fraction_high"], RED, linewidth=1.5)
    ax.plot(at, table["fraction"], "o", color=RED, markersize=5, clip_on=False)
    if table["fraction"].isna().all():
        ax.text(0.5, 0.5, "none called", color=GRAY, ha="center", transform=ax.transAxes)
    ax.set(ylim=(0, reach(table)), ylabel="Affected cells")
    ax.set_title(literal(comparison.name), loc="left")
    _as_percent(ax.yaxis)
    _name_samples(ax, table["name"])


def group_fractions(ax: Axes, run: Scores) -> None:
    """Draw each comparison's affected fraction."""
    table = run.fractions()
    at, colors = np.arange(len(table)), np.where(table["is_shown"], RED, GRAY)
    ax.hlines(at, table["fraction_low"], table["fraction_high"], colors.tolist(), linewidth=1.5)
    fills = np.where(table["is_shown"], RED, "white")
    ax.scatter(table["fraction"], at, c=fills, edgecolors=colors.tolist(), clip_on=False, zorder=3)
    for position in at[~table["called"]]:
        ax.text(0, position, " none called", color=GRAY, va="center", fontsize="small")
    ax.set(xlim=(0, reach(table)), ylim=(len(at) - 0.4, -0.6), xlabel="Affected case cells")
    ax.set_yticks(at, tick_names(table["name"]))
    _as_percent(ax.xaxis)


def scan(ax: Axes, comparison: ComparisonScores) -> None:
    """Draw the scan over components, and mark the number chosen."""
    for _, curve in comparison.scan.groupby("sample"):
        ax.plot(curve["n_pcs"], curve["value"], color=BLUE, linewidth=1.5)
    chosen = comparison.row["n_pcs"]
    ax.axvline(chosen, color=RED, linestyle="--", linewidth=1.2)
    ax.set(xlabel=f"Components ({chosen} chosen)", ylabel=comparison.criterion)
    ax.set_title(literal(comparison.name), loc="left")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, steps=[1, 2, 5, 10]))


def _as_percent(axis: Axis) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(PercentFormatter(1, decimals=0))


def _name_samples(ax: Axes, names: pd.Series) -> None:
    ax.set_xlim(-0.6, len(names) - 0.4)
    if len(names) > MAX_NAMED_SAMPLES:
        ax.set(xticks=[], xlabel=f"{len(names):,} samples")
    else:
        ax.set_xticks(range(len(names)), tick_names(names), fontsize="small")
        ax.tick_params(axis="x", labelrotation=45 if len(names) <= 16 else 90)
        for label in ax.get_xticklabels():
            label.set(
                horizontalalignment="right", verticalalignment="center", rotation_mode="anchor"
            )


def _name_arms(ax: Axes, comparison: ComparisonScores) -> None:
    if comparison.run.summary["group"].nunique() > 1:
        ax.set_title(literal(comparison.group), loc="left")
    ax.legend(
        [Patch(color=CONTROL_COLOR), Patch(color=CASE_COLOR)],
        tick_names([comparison.control_name, comparison.level]),
        loc="lower right",
        bbox_to_anchor=(1, 1),
        ncols=2,
        borderaxespad=0,
        fontsize="small",
        frameon=False,
        handlelength=1,
    )
