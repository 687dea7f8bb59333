"""The paper's tests, against scanpy and SciPy."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cellsieve as cs
from tests.genes.studies import PLANTED, by_gene, found, logged


@pytest.mark.slow
def test_wilcoxon_equals_scanpys_for_refined_and_original_labels(study):
    import scanpy as sc

    table = by_gene(cs.markers(study, method="wilcoxon"), study.var_names)
    study.X = logged(study).astype(np.float32)
    expected = {}
    for column, chosen in (("hidden_label", "affected"), ("condition", "case")):
        sc.tl.rank_genes_groups(study, column, groups=[chosen], method="wilcoxon")
        frame = sc.get.rank_genes_groups_df(study, chosen)
        expected[chosen] = frame.set_index("names").loc[study.var_names]

    refined, original = expected["affected"], expected["case"]
    # Rounding in the normalisation makes or breaks a few ties.
    np.testing.assert_allclose(table["score"], refined["scores"], atol=5e-3)
    exact = by_gene(cs.markers(study, method="wilcoxon"), study.var_names)
    np.testing.assert_allclose(exact["score"], refined["scores"], rtol=1e-5)
    np.testing.assert_allclose(exact["effect"], refined["logfoldchanges"], atol=1e-4)
    np.testing.assert_allclose(exact["p_value"], refined["pvals"], rtol=1e-6)
    np.testing.assert_allclose(exact["p_adjusted"], refined["pvals_adj"], rtol=1e-6)
    np.testing.assert_allclose(exact["p_adjusted_original"], original["pvals_adj"], rtol=1e-6)
    only = (refined["pvals_adj"] < 0.05) & (original["pvals_adj"] >= 0.05)
    assert exact["only_refined"].tolist() == only.tolist()
    assert only.any()


def test_each_group_is_tested_against_its_own_cells(tissue):
    table = cs.markers(tissue, method="wilcoxon")
    x, affected = logged(tissue), (tissue.obs["hidden_label"] == "affected").to_numpy()
    for group in ("B/plasma", "T"):
        inside = (tissue.obs["type"] == group).to_numpy()
        rows = by_gene(table[table["group"] == group], tissue.var_names)
        expected = stats.ranksums(x[inside & affected], x[inside & ~affected]).statistic
        np.testing.assert_allclose(rows["score"], expected, atol=5e-3)
        np.testing.assert_allclose(rows["mean"], x[inside & affected].mean(axis=0), rtol=1e-5)
        np.testing.assert_allclose(rows["share_rest"], (x[inside & ~affected] > 0).mean(axis=0))


def t_test_hits(first, second):
    p_values = stats.ttest_ind(first, second, equal_var=False).pvalue
    change = np.log2((np.expm1(first.mean(axis=0)) + 1e-9) / (np.expm1(second.mean(axis=0)) + 1e-9))
    return (stats.false_discovery_control(p_values) < 0.05) & (np.abs(change) > 1.5)


def test_the_t_test_takes_the_union_over_samples(study):
    table = by_gene(cs.markers(study, method="t-test"), study.var_names)
    x, labels = logged(study), study.obs["hidden_label"].to_numpy()
    refined, original = [], []
    for donor in ("d3", "d4", "d5"):
        own = (study.obs["donor"] == donor).to_numpy()
        refined.append(
            t_test_hits(x[own & (labels == "affected")], x[own & (labels == "unaffected")])
        )
        original.append(t_test_hits(x[own], x[labels == "control"]))
    assert table["n_samples"].tolist() == np.sum(refined, axis=0).tolist()
    assert table["significant"].tolist() == np.any(refined, axis=0).tolist()
    assert table["only_refined"].tolist() == (np.any(refined, 0) & ~np.any(original, 0)).tolist()
    assert (table["effect"][table["significant"]].abs() > 1.5).all()
    assert table["significant"][PLANTED].all()


def test_the_t_test_says_when_no_sample_is_mixed(study):
    cs.labeling.relabel(study, threshold=0)
    assert cs.markers(study, method="t-test").empty
    assert "two unaffected cells" in study.uns["hidden_markers"]["summary"]["not_tested"][0]


@pytest.mark.parametrize("method", ["controlled", "wilcoxon", "t-test"])
@pytest.mark.parametrize("pseudocount", [False, True])
def test_effects_on_residuals_are_differences_of_means(study, method, pseudocount):
    study.obs["batch"] = pd.Categorical(np.resize(["a", "b"], study.n_obs))
    cs.sift(study, cs.kernels.Mapping("batch"), pseudocount=pseudocount)
    table = cs.markers(study, method=method, layer="sift")
    assert study.uns["hidden_markers"]["effect_unit"] == "difference of means"
    np.testing.assert_allclose(table["effect"], table["mean"] - table["mean_rest"])
    assert set(PLANTED) <= found(table)


def test_logs_of_another_base_give_the_same_fold_changes(study):
    expected = by_gene(cs.markers(study), study.var_names)
    study.X, study.uns["log1p"] = logged(study) / np.log(2), {"base": 2}
    table = by_gene(cs.markers(study), study.var_names)
    np.testing.assert_allclose(table[["effect", "score"]], expected[["effect", "score"]], atol=1e-3)


def test_contrast_ranks_chosen_cells_against_the_rest_and_writes_nothing(study):
    before = set(study.uns), set(study.obs)
    x, chosen = logged(study), study.obs["truth"].to_numpy()
    table = cs.genes.contrast(study, "truth")
    assert set(table["gene"][:20]) == set(PLANTED)
    assert table.attrs["effect_unit"] == "log2 fold change"
    expected = stats.ranksums(x[chosen], x[~chosen]).statistic
    np.testing.assert_allclose(by_gene(table, study.var_names)["score"], expected, atol=5e-3)
    assert (set(study.uns), set(study.obs)) == before

    case = (study.obs["condition"] == "case").to_numpy()
    table = cs.genes.contrast(study, chosen, reference=case)
    expected = stats.ranksums(x[chosen], x[case & ~chosen]).statistic
    np.testing.assert_allclose(by_gene(table, study.var_names)["score"], expected, atol=5e-3)


@pytest.mark.parametrize(
    ("value", "message"), [(True, "none to compare"), (False, "False for every")]
)
def test_contrast_needs_cells_on_both_sides(study, value, message):
    with pytest.raises(cs.InputError, match=message):
        cs.genes.contrast(study, np.full(study.n_obs, value))
