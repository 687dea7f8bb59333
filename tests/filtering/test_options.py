"""What is filtered, where the result goes, and what is recorded."""

import anndata as ad
import numpy as np
import pytest
from scipy import sparse

import cellsieve as cs
from cellsieve.filtering import kernel_sample
from cellsieve.kernels import Distance, Knn, Mapping, Precomputed, rebuild
from tests.filtering import formulas as f
from tests.filtering.cases import CASES, FORMS, assert_close, expected, weights
from tests.filtering.stores import write_store


def test_a_layer_gives_both_the_values_and_the_marker_genes(adata):
    adata.layers["counts"], adata.X = adata.X, np.zeros(adata.shape)
    cs.sift(adata, CASES["knn on genes"].kernel, layer="counts")
    assert_close(adata.layers["sift"], expected("knn on genes"))


@pytest.mark.parametrize("name", FORMS)
def test_an_obsm_is_filtered_as_stored(adata, name):
    adata.obsm["whole"] = np.random.default_rng(0).poisson(3, (adata.n_obs, 3))
    cs.sift(adata, CASES[name].kernel, obsm="whole", **CASES[name].options)
    assert_close(adata.obsm["sift"], expected(name, f.array(adata.obsm["whole"])))
    assert "sift" not in adata.layers


@pytest.mark.parametrize("name", FORMS)
def test_chosen_genes_are_normalised_with_all_genes(adata, name):
    adata.X = sparse.csr_matrix(adata.X)
    adata.var["wanted"] = wanted = np.arange(adata.n_vars) % 5 == 3
    cs.sift(adata, CASES[name].kernel, mask_var="wanted", **CASES[name].options)
    assert_close(adata.obsm["sift"], expected(name)[:, wanted])
    assert list(adata.uns["sift"]["genes"]) == list(adata.var_names[wanted])


def test_out_is_a_new_store_with_the_result_as_x(adata, tmp_path):
    adata.X = sparse.csr_matrix(adata.X)
    cs.sift(adata, CASES["knn"].kernel, mask_var=["Gene2", "gene9"], out=tmp_path / "out.zarr")
    result = ad.read_zarr(tmp_path / "out.zarr")
    assert_close(result.X, expected("knn")[:, [2, 9]])
    assert list(result.var_names) == ["Gene2", "Gene9"]
    assert list(result.obs.phase) == list(adata.obs.phase)
    assert not adata.uns


@pytest.mark.parametrize("stored", [False, True])
def test_the_pseudocount_makes_the_least_value_zero(adata, stored, tmp_path):
    data = write_store(adata, tmp_path) if stored else adata
    case = CASES["labels to targets"]
    cs.sift(data, case.kernel, pseudocount=True, **case.options)
    result, plain = ad.read_zarr(data) if stored else adata, expected("labels to targets")
    assert_close(result.layers["sift"], plain - np.nanmin(plain))
    assert np.nanmin(result.layers["sift"]) == 0
    assert result.uns["sift"]["pseudocount"] == pytest.approx(-np.nanmin(plain), abs=1e-4)


def test_logs_are_used_as_stored(adata):
    adata.X = f.log_normalized(adata)
    cs.sift(adata, Mapping("phase"))
    assert_close(adata.layers["sift"], expected("labels"))
    assert adata.uns["sift"]["normalized"] is False


@pytest.mark.parametrize("name", ["labels", "knn", "distance", "sparse matrix"])
def test_a_source_only_picks_rows(adata, name):
    last = np.arange(adata.n_obs) >= 140
    executor = cs.Threads(1, block_bytes=2000)
    cs.sift(adata, CASES[name].kernel, source=last, executor=executor)
    assert_close(adata.layers["sift"], np.where(last[:, None], expected(name), np.nan))


def test_a_matrix_of_sources_by_targets(adata):
    part = adata.obsp["similarity"][adata.obs.chosen][:, adata.obs.healthy]
    kept = part.copy()
    cs.sift(adata, Precomputed(part), source="chosen", target="healthy")
    assert_close(adata.layers["sift"], expected("dense matrix"))
    np.testing.assert_array_equal(part, kept)


def test_a_sparse_matrix_that_is_nearly_full_is_streamed():
    adata = f.make_cells(300)
    cs.sift(adata, Precomputed(sparse.coo_array(adata.obsp["similarity"])))
    assert adata.uns["sift"]["form"] == "dense"
    assert_close(
        adata.layers["sift"], f.residuals(f.log_normalized(adata), adata.obsp["similarity"])
    )


def test_a_rerun_replaces_its_own_result_only(adata):
    cs.sift(adata, Mapping("batch"), obsm="X_cov")
    cs.sift(adata, Mapping("phase"))
    assert_close(adata.layers["sift"], expected("labels"))
    assert "sift" not in adata.obsm
    adata.layers["mine"] = adata.X
    with pytest.raises(cs.InputError, match="will not be replaced"):
        cs.sift(adata, Mapping("phase"), key_added="mine")
    with pytest.raises(cs.InputError, match="would replace its input"):
        cs.sift(adata, Mapping("batch"), layer="sift")


def test_the_kernel_can_be_rebuilt_from_a_store_or_a_file(adata, tmp_path):
    kernel = Distance(["time", "depth"], ignore_self=True, within=Knn(genes=f.MARKERS, k=9))
    store = write_store(adata, tmp_path)
    cs.sift(store, kernel, target=adata.obs.healthy)
    result = ad.read_zarr(store)
    result.write_h5ad(tmp_path / "cells.h5ad")
    assert rebuild(result.uns["sift"]) == kernel
    assert rebuild(ad.read_h5ad(tmp_path / "cells.h5ad").uns["sift"]) == kernel
    assert result.uns["sift"]["neighbors"] == "exact"
    assert result.uns["sift"]["neighbor_seconds"] > 0


@pytest.mark.parametrize("name", FORMS)
def test_a_sample_of_all_cells_is_the_kernel(adata, name):
    masks = {option: adata.obs[column] for option, column in CASES[name].options.items()}
    cs.sift(adata, CASES[name].kernel, **masks)
    sample = kernel_sample(adata, "sift")
    part = weights(name)[sample.rows][:, sample.columns]
    assert len(sample.rows) == np.isfinite(adata.layers["sift"][:, 0]).sum()
    np.testing.assert_allclose(
        sample.matrix, part / weights(name)[sample.rows].sum(1)[:, None], atol=1e-5
    )


def test_a_small_sample_has_neighbours_of_its_own(adata):
    sample = kernel_sample(adata, Knn("X_cov", k=6), n_cells=40)
    part = f.umap(adata.obsm["X_cov"][sample.rows], 6)
    np.testing.assert_array_equal(sample.rows, sample.columns)
    np.testing.assert_allclose(sample.matrix, part / part.sum(axis=1, keepdims=True), atol=1e-5)
