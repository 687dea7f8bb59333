"""Write the files in `version_1`. Run it with cellsieve installed from commit c19986a."""

import shutil
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
import pandas as pd
from scipy import sparse

import cellsieve as cs
from cellsieve.kernels import Distance, Knn, Mapping, Precomputed

DESIGN = {"control": "healthy", "sample_key": "donor", "groupby": None}


def study():
    """Nine donors in three levels. Half of the sick donors' cells raise ten genes."""
    rng, n_cells, n_genes = np.random.default_rng(0), 270, 40
    donor, phase = np.arange(n_cells) % 9, rng.integers(3, size=n_cells)
    hit = (donor >= 3) & (rng.random(n_cells) < 0.5)
    mean = np.tile(rng.uniform(2, 6, n_genes), (n_cells, 1))
    mean[:, 20:] *= np.exp(rng.normal(0, 0.6, (3, 20)))[phase]
    mean[hit, :10] *= 6
    obs = pd.DataFrame(
        {
            "condition": pd.Categorical(np.array(["healthy", "mild", "severe"])[donor // 3]),
            "donor": pd.Categorical([f"d{each}" for each in donor]),
            "phase": pd.Categorical(np.array(["G1", "S", "G2M"])[phase]),
            "cycle": phase + rng.normal(0, 0.1, n_cells),
            "hit": hit,
        },
        index=[f"c{each}" for each in range(n_cells)],
    )
    var = pd.DataFrame(index=[f"GENE{each}" for each in range(n_genes)])
    adata = ad.AnnData(sparse.csr_matrix(rng.poisson(mean), dtype="f4"), obs=obs, var=var)
    adata.obsm["X_umap"] = np.c_[phase, hit] + rng.normal(0, 0.1, (n_cells, 2))
    adata.obsp["alike"] = sparse.csr_matrix(
        (phase[:, None] == phase) & (rng.random((n_cells, n_cells)) < 0.2), dtype="f4"
    )
    return adata


def run_all(data, adata):
    healthy = (adata.obs["condition"] == "healthy").to_numpy()
    cs.sift(data, Mapping("phase"))
    cs.sift(data, Knn("cycle"), source=~healthy, target=healthy, key_added="knn")
    cs.sift(data, Distance("cycle"), mask_var=list(adata.var_names[15:]), key_added="distance")
    cs.sift(data, Precomputed("alike"), key_added="precomputed")
    cs.hidden(data, "condition", **DESIGN)
    cs.markers(data)
    kept = np.arange(adata.n_obs) >= 18
    cs.hidden(data, "condition", **DESIGN, binarize="kmeans", mask_obs=kept, key_added="paper")
    cs.labeling.relabel(data, "paper", threshold=0.6, level="mild")
    cs.markers(data, "paper", method="wilcoxon")


if __name__ == "__main__":
    folder = Path(__file__).with_name("version_1")
    folder.mkdir(exist_ok=True)
    adata = study()
    with tempfile.TemporaryDirectory() as work:
        for zarr_format in 2, 3:
            with ad.settings.override(zarr_write_format=zarr_format):
                adata.write_zarr(f"{work}/zarr{zarr_format}")
            run_all(f"{work}/zarr{zarr_format}", adata)
        cs.sift(adata, Mapping("phase"), out=f"{work}/sift_out")
        cs.hidden(adata, "condition", **DESIGN, out=f"{work}/hidden_out")
        for store in Path(work).iterdir():
            shutil.make_archive(folder / store.name, "gztar", store)
    run_all(adata, adata)
    adata.write_h5ad(folder / "study.h5ad", compression="gzip")
