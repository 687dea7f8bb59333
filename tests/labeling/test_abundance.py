import anndata as ad
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import stats

import cellsieve as cs
from cellsieve.cli import main

#: Each sample's cells of type A, out of 100. The rest are of type B.
CONTROLS, CASES = np.array([20, 45, 30, 10, 35]), np.array([55, 85, 50, 40, 75])


def tissue(controls=CONTROLS, cases=CASES):
    n_first = np.concatenate([controls, cases])
    sample = np.repeat(np.arange(len(n_first)), 100)
    obs = pd.DataFrame(
        {
            "arm": np.where(sample < len(controls), "control", "case"),
            "sample": [f"s{each}" for each in sample],
            "type": np.where(np.arange(len(sample)) % 100 < n_first[sample], "A", "B"),
        }
    )
    embedding = np.random.default_rng(0).normal(size=(len(obs), 3))
    return ad.AnnData(obs=obs.set_axis(obs.index.astype(str)), obsm={"X_pca": embedding})


def shares(adata, **options):
    design = {"sample_key": "sample", "groupby": "type", "use_rep": "X_pca"} | options
    cs.hidden(adata, "arm", control="control", **design)
    return cs.abundance(adata).set_index("group")


def angles(counts):
    return np.arcsin(np.sqrt(counts / 100))


def test_equal_samples_give_students_test_of_the_angles_and_the_run_says_so(capsys):
    row = shares(tissue()).loc["A"]
    assert row["p_value"] == pytest.approx(stats.ttest_ind(angles(CASES), angles(CONTROLS)).pvalue)
    assert [row["control_share"], row["case_share"]] == pytest.approx([0.28, 0.61])
    told = capsys.readouterr().err
    assert "A, 28% to 61% in case" in told
    assert "sum to one" in told


def test_pairs_give_the_paired_test():
    adata, cases = tissue(cases=CASES[[0, 1, 3, 2, 4]]), CASES[[0, 1, 3, 2, 4]]
    adata.obs["person"] = np.tile(np.repeat(list("vwxyz"), 100), 2)
    expected = stats.ttest_rel(angles(cases), angles(CONTROLS)).pvalue
    assert shares(adata, pair_key="person")["p_value"]["A"] == pytest.approx(expected)


def test_a_covariate_gives_the_partial_regression():
    adata, age = tissue(), np.array([30, 52, 41, 25, 38, 55, 80, 44, 58, 69])
    adata.obs["age"] = np.repeat(age, 100)
    x, y = np.c_[np.arange(10) >= 5, np.ones(10), age], angles(np.r_[CONTROLS, CASES])
    slopes, squares = np.linalg.lstsq(x, y)[:2]
    t = slopes[0] / np.sqrt(squares[0] / 7 * np.linalg.inv(x.T @ x)[0, 0])
    assert shares(adata)["p_value"]["A"] == pytest.approx(2 * stats.t.sf(abs(t), 7))


def test_samples_that_agree_by_chance_are_no_surer_than_counting():
    found = shares(tissue(np.full(3, 50), np.full(3, 52)))["p_value"]["A"]
    t = 2 * (angles(52) - angles(50)) / np.sqrt(2 / 300)
    assert found == pytest.approx(2 * stats.t.sf(t, 4))


def test_a_type_that_only_cases_have_is_tested_and_masked_cells_are_not_counted():
    adata = tissue()
    place = np.arange(adata.n_obs) % 100
    adata.obs.loc[(adata.obs["arm"] == "case") & (place < 10), "type"] = "new"
    row = shares(adata, mask_obs=place < 50).loc["new"]
    assert [row["control_share"], row["case_share"]] == pytest.approx([0, 0.2])
    assert row["p_adjusted"] < 0.001


def test_a_lone_sample_has_shares_and_no_test():
    table = shares(tissue(cases=CASES[:1]))
    assert table["case_share"].to_dict() == pytest.approx({"A": 0.55, "B": 0.45})
    assert table[["p_value", "p_adjusted"]].isna().all(axis=None)


def test_each_level_is_compared_with_the_controls_of_its_strata():
    adata = tissue(CONTROLS[:4], CASES[:4])
    adata.obs["day"] = np.tile(np.repeat(["one", "two"], 200), 2)
    adata.obs.loc[adata.obs_names[600:], "arm"] = "late"
    table = shares(adata, strata_key="day").loc["A"].set_index("level")
    assert table["control_share"].to_dict() == pytest.approx({"case": 0.325, "late": 0.2})


@pytest.mark.parametrize("option", ["sample_key", "groupby"])
def test_a_run_that_cannot_answer_names_what_it_lacks(option):
    with pytest.raises(cs.InputError, match=f"Run hidden with a {option}"):
        shares(tissue(), **{option: None})


def test_the_command_shows_what_a_store_keeps(tmp_path):
    tissue().write_zarr(store := tmp_path / "cells.zarr")
    design = "--condition arm --control control --sample-key sample --groupby type --use-rep X_pca"
    printed = CliRunner().invoke(main, ["hidden", str(store), *design.split()]).stdout
    assert "A case 0.28 0.61" in " ".join(printed.split())
    stored = cs.abundance(store).set_index("group")
    assert stored["p_value"].to_dict() == pytest.approx(shares(tissue())["p_value"].to_dict())


def test_cytotoxic_cells_are_more_common_in_melanoma_that_does_not_respond(shared):
    adata = ad.read_h5ad(shared / "melanoma_t_cells.h5ad")
    cs.hidden(adata, "condition", control="Responder", sample_key="donor", groupby="cell_type")
    row = cs.abundance(adata).set_index("group").loc["Cytotoxic CD8"]
    assert [row["control_share"], row["case_share"]] == pytest.approx([0.18, 0.5], abs=0.005)
    assert row["p_adjusted"] < 0.05


def test_a_trend_gives_the_regression_on_its_values():
    adata, dose = tissue(), np.array([1, 5, 2, 0, 3, 6, 9, 4, 7, 8])
    adata.obs["dose"], n_first = np.repeat(dose, 100), np.r_[CONTROLS, CASES]
    cs.hidden(adata, "dose", control=None, sample_key="sample", groupby="type", use_rep="X_pca")
    row, line = cs.abundance(adata).iloc[0], stats.linregress(dose, n_first / 100)
    assert row["p_value"] == pytest.approx(stats.linregress(dose, angles(n_first)).pvalue)
    ends = line.intercept + line.slope * np.array([0, 9])
    assert [row["control_share"], row["case_share"]] == pytest.approx(ends)


def test_an_interaction_compares_the_changes_of_two_kinds_of_donor():
    before, after = np.array([20, 45, 30, 10, 35, 25]), np.array([35, 40, 55, 75, 60, 80])
    adata = tissue(before, after)
    adata.obs["person"] = np.tile(np.repeat(list("uvwxyz"), 100), 2)
    adata.obs["kind"] = np.tile(np.repeat(["plain", "special"], 300), 2)
    row = shares(adata, pair_key="person", interaction=("kind", "plain")).loc["A"]
    changes = (angles(after) - angles(before)).reshape(2, 3)
    assert row["p_value"] == pytest.approx(stats.ttest_ind(*changes).pvalue)
    without = before[3:].mean() + (after - before)[:3].mean()
    assert 100 * row["control_share"] == pytest.approx(without)
