"""The SiFT paper's liver: remove zonation and keep the time of day.

The paper maps cells to eight layers with novoSpaRc. Here a cell's place is its rank on the first
component of the 15 zonation markers within its sample, spread softly over eight layers. Zonation
is then judged on the other genes, so that a filter gets no credit for the markers it was given.

    python -m benchmarks.papers.liver
"""

import numpy as np
import pandas as pd
from scipy.special import softmax

import cellsieve as cs
from benchmarks.papers.common import kmeans_ari, logged, pca, read, regress_out, show
from cellsieve.kernels import Knn, Mapping


def place_in_lobule(adata):
    markers = pd.DataFrame(logged(adata)[:, adata.var["zonation_marker"]])
    sample = adata.obs["sample"].to_numpy()
    # Several markers also follow the clock, so each sample is centred and ranked apart.
    axis = pca(markers - markers.groupby(sample).transform("mean"), 1)[:, 0]
    adata.obs["zonation"] = pd.Series(axis).groupby(sample).rank(pct=True).to_numpy()
    gaps = 8 * adata.obs["zonation"].to_numpy()[:, None] - (np.arange(8) + 0.5)
    adata.obsm["layers"] = softmax(-(gaps**2) / 2, axis=1)


def filtered(adata):
    yield "No filter", logged(adata)
    cs.sift(adata, Knn(genes="zonation_marker"))
    yield "Knn on zonation markers", adata.layers["sift"]
    cs.sift(adata, Mapping("layers"))
    yield "Mapping on eight soft layers", adata.layers["sift"]
    markers = logged(adata)[:, adata.var["zonation_marker"]]
    yield "regress_out on zonation markers", regress_out(adata, markers)
    yield "regress_out on the place", regress_out(adata, adata.obs["zonation"])


def main():
    adata = read("liver_zonation")
    place_in_lobule(adata)
    time, rows = adata.obs["ZT"], {}
    for name, values in filtered(adata):
        points = pca(values[:, ~adata.var["zonation_marker"]], 20)
        rows[name] = {
            "zonation, % of variance": 100
            * cs.metrics.pc_regression(points, adata.obs["zonation"]),
            "time, % of variance": 100 * cs.metrics.pc_regression(points, time),
            "time cLISI": cs.metrics.clisi(points, time),
            "time ARI": kmeans_ari(points, time),
        }
    show("Liver, on 20 components", pd.DataFrame(rows).T.rename_axis("filter"))
    kernels = {"Knn": Knn(genes="zonation_marker"), "Mapping": Mapping("layers")}
    ranked = cs.compare(adata, kernels, removed="zonation", kept="ZT").set_index("kernel")
    show("cs.compare", ranked[["score", "removed", "kept"]])


if __name__ == "__main__":
    main()
