"""`pca` against the singular value decomposition of the formula's values."""

import anndata as ad
import numpy as np
import pytest
import scanpy as sc
from click.testing import CliRunner
from scipy import sparse

import cellsieve as cs
from cellsieve.cli import main
from cellsieve.filtering._residuals import Residuals
from cellsieve.kernels import Knn, Mapping
from cellsieve.results import PcaResult
from cellsieve.store import MatrixRef, open_cells
from tests.filtering import formulas as f
from tests.filtering.cases import CASES, FORMS, expected
from tests.filtering.stores import write_store
from tests.filtering.test_keep import within_levels

N_COMPS = 4


def assert_components(adata, key, values, columns=slice(None)):
    known = np.isfinite(values[:, 0])
    centered = values[known][:, columns] - values[known][:, columns].mean(axis=0)
    left, singular, right = np.linalg.svd(centered, full_matrices=False)
    record, found = adata.uns[key], adata.obsm[key]
    assert np.isnan(found[~known]).all()
    signs = np.sign((found[known] * left[:, :N_COMPS]).sum(axis=0))
    np.testing.assert_allclose(found[known] * signs, (left * singular)[:, :N_COMPS], atol=2e-3)
    loadings = record["loadings"] if "loadings" in record else adata.varm[key][columns]
    np.testing.assert_allclose(loadings * signs, right[:N_COMPS].T, atol=1e-3)
    variance = singular[:N_COMPS] ** 2 / (known.sum() - 1)
    np.testing.assert_allclose(record["variance"], variance, rtol=1e-4)


def test_counts_are_normalised_on_all_genes(adata):
    cs.pca(adata, n_comps=N_COMPS, mask_var=np.arange(adata.n_vars) > 5)
    assert_components(adata, "X_pca", f.log_normalized(adata), slice(6, None))
    assert not adata.varm["X_pca"][:6].any()


@pytest.mark.parametrize(
    ("lazy", "holder"), [(False, np.array), (True, np.array), (True, sparse.csr_matrix)]
)
@pytest.mark.parametrize("name", FORMS)
def test_a_filter(adata, name, lazy, holder, device):
    adata.X = holder(adata.X)
    cs.sift(adata, CASES[name].kernel, lazy=lazy, **CASES[name].options)
    cs.pca(
        adata,
        layer="sift",
        n_comps=N_COMPS,
        device=device,
        executor=cs.Threads(2, block_bytes=4000),
    )
    assert_components(adata, "X_pca_sift", expected(name))


def test_a_lazy_filter_of_many_cells():
    rng = np.random.default_rng(0)
    x, batch = rng.normal(size=(20_000, 8)) * np.arange(1, 9), rng.integers(2, size=20_000)
    adata = ad.AnnData(x.astype(np.float32))
    adata.obs["batch"] = batch.astype(str)
    cs.sift(adata, Mapping("batch"), lazy=True, normalize=False)
    cs.pca(adata, layer="sift", n_comps=N_COMPS)
    means = np.array([x[batch == each].mean(axis=0) for each in (0, 1)])
    assert_components(adata, "X_pca_sift", x - means[batch])
    assert adata.obsm["X_pca_sift"].flags.c_contiguous


@pytest.mark.parametrize("name", ["labels to targets", "knn", "distance to targets"])
def test_a_lazy_filter_that_keeps_levels_makes_almost_no_residuals(adata, name, monkeypatch):
    cs.sift(adata, CASES[name].kernel, lazy=True, keep="batch", **CASES[name].options)
    made, take = [], Residuals.take
    monkeypatch.setattr(Residuals, "take", lambda self, rows: made.extend(rows) or take(self, rows))
    monkeypatch.setattr("cellsieve.results.fingerprint._N_CELLS", 8)
    cs.pca(adata, layer="sift", n_comps=N_COMPS)
    assert len(made) == 8  # For the fingerprint.
    assert_components(adata, "X_pca_sift", within_levels(adata, name))


@pytest.mark.parametrize("lazy", [False, True])
def test_a_filter_of_chosen_genes(adata, lazy):
    cs.sift(adata, Mapping("phase"), mask_var=np.arange(adata.n_vars) >= 4, lazy=lazy)
    cs.pca(adata, layer="sift", n_comps=N_COMPS, mask_var=np.arange(adata.n_vars) < 20)
    assert_components(adata, "X_pca_sift", expected("labels"), slice(4, 20))
    result = PcaResult.behind(open_cells(adata), MatrixRef.of(obsm="X_pca_sift"))
    assert (result.input.field, result.genes) == ("obsm/sift", tuple(adata.var_names[4:20]))


@pytest.mark.parametrize("name", ["labels to targets", "knn to targets"])
@pytest.mark.slow_except("knn")
def test_a_store_on_a_cluster(adata, name, cluster, tmp_path):
    adata.X = sparse.csr_matrix(adata.X)
    store = write_store(adata, tmp_path)
    cs.sift(store, CASES[name].kernel, lazy=True, **CASES[name].options)
    cs.pca(store, layer="sift", n_comps=N_COMPS, executor=cluster)
    assert_components(ad.read_zarr(store), "X_pca_sift", expected(name))


def test_the_commands(adata, tmp_path):
    store = str(write_store(adata, tmp_path))
    for line, said in [
        ("sift --kernel mapping --on phase --keep batch --lazy", "the lazy result 'sift'"),
        ("pca --layer sift --n-comps 4", "obsm['X_pca_sift'], 4 components of 150 cells"),
        ("evaluate --removed phase --kept batch,time", "no clear trace of phase"),
    ]:
        assert said in CliRunner().invoke(main, [*line.split(), store]).output
    assert_components(ad.read_zarr(store), "X_pca_sift", within_levels(adata, "labels"))


def test_the_users_components_are_not_replaced_or_taken_for_ours(adata):
    cs.pca(adata, n_comps=100, key_added="ours")
    assert adata.obsm["ours"].shape[1] == adata.n_vars
    adata.obsm["ours"] = adata.obsm["X_pca"] = adata.obsm["X_cov"]
    assert PcaResult.behind(open_cells(adata), MatrixRef.of(obsm="ours")) is None
    with pytest.raises(cs.InputError, match="will not be replaced"):
        cs.pca(adata)


def test_values_without_variance_are_refused():
    with pytest.raises(cs.InputError, match="no components"):
        cs.pca(ad.AnnData(np.zeros((20, 5))))


@pytest.mark.parametrize("kernel", [None, Mapping("donor"), Knn("at")], ids=repr)
@pytest.mark.slow
def test_many_sparse_genes_with_components_in_rare_ones(kernel):
    """Large enough to be held as tiles. Genes that are high in all cells vary little here."""
    rng = np.random.default_rng(0)
    values = rng.random((1500, 3100)) * (rng.random((1500, 3100)) < 0.05)
    values[:, :100] += 5
    for number in range(N_COMPS):
        values[number::75, 200 + 10 * number : 210 + 10 * number] = 12 - 2 * number
    obs = {"donor": rng.choice(list("abc"), 1500)}
    adata = ad.AnnData(sparse.csr_matrix(values, dtype=np.float32), obs=obs)
    adata.obsm["at"] = rng.normal(size=(1500, 5))
    options = {"n_comps": N_COMPS, "key_added": "found", "executor": cs.Threads(2)}
    if kernel is None:
        cs.pca(adata, normalize=False, **options)
    else:
        cs.sift(adata, kernel, normalize=False, lazy=True)
        cs.pca(adata, layer="sift", **options)
        cs.sift(adata, kernel, normalize=False, key_added="dense")
        values = adata.layers["dense"]
    left, singular, _ = np.linalg.svd(values - values.mean(axis=0), full_matrices=False)
    np.testing.assert_allclose(
        adata.uns["found"]["variance"], singular[:N_COMPS] ** 2 / 1499, rtol=1e-3
    )
    assert (
        np.abs((adata.obsm["found"] * left[:, :N_COMPS]).sum(axis=0) / singular[:N_COMPS]).min()
        > 0.999
    )


@pytest.fixture
def logs():
    adata = cs.datasets.example(300, n_genes=400)
    adata.X = np.log1p(adata.X.toarray())
    del adata.obsm["X_pca"]
    return adata


@pytest.mark.parametrize("in_store", [False, True])
@pytest.mark.slow
def test_scanpy_finds_its_own_loadings_and_ratios_and_no_stale_ones(logs, in_store, tmp_path):
    theirs = sc.pp.pca(logs, n_comps=3, copy=True)
    sc.pp.pca(logs, n_comps=9, mask_var=np.arange(400) < 50)
    del logs.obsm["X_pca"]
    if in_store:
        cs.convert(logs, logs := tmp_path / "a.zarr")
    cs.pca(logs, n_comps=3)
    ours = cs.read(logs)
    np.testing.assert_allclose(abs(ours.varm["PCs"]), abs(theirs.varm["PCs"]), atol=2e-3)
    for name in ("variance", "variance_ratio"):
        np.testing.assert_allclose(ours.uns["pca"][name], theirs.uns["pca"][name], rtol=1e-3)
    cs.remove(logs, "X_pca")
    left = cs.read(logs)
    assert not {"X_pca", "PCs", "pca"} & {*left.obsm, *left.varm, *left.uns}


def test_loadings_of_other_genes_leave_no_stale_ones(logs):
    cs.pca(logs, n_comps=3)
    logs.raw = logs[:, :50]
    cs.pca(logs, layer="raw", n_comps=2, key_added="X_pca")
    assert not logs.varm
    assert len(logs.uns["pca"]["variance_ratio"]) == 2


@pytest.mark.parametrize("kernel", [Mapping("phase"), Knn("pseudotime")])
def test_the_total_variance_of_a_lazy_filter_is_estimated(logs, kernel):
    cs.sift(logs, kernel, lazy=True)
    cs.pca(logs, layer="sift", n_comps=5)
    record = logs.uns["X_pca_sift"]
    # Fourteen probes of over 100 directions have a standard error under 4 %.
    total = cs.residuals(logs).var().sum()
    np.testing.assert_allclose(record["variance"] / record["variance_ratio"], total, rtol=0.1)


@pytest.mark.parametrize("by", ["scanpy", "harmony"])
@pytest.mark.parametrize("in_store", [False, True])
@pytest.mark.slow
def test_components_that_the_user_has_replaced_stay(logs, by, in_store, tmp_path):
    cs.pca(logs, n_comps=3)
    if by == "scanpy":
        sc.pp.pca(logs, n_comps=4)
    else:
        logs.obsm["X_pca"] = logs.obsm["X_pca"] * 0.9
    theirs = logs.copy()
    if in_store:
        cs.convert(logs, logs := tmp_path / "a.zarr")
    with pytest.raises(cs.InputError, match="has been replaced since"):
        cs.pca(logs, n_comps=2)
    cs.remove(logs, "X_pca")
    left = cs.read(logs)
    np.testing.assert_array_equal(left.obsm["X_pca"], theirs.obsm["X_pca"])
    assert "X_pca" not in {*left.uns, *left.varm}
    assert ("PCs" in left.varm) == ("pca" in left.uns) == (by == "scanpy")
