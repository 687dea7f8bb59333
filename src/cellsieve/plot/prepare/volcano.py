"""A table of genes as the points of a volcano plot."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from ...compute import Executor
from ...genes import markers, stored_markers
from ...store import Cells
from .colors import BLUE, GRAY, RED

KINDS = {"not significant": GRAY, "lower": BLUE, "higher": RED, "new": "#009e73"}
KIND_NAMES = {
    "higher": "Higher in affected cells",
    "lower": "Lower",
    "new": "Missed by the original labels",
}
Y_TITLE = "−log₁₀ adjusted p"
MAX_NAMED = 10
# The room that a letter and a line take, as shares of the plot's width and height.
_LETTER, _LINE = 0.022, 0.05


class Markers(NamedTuple):
    """The stored markers of a HiDDEN run."""

    table: pd.DataFrame
    summary: pd.DataFrame
    effect_unit: str
    alpha: float
    layer: str | None

    def of(self, position: int) -> pd.DataFrame:
        """Give the genes of one row of `summary`, highest score first."""
        row, table = self.summary.iloc[position], self.table
        return table[(table["group"] == row["group"]) & (table["level"] == row["level"])]


def clearest(summary: pd.DataFrame) -> int:
    """Find the tested row of a summary that has the most markers."""
    return int((summary["n_markers"] + (summary["not_tested"] == "")).idxmax())


def read_markers(cells: Cells, key: str) -> Markers | None:
    """Return a run's markers, or None if there are none for its present labels."""
    if (table := stored_markers(cells, key)) is None:
        return None
    record = cells.result(f"{key}_markers", "markers")
    summary = record["summary"].reset_index(drop=True)
    params = record["params"]
    return Markers(table, summary, str(record["effect_unit"]), params["alpha"], params.get("layer"))


def find_markers(cells: Cells, key: str, executor: Executor) -> Markers | None:
    """Return a run's markers, first finding and storing them if need be."""
    if (found := read_markers(cells, key)) is not None:
        return found
    markers(cells, key, executor=executor)
    return read_markers(cells, key)


def volcano_points(genes: pd.DataFrame, most_named: int = MAX_NAMED) -> pd.DataFrame:
    """Add each gene's `x`, `height`, `kind`, `color` and `named`, in drawing order."""
    points = genes[np.isfinite(genes["effect"]) & genes["p_adjusted"].notna()]
    kind = np.select(
        [points["only_refined"], ~points["significant"], points["effect"] < 0], [3, 0, 1], 2
    )
    # A gene that one side lacks has a fold change of about ±30, which would squash all others.
    bounded = points["effect"][(points[["mean", "mean_rest"]] != 0).all(axis=1)]
    edge = 1.1 * bounded.abs().max() if bounded.any() else np.inf
    points = points.assign(
        x=points["effect"].clip(-edge, edge),
        # A p-value can be too small for a float.
        height=-np.log10(points["p_adjusted"].clip(lower=1e-300)),
        kind=np.array(list(KINDS))[kind],
        color=np.array(list(KINDS.values()))[kind],
    ).iloc[np.argsort(kind, kind="stable")]
    return points.assign(named=points.index.isin(_named(points, most_named)))


def volcano_limits(points: pd.DataFrame) -> tuple[float, float]:
    """Give the reach of the effect axis to either side, and the top, with room for names."""
    reach, top = np.abs(points[["x", "height"]].to_numpy(dtype=float)).max(axis=0, initial=0)
    return 1.35 * float(reach) or 1.0, 1.06 * max(float(top), 2)


def _named(points: pd.DataFrame, most: int) -> list[object]:
    """Pick the top gene, and the next ones whose names, on their outer side, cover nothing."""
    reach, top = volcano_limits(points)
    x, y = points["x"] / (2 * reach), points["height"] / top
    named: list[object] = []
    for gene in points[points["significant"]].nlargest(5 * most, "height").itertuples():
        outward, apart = (x - x[gene.Index]) * np.sign(gene.x), (y - y[gene.Index]).abs()
        is_ahead = outward.between(_LETTER / 4, _LETTER * (len(gene.gene) + 1))
        is_beside = (x[named] * gene.x > 0) & (apart[named] < _LINE)
        if not named or not ((is_ahead & (apart < _LINE / 2)).any() or is_beside.any()):
            named.append(gene.Index)
    return named[:most]
