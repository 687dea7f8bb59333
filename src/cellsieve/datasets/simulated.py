"""Simulated case-control studies with a planted truth."""

import numpy as np
from anndata import AnnData

from .components import Components
from .design import check_whole
from .tissue import Tissue


def example(
    n_cells: int = 2400,
    *,
    n_genes: int = 500,
    n_donors: int = 12,
    fraction: float = 0.3,
    strength: float = 1.0,
    rng: int | np.random.Generator | None = 0,
) -> AnnData:
    """Simulate a small case-control study, at once and offline.

    There are three cell types and mild differences between donors. Some of the disease donors'
    monocytes raise 25 genes. A cell cycle on 60 other genes, in every cell, is stronger.

    Parameters
    ----------
    n_cells, n_genes
        The size. At least 100 genes.
    n_donors
        Donors in all; half of them are healthy.
    fraction
        The share of the disease donors' monocytes that are affected. 0 gives a true null.
    strength
        Multiplies the counts that an affected cell gains.
    rng
        The seed or generator.

    Returns
    -------
    AnnData
        Sparse counts in `X`, and:

        - `obs`: `condition` (healthy, disease), `donor`, `cell_type` (monocyte, T cell, B cell),
          `phase` (G1, S, G2M), `pseudotime` (0 to 1 round the cell cycle), `truly_affected`
        - `var`: `cycle_gene`, `disease_gene`
        - `obsm`: `X_pca` (30 components of log-normalised expression), `X_cov` (the cycle's
          circle and eight continuous states), `X_umap` (a drawn layout of type and cycle)
    """
    check_whole("n_cells", n_cells, 2)
    rng = np.random.default_rng(rng)
    tissue = Tissue(
        n_genes=n_genes, n_donors=n_donors, fraction=fraction, strength=strength, depth=1.5, rng=rng
    )
    adata = tissue.draw(n_cells, rng)
    adata.obsm["X_pca"] = Components.fit(adata.X).project(adata.X)
    return adata
