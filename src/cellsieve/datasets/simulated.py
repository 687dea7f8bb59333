"""Simulated case-control studies with a planted truth."""

import os
from functools import partial

import numpy as np
from anndata import AnnData

from ..compute import Block, Threads, even_blocks
from ..decomposition import Components
from ..errors import check_whole
from ..files import ArrayWriter, SparseWriter, TableWriter, write_slots
from ..store import create, write_element
from .components import fit_components, project
from .tissue import Tissue

# Molecules a gene that leave about a tenth of the counts above zero.
_ATLAS_DEPTH = 0.135
_ENTRIES_IN_A_BLOCK = 8_000_000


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
    adata.obsm["X_pca"] = fit_components(adata.X).coordinates
    return adata


def atlas(
    path: str | os.PathLike[str],
    n_cells: int = 100_000,
    n_genes: int = 2000,
    *,
    n_donors: int = 24,
    fraction: float = 0.3,
    strength: float = 1.0,
    rng: int | np.random.Generator | None = 0,
) -> None:
    """Simulate a study of any size straight into a new zarr store, in bounded memory.

    The model and the fields are those of `example`, with counts as sparse as a real atlas's
    (about 10 % above zero) and the cells in random order. `X_pca` is fitted on 4,000 other cells
    of the same tissue.

    Parameters
    ----------
    path
        The new store: a path or a URL. Nothing that exists is replaced.
    n_cells, n_genes, n_donors, fraction, strength, rng
        As in `example`.
    """
    check_whole("n_cells", n_cells, 2)
    rng = np.random.default_rng(rng)
    tissue = Tissue(
        n_genes=n_genes,
        n_donors=n_donors,
        fraction=fraction,
        strength=strength,
        depth=_ATLAS_DEPTH,
        rng=rng,
    )
    with create(path) as root:
        components = fit_components(tissue.draw(4000, rng).X)
        draw = partial(_draw_block, tissue, components, int(rng.integers(2**63)))
        write_slots(root)
        write_element(root, "var", tissue.var)
        counts, obs = (
            SparseWriter(root, "X", (int(n_cells), int(n_genes))),
            TableWriter(root, "obs"),
        )
        obsm = {key: ArrayWriter(root, f"obsm/{key}") for key in ("X_cov", "X_pca", "X_umap")}
        blocks = even_blocks(n_cells, max(1, _ENTRIES_IN_A_BLOCK // max(n_genes, 2 * n_donors)))
        # One thread writes, and it keeps up with no more than a few that draw.
        executor = Threads(min(4, Threads().n_workers))
        for cells in executor.map(draw, blocks, label="Simulating"):
            counts.append(cells.X)
            obs.append(cells.obs)
            for key, writer in obsm.items():
                writer.append(cells.obsm[key])
        counts.close()
        obs.close()
        for writer in obsm.values():
            writer.close()


def _draw_block(tissue: Tissue, components: Components, seed: int, block: Block) -> AnnData:
    cells = tissue.draw(len(block), np.random.default_rng([seed, block.start]), first=block.start)
    cells.obsm["X_pca"] = project(components, cells.X)
    return cells
