"""The HiDDEN paper's grid: percent affected × strength, from naive and memory B cells.

Markers are found by the Wilcoxon test at an adjusted p of 0.05, as in the paper, and the true ones
are those that the true labels give. Cells of all donors are dealt to both arms, so they are the
replicates. The last column runs HiDDEN after `regress_out` of sequencing depth.

    python -m benchmarks.papers.hidden_grid
"""

from itertools import product

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import cellsieve as cs
from benchmarks.papers.common import arguments, read, regress_out, show

DESIGN = {"control": "control", "sample_key": None, "groupby": None}


def markers(adata, mask):
    if not mask.any():
        return []
    table = cs.genes.contrast(adata, np.asarray(mask))
    return table.loc[table["p_adjusted"] < 0.05, "gene"]


def measures(adata):
    truth, is_case = adata.obs["truly_affected"], adata.obs["condition"] == "case"
    true_markers = markers(adata, truth)

    def recall(mask):
        if not len(true_markers):
            return np.nan
        return cs.metrics.marker_recovery(markers(adata, mask), true_markers).recall

    summary = cs.hidden(adata, "condition", **DESIGN)
    adata.layers["regressed"] = regress_out(adata, np.log(adata.X.sum(axis=1)))
    cs.hidden(adata, "condition", layer="regressed", key_added="second", **DESIGN)
    return {
        "called": float(summary["called"].iloc[0]),
        "AUROC, original": roc_auc_score(truth, is_case),
        "AUROC, HiDDEN": roc_auc_score(truth, adata.obs["hidden_score"]),
        "recall, original": recall(is_case),
        "recall, HiDDEN": recall(adata.obs["hidden_label"] == "affected"),
        "AUROC, regress_out first": roc_auc_score(truth, adata.obs["second_score"]),
    }


def main():
    n_seeds, cells, rows = arguments(__doc__, seeds=2).seeds, read("onek1k_b_cells"), []
    for percent, strength, seed in product((5, 20, 50), (0.5, 0.75, 1.0), range(n_seeds)):
        adata = cs.datasets.hybrid_mixture(
            cells,
            "cell_type",
            unperturbed="B immature/naive",
            perturbed="B memory",
            percent=percent,
            strength=strength,
            rng=seed,
        )
        rows.append({"percent": percent, "strength": strength, **measures(adata)})
    show(f"Mean of {n_seeds} draws", pd.DataFrame(rows).groupby(["percent", "strength"]).mean())


if __name__ == "__main__":
    main()
