import anndata as ad
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cellsieve as cs
from cellsieve.labeling.comparisons import CaseSet, FitPlan
from cellsieve.labeling.control_scores import ControlScores
from cellsieve.results import HiddenResult
from cellsieve.results.design import Comparison
from tests.labeling.studies import affected, agreement, assert_same_result, planted, run

STAGES = {"healthy": 0, "sham": 0, "early": 0.25, "late": 0.75}


def test_the_default_finds_the_one_affected_cell_type():
    adata = cs.datasets.example()
    before = adata.X.copy()
    summary = run(adata, sample_key="donor", groupby="cell_type").set_index("group")

    assert summary["called"].to_dict() == {"monocyte": True, "T cell": False, "B cell": False}
    assert np.mean(affected(adata) == adata.obs["truly_affected"]) > 0.98
    found = summary.loc["monocyte"]
    assert found["fraction_low"] < 0.3 < found["fraction_high"]
    assert f"{found['fraction']:.0%} of the case cells are affected" in found["verdict"]
    assert (found["shape"], found["shape_p_value"] < 0.05) == ("two states", True)
    assert np.isnan(summary.loc["T cell", "shape_p_value"])
    assert summary.loc["T cell", "fraction"] == 0
    assert summary.loc["T cell", "verdict"].startswith("No effect was shown")
    np.testing.assert_allclose(
        summary["p_adjusted"], stats.false_discovery_control(summary["p_value"])
    )
    assert list(adata.obs["hidden_label"].cat.categories) == ["control", "unaffected", "affected"]
    assert ((adata.obs["hidden_label"] == "control") == (adata.obs["condition"] == "healthy")).all()
    assert (before != adata.X).nnz == 0


def test_a_group_is_fitted_as_if_alone_and_a_small_one_is_reported():
    adata = planted({"healthy": 0, "sick": 0.4}, n_cells=60)
    adata.obs["type"] = np.repeat(["rare/odd", "A", "B"], [12, 234, 234])
    summary = run(adata, groupby="type").set_index("group")
    alone = adata[adata.obs["type"] == "B"].copy()
    run(alone)

    assert_same_result(adata[alone.obs_names], alone)
    n_cases = (adata.obs["condition"][:12] == "sick").sum()
    assert f"Not fitted: it has {n_cases} case cells" in summary.loc["rare/odd", "verdict"]
    assert adata.obs[["hidden_score", "hidden_label"]][:12].isna().all(axis=None)
    assert adata.uns["hidden"]["left_out"]["n_cells"].tolist() == [12]


@pytest.mark.parametrize("binarize", ["calibrated", "kmeans"])
@pytest.mark.parametrize(
    "options",
    [{"fit": "per_level"}, {"fit": "pooled"}, {"fit": "per_sample", "known_case": "late"}],
    ids=lambda options: options["fit"],
)
def test_each_level_gets_its_own_answer(options, binarize):
    adata = planted(STAGES)
    # The sham samples repeat the healthy ones, so that they do not differ even by chance.
    order = np.argsort(adata.obs["sample"].to_numpy(), kind="stable")
    healthy, sham = (
        order[adata.obs["condition"].iloc[order] == each] for each in ("healthy", "sham")
    )
    rows = np.arange(adata.n_obs)
    rows[sham] = healthy
    adata.X = adata.X[rows]
    summary = run(adata, n_pcs=2, binarize=binarize, **options).set_index("level")
    # k-means overcounts, most of all where the other levels raise every case cell's score.
    tolerance = 0.06 if binarize == "calibrated" else 0.2
    for level in ("sham", "early", "late"):
        assert summary.loc[level, "fraction"] == pytest.approx(STAGES[level], abs=tolerance)
    assert summary["called"].to_dict() == {"sham": False, "early": True, "late": True}
    assert affected(adata)[adata.obs["truth"]].mean() > 0.9

    samples = adata.uns["hidden"]["samples"].set_index("sample")
    thresholds = samples["threshold"][adata.obs["sample"]].to_numpy()
    np.testing.assert_array_equal(affected(adata), adata.obs["hidden_score"] > thresholds)
    n_thresholds = samples.groupby("level")["threshold"].nunique()
    assert n_thresholds["early"] == (4 if options["fit"] == "per_sample" else 1)
    assert n_thresholds["late"] == 1


@pytest.mark.parametrize(
    ("options", "column", "fits"),
    [
        ({}, "condition", [["early"], ["late"]]),
        (
            {"fit": "per_sample", "known_case": "late"},
            "sample",
            [["early0", "late0", "late1"], ["early1", "late0", "late1"]],
        ),
        ({"fit": "pooled"}, "condition", [["early", "late"]]),
    ],
    ids=["per_level", "per_sample", "pooled"],
)
def test_a_cell_stores_the_mean_score_of_its_fits(options, column, fits):
    adata = planted({"healthy": 0, "early": 0.25, "late": 0.75}, n_samples=2)
    paper = {"n_pcs": 3, "binarize": "kmeans", "call": "always"}
    run(adata, **paper, **options)
    scores = []
    for cases in fits:
        part = adata[adata.obs[column].isin(cases) | (adata.obs["condition"] == "healthy")].copy()
        part.obs["condition"] = np.where(part.obs["condition"] == "healthy", "healthy", "case")
        run(part, **paper)
        scores.append(part.obs["hidden_score"])
    expected = pd.concat(scores, axis=1).mean(axis=1)[adata.obs_names]
    np.testing.assert_allclose(adata.obs["hidden_score"], expected, atol=1e-6)

    if len(fits) == 1:
        assert not adata.obsm
        return
    column = list(adata.uns["hidden"]["control_score_levels"]).index("early")
    own = pd.concat(scores[:1] if not options else scores, axis=1).mean(axis=1)
    expected = own.reindex(adata.obs_names).where(adata.obs["condition"] == "healthy", 0)
    found = adata.obsm["hidden_control_scores"].toarray()[:, column]
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_large_screen_keeps_the_same_part_of_its_controls_for_each_guide():
    controls = np.arange(50_000)
    guides = [Comparison("all", f"guide{n}", np.array([50_000]), controls) for n in range(500)]
    collected = ControlScores(guides, 50_001, seed=0)
    for guide in guides[:2]:
        plan = FitPlan("all", controls, (CaseSet(guide.level, guide.cases),))
        collected.add(plan, np.linspace(0, 1, 50_001))
    first, second = collected.matrix()[:, :2].toarray().T
    assert np.count_nonzero(first) == 20_000_000 // 500
    np.testing.assert_array_equal(first, second)
    np.testing.assert_allclose(first[first > 0], np.flatnonzero(first) / 50_000, atol=1e-6)


@pytest.mark.parametrize("binarize", ["calibrated", "kmeans"])
def test_strata_keep_time_from_looking_like_disease(binarize):
    """The planted genes follow the day alone, and most case mice are from the later day."""
    adata = planted({"day 1": 0, "day 2": 1}, n_samples=14, n_cells=15)
    adata.obs["day"] = adata.obs["condition"]
    mouse = adata.obs["sample"].str[5:].astype(int)
    is_case = np.where(adata.obs["day"] == "day 1", mouse < 2, mouse >= 2)
    adata.obs["condition"] = np.where(is_case, "sick", "healthy")

    assert run(adata, n_pcs=2, binarize=binarize)["called"].item()
    assert not run(adata, n_pcs=2, binarize=binarize, strata_key="day")["called"].item()
    by_day = adata.obs.groupby("day")["hidden_score"].mean()
    assert abs(by_day["day 1"] - by_day["day 2"]) < 0.05


def test_each_time_point_meets_only_its_own_controls():
    adata = planted(
        {"healthy": 0, "3 dpi": 0.5, "7 dpi": 0.5, "18 dpi": 0.5}, n_samples=6, n_cells=20
    )
    control_day = np.repeat(["3 dpi", "7 dpi", "99 dpi"], [3, 2, 1])
    day_of = {f"healthy{number}": day for number, day in enumerate(control_day)}
    adata.obs["day"] = adata.obs["sample"].map(day_of).fillna(adata.obs["condition"])
    summary = run(adata, strata_key="day", n_pcs=2).set_index("level")

    assert summary["n_control"][["3 dpi", "7 dpi"]].tolist() == [60, 40]
    assert "share no stratum" in summary.loc["18 dpi", "verdict"]
    unmatched = adata.obs["day"].isin(["18 dpi", "99 dpi"])
    assert (adata.obs["hidden_label"].isna() == unmatched).all()


def test_pairs_are_found_from_either_column_and_beat_donor_differences():
    rng = np.random.default_rng(0)
    donor, is_case = np.repeat(np.arange(8), 60), np.tile(np.arange(60) < 30, 8)
    obs = pd.DataFrame(
        {"donor": donor, "condition": np.where(is_case, "sick", "healthy")},
        index=np.arange(480).astype(str),
    )
    obs["sample"] = obs["condition"] + obs["donor"].astype(str)
    rep = rng.normal(size=(480, 3)) + 6 * rng.normal(size=(8, 3))[donor] + is_case[:, None]
    adata = ad.AnnData(obs=obs, obsm={"rep": rep})

    unpaired = run(adata, use_rep="rep")["p_value"].item()
    assert HiddenResult.open(adata, "hidden").design.table["pair"].isna().all()
    by_pair_key = run(adata, use_rep="rep", pair_key="donor")["p_value"].item()
    by_sample_key = run(adata, use_rep="rep", sample_key="donor")["p_value"].item()
    assert by_pair_key == pytest.approx(by_sample_key)
    assert by_pair_key < 0.01 < 0.2 < unpaired
    assert (
        HiddenResult.open(adata, "hidden").design.table["pair"].tolist()
        == donor.astype(str).tolist()
    )
    assert len(adata.uns["hidden"]["samples"]) == 16


def test_one_sample_against_one_gets_scores_and_the_ways_out():
    adata = planted({"healthy": 0, "sick": 0.4}, n_samples=1, n_cells=150)
    row = run(adata).iloc[0]
    assert adata.obs["hidden_score"].notna().all()
    assert not affected(adata).any()
    assert np.isnan([row["p_value"], row["fraction"]]).all()
    assert "sample_key=None" in row["verdict"]
    assert 'call="always"' in row["verdict"]

    assert "no effect could be tested" in run(adata, call="always")["verdict"].item()
    assert agreement(adata) > 0.95
    assert run(adata, sample_key=None)["p_value"].item() < 0.001
    assert agreement(adata) > 0.95


def test_the_papers_split_of_a_null_needs_call_always():
    adata = planted({"healthy": 0, "sick": 0})
    run(adata, binarize="kmeans")
    assert not affected(adata).any()
    row = run(adata, binarize="kmeans", call="always").iloc[0]
    assert 0.2 < row["fraction"] < 0.8
    assert "no effect was shown" in row["verdict"]


def test_several_control_levels():
    adata = planted(STAGES)
    summary = run(adata, control=["healthy", "sham"], n_pcs=2)
    assert summary["level"].tolist() == ["early", "late"]
    assert summary[["n_control", "n_control_samples"]].to_numpy().tolist() == [[320, 8]] * 2


def test_the_sample_table_counts_the_labels():
    adata = planted({"healthy": 0, "sick": 0.4})
    run(adata)
    table = adata.uns["hidden"]["samples"].set_index("sample")
    by_sample = adata.obs.assign(affected=affected(adata)).groupby("sample")
    assert table["n_affected"].to_dict() == by_sample["affected"].sum().to_dict()
    np.testing.assert_allclose(table["mean_score"], by_sample["hidden_score"].mean()[table.index])
    cases = table[~table["is_control"]]
    beta = stats.beta(cases["n_affected"] + 1, 41 - cases["n_affected"])
    np.testing.assert_allclose(cases[["fraction_low", "fraction_high"]].T, beta.interval(0.95))


def test_the_interval_of_a_published_split_widens_with_the_spread_of_samples():
    adata = planted({"healthy": 0, "a": 0.1, "b": 0.7}, n_samples=3)
    adata.obs["condition"] = adata.obs["condition"].replace(["a", "b"], "sick")
    row = run(adata, n_pcs=1, binarize="kmeans", call="always").iloc[0]
    shares = adata.uns["hidden"]["samples"].query("not is_control")["fraction"]
    expected = stats.t.interval(0.95, 5, loc=shares.mean(), scale=stats.sem(shares))
    assert (row["fraction_low"], row["fraction_high"]) == pytest.approx(expected)
