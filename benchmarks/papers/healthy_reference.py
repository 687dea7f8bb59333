"""The SiFT paper's COVID-19 design, on blood cells given interferon beta.

Stimulated cells are filtered against their nearest control cells, then clustered. As in the paper,
neighbours are found in components with the arms aligned: here each arm is centred.

    python -m benchmarks.papers.healthy_reference
"""

import numpy as np
import pandas as pd

import cellsieve as cs
from benchmarks.papers.common import logged, pca, read, regress_out, show
from cellsieve.kernels import Knn

# Well-known interferon-stimulated genes, listed by a language model without sight of the data.
INTERFERON_GENES = """
    ISG15 ISG20 IFI6 IFI27 IFI35 IFI44 IFI44L IFIH1 IFIT1 IFIT2 IFIT3 IFITM1 IFITM2 IFITM3 IRF7
    MX1 MX2 OAS1 OAS2 OAS3 OASL RSAD2 STAT1 USP18 XAF1 BST2 LY6E CXCL10 GBP1 EIF2AK2
"""


def filtered(adata, values, is_stimulated):
    yield "No filter", values
    for name, space in {"aligned": "X_aligned", "plain": "X_pca"}.items():
        cs.sift(adata, Knn(space), source=is_stimulated, target=~is_stimulated)
        yield f"Knn to controls, {name} components", adata.layers["sift"]
    types = pd.get_dummies(adata.obs["cell_type"], drop_first=True)
    yield "regress_out on cell type", regress_out(adata, types)


def main():
    adata = read("kang_ifnb")
    adata = adata[:, np.sort(np.argsort(-logged(adata).var(axis=0))[:2000])].copy()
    values, is_stimulated = logged(adata), (adata.obs["condition"] == "stim").to_numpy()
    points = pd.DataFrame(pca(values))
    adata.obsm["X_pca"] = points.to_numpy()
    adata.obsm["X_aligned"] = (points - points.groupby(is_stimulated).transform("mean")).to_numpy()
    types = adata.obs["cell_type"][is_stimulated].to_numpy()
    known = adata.var_names.intersection(INTERFERON_GENES.split())

    rows, by_type = {}, {}
    for name, result in filtered(adata, values, is_stimulated):
        result = result[is_stimulated]
        clusters = cs.metrics.leiden(pca(result))
        purity = cs.metrics.cluster_purity(clusters, types)
        informative = purity["informative"].loc[clusters].to_numpy()
        highest = adata.var_names[np.argsort(-result.mean(axis=0))[:50]]
        rows[name] = {
            "clusters": str(len(purity)),
            "informative": str(purity["informative"].sum()),
            "mean purity": np.average(purity["purity"], weights=purity["n_cells"]),
            "interferon recall": cs.metrics.marker_recovery(highest, known).recall,
        }
        by_type[name] = pd.Series(informative).groupby(types).mean()
    title = f"{is_stimulated.sum():,} stimulated cells; {len(known)} genes sought in the top 50"
    show(title, pd.DataFrame(rows).T.rename_axis("filter"))
    common = pd.Series(types).value_counts().index[:6]
    shares = pd.DataFrame(by_type).loc[common].T.rename_axis("filter")
    show("Share of cells in informative clusters", shares)


if __name__ == "__main__":
    main()
