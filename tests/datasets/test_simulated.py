import anndata
import numpy as np
import pandas as pd
import pytest
from scipy.stats import ttest_ind

import cellsieve as cs

COLUMNS = ["condition", "donor", "cell_type", "phase", "pseudotime", "truly_affected"]


def log_normalized(adata):
    counts = adata.X.toarray().astype(float)
    return np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))


def strongest(values, in_group, n_genes):
    scores = ttest_ind(values[in_group], values[~in_group]).statistic
    return set(np.argsort(-scores)[:n_genes])


@pytest.fixture(scope="module")
def atlas(tmp_path_factory):
    path = tmp_path_factory.mktemp("atlas") / "atlas.zarr"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("cellsieve.datasets.simulated._ENTRIES_IN_A_BLOCK", 900 * 600)
        patch.setattr("cellsieve.files.writing.CHUNK_BYTES", 20_000)
        cs.datasets.atlas(path, 6000, 600)
    return anndata.read_zarr(path)


@pytest.fixture(scope="module", params=["example", "planted_pbmc", "atlas"])
def adata(request):
    if request.param == "atlas":
        return request.getfixturevalue("atlas")
    return getattr(cs.datasets, request.param)()


def test_the_design(adata):
    obs = adata.obs
    assert list(obs.columns[:6]) == COLUMNS
    assert adata.obs_names.is_unique
    assert (adata.X.data == np.rint(adata.X.data)).all()
    assert (obs.groupby("donor", observed=False)["condition"].nunique() == 1).all()
    assert obs.groupby("condition", observed=False)["donor"].nunique().min() >= 6
    at_risk = (obs["condition"] == "disease") & (obs["cell_type"].cat.codes == 0)
    assert not obs["truly_affected"][~at_risk].any()
    expected = 0.4 if "published_type" in obs else 0.3
    assert obs["truly_affected"][at_risk].mean() == pytest.approx(expected, abs=0.01)


def test_the_truth_is_what_the_counts_show(adata):
    cells = adata[adata.obs["cell_type"].cat.codes == 0]
    values = log_normalized(cells)
    found = strongest(values, cells.obs["truly_affected"].to_numpy(), 25)
    assert len(found & set(np.flatnonzero(adata.var["disease_gene"]))) >= 22
    by_phase = [
        strongest(values, (cells.obs["phase"] == p).to_numpy(), 20) for p in ("G1", "S", "G2M")
    ]
    assert set.union(*by_phase) == set(np.flatnonzero(adata.var["cycle_gene"]))
    variance = values.var(axis=0)
    assert variance[adata.var["cycle_gene"]].sum() > 2 * variance[adata.var["disease_gene"]].sum()


def test_components_equal_an_exact_decomposition():
    adata = cs.datasets.example(300, n_genes=120)
    values = log_normalized(adata)
    left, strengths, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    expected = np.abs(left * strengths)[:, :4]
    np.testing.assert_allclose(np.abs(adata.obsm["X_pca"][:, :4]), expected, atol=1e-2)


def test_the_seed_decides():
    first, again, other = (cs.datasets.example(50, rng=seed).X.toarray() for seed in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_real_counts_are_recovered():
    from scanpy.datasets import pbmc68k_reduced

    adata = cs.datasets.planted_pbmc()
    source = pbmc68k_reduced()[adata.obs_names]
    untouched = ~(adata.var["cycle_gene"] | adata.var["disease_gene"]).to_numpy()
    scaled = 1e4 * adata.X.toarray() / source.obs["n_counts"].to_numpy()[:, None]
    expected = source.raw.X.toarray()
    np.testing.assert_allclose(np.log1p(scaled)[:, untouched], expected[:, untouched], atol=1e-3)


def test_the_atlas_is_sparse_and_shuffled(atlas):
    assert 0.09 < atlas.X.nnz / np.prod(atlas.shape) < 0.12
    assert atlas.X.has_canonical_format
    assert {key: value.shape[1] for key, value in atlas.obsm.items()} == {
        "X_cov": 10,
        "X_pca": 30,
        "X_umap": 2,
    }
    assert atlas.obs["pseudotime"].is_unique
    assert abs(pd.Series(atlas.obs["donor"].cat.codes.to_numpy()).autocorr()) < 0.05
    angle = 2 * np.pi * atlas.obs["pseudotime"].to_numpy()
    np.testing.assert_allclose(atlas.obsm["X_cov"][:, 0], 2**0.5 * np.cos(angle), atol=1e-5)


def test_the_atlas_replaces_nothing(tmp_path):
    (tmp_path / "mine.txt").touch()
    with pytest.raises(cs.InputError, match="already exists"):
        cs.datasets.atlas(tmp_path, 100)


@pytest.mark.parametrize(
    "options",
    [{"n_cells": 1e3}, {"n_genes": 20}, {"n_donors": 1}, {"fraction": 30}, {"strength": -1}],
)
def test_bad_options(options):
    with pytest.raises(cs.InputError, match=f"{next(iter(options))} must be"):
        cs.datasets.example(**options)


def test_the_blood_cells_are_dealt_evenly_to_the_donors():
    obs = cs.datasets.planted_pbmc().obs
    dealt = obs.groupby(["published_type", "donor"], observed=False).size().unstack()
    assert (dealt.max(axis=1) - dealt.min(axis=1)).max() <= 2
