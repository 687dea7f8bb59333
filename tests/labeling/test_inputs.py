"""Inputs that go wrong in the published program get the right value or a clear error."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from sklearn.linear_model import LinearRegression, LogisticRegression

import cellsieve as cs
from cellsieve.results.levels import as_levels
from tests.labeling.studies import agreement, assert_same_result, planted, run


@pytest.fixture
def adata():
    return planted({"healthy": 0, "sick": 0.4})


@pytest.fixture(scope="module")
def clean():
    adata = planted({"healthy": 0, "sick": 0.4})
    run(adata, n_pcs=2)
    assert agreement(adata) > 0.97
    return adata


def logged(counts):
    counts = counts.toarray().astype(np.float64)
    return np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4)


@pytest.mark.parametrize(
    ("healthy", "sick", "dtype", "control"),
    [
        ("wild type", "KO", "category", "wild type"),
        (False, True, bool, False),
        (True, False, "boolean", "true"),
        (1, 0, int, 1),
        (0, 5, float, 0),
        (0, 5, "Int64", "0"),
        ("healthy", "sick", pd.CategoricalDtype(["unused", "sick", "healthy"]), " HEALTHY"),
    ],
)
def test_any_kind_of_condition(adata, clean, healthy, sick, dtype, control):
    levels = {"healthy": healthy, "sick": sick}
    adata.obs["condition"] = adata.obs["condition"].map(levels).astype(dtype)
    assert len(run(adata, control=control, n_pcs=2)) == 1
    assert_same_result(adata, clean)


def test_levels_that_differ_in_case_or_spaces_are_one(adata, clean):
    for column in ("condition", "sample"):
        text = adata.obs[column]
        adata.obs[column] = text.where(np.arange(len(text)) % 3 > 0, text.str.title() + " ")
    summary = run(adata, n_pcs=2)
    assert summary[["level", "n_case_samples"]].to_numpy().tolist() == [["sick", 4]]
    assert_same_result(adata, clean)


def test_blank_text_is_missing():
    levels = as_levels(["sick", " ", None, "Sick ", "", "well", "Sick", "Sick"])
    assert pd.Series(levels).isna().tolist() == [0, 1, 1, 0, 1, 0, 0, 0]
    assert sorted(levels.categories) == ["Sick", "well"]


@pytest.mark.parametrize(
    "convert",
    [
        lambda x: x.toarray(),
        lambda x: x.tocsc(),
        lambda x: sparse.csr_array(x).astype(np.uint16),
        logged,
    ],
    ids=["dense", "csc", "integers", "log-normalised"],
)
def test_any_form_of_the_same_expression(adata, clean, convert):
    adata.X = convert(adata.X)
    run(adata, n_pcs=2)
    assert_same_result(adata, clean)


def test_scaled_values_give_the_planted_labels(adata):
    adata.X = stats.zscore(logged(adata.X))
    run(adata)
    assert agreement(adata) > 0.97


def test_a_layer_and_genes_that_no_cell_expresses(adata, clean):
    counts = sparse.hstack([adata.X, sparse.csr_matrix((adata.n_obs, 30))], format="csr")
    wider = ad.AnnData(np.full(counts.shape, np.nan), obs=adata.obs, layers={"counts": counts})
    run(wider, layer="counts", n_pcs=2)
    assert_same_result(wider, clean)


def test_mask_var_normalises_on_all_genes(adata):
    genes = np.arange(adata.n_vars) % 10 == 0
    expected = ad.AnnData(logged(adata.X)[:, genes], obs=adata.obs.copy())
    run(expected, n_pcs=2)
    run(adata, mask_var=genes, n_pcs=2)
    assert_same_result(adata, expected)


def test_cells_left_out_change_nothing_and_are_counted(adata, clean):
    extra = adata[:10].copy()
    extra.obs_names = [f"extra{number}" for number in range(10)]
    extra.obs.loc[extra.obs_names[:3], "condition"] = None
    extra.obs.loc[extra.obs_names[3:5], "sample"] = None
    extra.X = np.ones(extra.shape, dtype=np.float32)
    extra.X[5:9, 19:], extra.X[9] = 0, np.nan
    extra.X = sparse.csr_matrix(extra.X)
    both, messages = ad.concat([extra, adata]), []
    with cs.Monitor(on_message=messages.append):
        run(both, mask_obs=np.arange(both.n_obs) != 9, n_pcs=2)

    assert_same_result(both[10:], clean)
    assert both.obs[["hidden_score", "hidden_label"]][:10].isna().all(axis=None)
    assert both.uns["hidden"]["left_out"]["n_cells"].tolist() == [3, 2, 4]
    assert "3 cells with no value in obs['condition']" in messages[-1]
    assert "4 cells with fewer than 20 genes" in messages[-1]


def test_few_cells_or_genes_get_fewer_components():
    few_cells = planted({"healthy": 0, "sick": 1}, n_cells=3)
    run(few_cells, n_pcs="ks", binarize="kmeans", call="always")
    assert few_cells.uns["hidden"]["scan"]["n_pcs"].max() == 24 // 4
    panel = planted({"healthy": 0, "sick": 0.5})[:, 17:23].copy()
    assert run(panel, n_pcs=30)["n_pcs"].item() == 6


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"control": "helthy"}, r"Did you mean 'healthy'\? It has: 'healthy', 'sick'"),
        ({"control": None}, "Name the control level"),
        ({"control": []}, "control must name"),
        ({"control": ["healthy", "sick"]}, "no case cell"),
        ({"mask_obs": "truth"}, "no control cell.*only 'sick'"),
        ({"sample_key": "samples"}, "no obs column 'samples'"),
        ({"groupby": "condition"}, "any of the 2 comparisons.*needs 10 of each"),
        ({"strata_key": "sample"}, "share no stratum"),
        ({"pair_key": "truth"}, "varies within 4 samples"),
        ({"pair_key": "sample", "sample_key": None}, "needs a sample_key"),
        ({"n_pcs": 400}, "too many components for its 320 cells"),
        ({"n_pcs": 0}, "n_pcs must be"),
        ({"n_pcs": 2.5}, "n_pcs must be"),
        ({"n_pcs": 4, "use_rep": "rep"}, "more than the 3 columns"),
        ({"use_rep": "rep", "reduce": "nmf"}, "would do nothing"),
        ({"use_rep": "rep", "mask_var": ["1"]}, "would do nothing"),
        ({"use_rep": "broken"}, "NaN or infinite values in 320 cells"),
        ({"use_rep": "rep"}, "all have the same values"),
        ({"layer": "flat"}, "all have the same values"),
        ({"layer": "empty"}, "320 cells with fewer than 20 genes"),
        ({"layer": "signed", "reduce": "nmf"}, "not negative"),
        ({"layer": "tpm"}, "normalize=True"),
        ({"binarize": "k-means"}, "binarize must be one of"),
        ({"classifier": "forest"}, "classifier must be"),
        ({"classifier": LinearRegression()}, "classifier must be"),
        ({"classifier": LogisticRegression}, "must be an instance"),
        ({"known_case": "sick"}, "Pass fit='per_sample'"),
        ({"known_case": "healthy", "fit": "per_sample"}, "not in the case levels"),
        ({"rng": -1}, "rng must be"),
        ({"key_added": "../x"}, "cannot name a result"),
        ({"key_added": "own"}, r"obs\['own_label'\] already exists"),
    ],
)
def test_refusals_name_the_cause_and_change_nothing(adata, options, message):
    ones = np.ones(adata.shape)
    adata.obsm.update(rep=ones[:, :3], broken=np.nan * ones[:, :3])
    adata.layers.update(flat=ones, empty=0 * ones, signed=-ones, tpm=100.5 * ones)
    adata.obs["own_label"] = "mine"
    before = adata.obs.copy()
    with pytest.raises(cs.InputError, match=message):
        run(adata, **options)
    pd.testing.assert_frame_equal(adata.obs, before)
    assert not adata.uns


def test_one_level_only():
    with pytest.raises(cs.InputError, match="has only 'healthy'"):
        run(planted({"healthy": 0}))


def test_a_column_of_measurements_is_refused_at_once():
    values = np.arange(600.0)
    adata = ad.AnnData(obs=pd.DataFrame({"condition": values}, index=values.astype(str)))
    with pytest.raises(cs.InputError, match="columns of categories"):
        run(adata, control=0, sample_key=None, groupby="condition")


def test_a_drawn_seed_is_recorded_and_repeats_the_run(adata):
    run(adata, sample_key=None, rng=np.random.default_rng(5))
    first = adata.obs["hidden_score"].copy()
    run(adata, sample_key=None, rng=adata.uns["hidden"]["params"]["rng"])
    np.testing.assert_array_equal(adata.obs["hidden_score"], first)
