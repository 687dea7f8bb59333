"""The figure that `cellsieve demo` saves."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..results import HiddenResult

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
_PHASES = {"G1": "#0072B2", "S": "#E69F00", "G2M": "#009E73"}
_TRUTH = {"healthy donors": "#999999", "disease, not planted": "#56B4E9", "planted": "#D55E00"}


def draw_demo(adata: AnnData, values: dict[str, np.ndarray], path: Path) -> None:
    """Draw the cycle genes before and after SiFT, and HiDDEN's scores beside the truth."""
    figure = Figure(figsize=(12, 4), layout="constrained")
    before, after, scores = figure.subplots(1, 3)
    cycle = {when: matrix[:, adata.var["cycle_gene"].to_numpy()] for when, matrix in values.items()}
    after.sharex(before)
    after.sharey(before)
    for axes, (when, matrix) in zip((before, after), cycle.items(), strict=True):
        left, lengths, _ = np.linalg.svd(matrix - matrix.mean(axis=0), full_matrices=False)
        _scatter(axes, left[:, :2] * lengths[:2], adata.obs["phase"], _PHASES)
        axes.set(title=f"Cycle genes {when} SiFT", xlabel="component 1", ylabel="component 2")

    result = HiddenResult.open(adata, "hidden")
    obs = pd.DataFrame(adata.obs).assign(score=result.scores).query("cell_type == 'myeloid'")
    kind = (obs["condition"] == "disease").astype(int) + obs["truly_affected"]
    donors = pd.Categorical(obs["donor"], obs.sort_values("condition")["donor"].unique().tolist())
    jitter = np.random.default_rng(0).uniform(-0.25, 0.25, len(obs))
    points = np.column_stack([donors.codes + 1 + jitter, obs["score"]])
    _scatter(scores, points, np.array(list(_TRUTH))[kind], _TRUTH)
    threshold = result.summary.set_index("group")["threshold"]["myeloid"]
    scores.axhline(threshold, color="black", linestyle="--", linewidth=1)
    scores.set(title="Myeloid cells: called above the line", xlabel="donor", ylabel="HiDDEN score")
    scores.set_xticks(range(1, len(donors.categories) + 1))
    figure.savefig(path, dpi=130)


def _scatter(axes: Axes, points: np.ndarray, labels: Any, colors: dict[str, str]) -> None:
    for label, color in colors.items():
        chosen = points[np.asarray(labels) == label]
        axes.scatter(chosen[:, 0], chosen[:, 1], s=10, color=color, label=label, linewidths=0)
    axes.legend(loc="upper center", bbox_to_anchor=(0.5, -0.15), ncols=3, frameon=False, fontsize=9)
    axes.spines[["top", "right"]].set_visible(False)
