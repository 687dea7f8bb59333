"""Write the files in `version_2`. Run it with cellsieve installed from commit 36c94ea."""

import shutil
import tempfile
from pathlib import Path

import anndata as ad
import numpy as np
from scipy import sparse

import cellsieve as cs
from cellsieve.kernels import Distance, Knn, Mapping
from tests.released import write_version_1
from tests.released.write_version_1 import DESIGN

LAZY = {"lazy_states": Mapping("phase"), "lazy_knn": Knn("cycle"), "lazy_line": Distance("cycle")}


def study():
    """Version 1's study with batches, and a second response in the severe donors' other cells."""
    adata, rng = write_version_1.study(), np.random.default_rng(1)
    adata.obs["batch"] = np.array(["a", "b", "c"])[np.arange(adata.n_obs) % 3]
    adata.obs["second"] = (adata.obs["condition"] == "severe") & ~adata.obs["hit"]
    adata.obs["second"] &= rng.random(adata.n_obs) < 0.6
    counts = adata.X.toarray()
    counts[adata.obs["second"], 10:20] += rng.poisson(25, (adata.obs["second"].sum(), 10))
    adata.X = sparse.csr_matrix(counts)
    adata.strings_to_categoricals()
    return adata


def run_all(data, adata):
    write_version_1.run_all(data, adata)
    for key, kernel in LAZY.items():
        cs.sift(data, kernel, lazy=True, key_added=key)
        cs.sift(data, kernel, key_added=f"{key}_written")
    cs.sift(data, Mapping("phase"), keep="condition", lazy=True, key_added="lazy_kept")
    cs.sift(data, Mapping("phase"), keep="condition", key_added="lazy_kept_written")
    cs.pca(data, n_comps=5)
    cs.pca(data, layer="lazy_states", n_comps=5)
    cs.hidden(data, "condition", **DESIGN, layer="lazy_states", key_added="filtered")
    cs.hidden(data, "condition", **DESIGN, fit="pooled", key_added="chosen")
    cs.labeling.relabel(data, "chosen", threshold=0.9, level="mild")


if __name__ == "__main__":
    folder = Path(__file__).with_name("version_2")
    folder.mkdir(exist_ok=True)
    adata = study()
    with tempfile.TemporaryDirectory() as work:
        for zarr_format in 2, 3:
            with ad.settings.override(zarr_write_format=zarr_format):
                adata.write_zarr(f"{work}/zarr{zarr_format}")
            run_all(f"{work}/zarr{zarr_format}", adata)
        cs.sift(adata, Mapping("phase"), out=f"{work}/sift_out")
        cs.hidden(adata, "condition", **DESIGN, out=f"{work}/hidden_out")
        run_all(adata, adata)
        Path(work, "study").mkdir()
        adata.write_h5ad(f"{work}/study/study.h5ad")
        for store in Path(work).iterdir():
            shutil.make_archive(folder / store.name, "xztar", store)
