"""Real blood cells with a planted effect and a planted nuisance."""

import numpy as np
import pandas as pd
from anndata import AnnData
from scipy import sparse

from .components import fit_components
from .design import check_between, phase_activity, plant_cells, plant_genes

_MYELOID = ("CD14+ Monocyte", "Dendritic")
_N_DONORS = 12
# Planted molecules, as a share of those that the cell has.
_CYCLE, _DISEASE = 0.25, 0.08


def planted_pbmc(*, fraction: float = 0.4, rng: int | np.random.Generator | None = 0) -> AnnData:
    """Plant a known answer in real blood cells, offline.

    The cells are the myeloid and lymphoid ones of scanpy's `pbmc68k_reduced` (10x Genomics; Zheng
    et al. 2017), turned back into counts. They come from one person and are dealt to 12 made-up
    donors, six an arm, so that each gets the same mix of cell types and depths. Some myeloid cells
    of the disease arm gain counts in 25 genes. Every cell gains more in 60 other genes, along a
    made-up cell cycle. The genes are drawn at random, so their names say nothing about the planted
    signals.

    Parameters
    ----------
    fraction
        The share of the disease arm's myeloid cells that are affected.
    rng
        The seed or generator.

    Returns
    -------
    AnnData
        687 cells × 765 genes of sparse counts in `X`, and:

        - `obs`: `condition` (healthy, disease), `donor`, `cell_type` (myeloid, lymphoid),
          `phase`, `pseudotime`, `truly_affected`, and the source's finer `published_type`
        - `var`: `cycle_gene`, `disease_gene`
        - `obsm`: `X_pca` (after planting), `X_umap` (the source's, before planting)
    """
    from scanpy.datasets import pbmc68k_reduced

    check_between("fraction", fraction, 1)
    rng = np.random.default_rng(rng)
    source = pbmc68k_reduced()
    # The few progenitors belong to neither lineage.
    kept = (source.obs["bulk_labels"] != "CD34+").to_numpy()
    published = source.obs["bulk_labels"][kept].cat.remove_unused_categories()
    # `raw` is log1p of counts scaled to 10,000 a cell, and `n_counts` is the total before that.
    totals = source.obs["n_counts"].to_numpy()[kept, None]
    counts = np.rint(np.expm1(source.raw.X[kept].toarray()) * totals / 1e4)

    lineage = np.where(published.isin(_MYELOID), 0, 1)
    cell_type = pd.Categorical.from_codes(lineage, ["myeloid", "lymphoid"])
    order = np.lexsort((counts.sum(axis=1), published.cat.codes, lineage))
    obs = plant_cells(cell_type, _N_DONORS, fraction, rng, order)
    obs.index = published.index.rename(None)
    obs["published_type"] = published
    # Counts added to an already loud gene would be lost in its own variation.
    quiet = np.flatnonzero(counts.mean(axis=0) < 0.5)
    var, profiles = plant_genes(quiet, counts.shape[1], rng)
    var.index = source.raw.var_names.rename(None)

    usage = np.column_stack(
        [_CYCLE * phase_activity(obs["pseudotime"].to_numpy()), _DISEASE * obs["truly_affected"]]
    )
    counts += rng.poisson(counts.sum(axis=1, keepdims=True) * usage @ profiles)
    matrix = sparse.csr_matrix(counts, dtype=np.float32)
    obsm = {
        "X_pca": fit_components(matrix).coordinates,
        "X_umap": source.obsm["X_umap"][kept].astype(np.float32),
    }
    return AnnData(matrix, obs=obs, var=var, obsm=obsm)
