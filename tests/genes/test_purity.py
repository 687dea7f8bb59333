import numpy as np
import pandas as pd
import pytest
from scipy import stats

import cellsieve as cs


def test_each_case_sample_gets_its_count_and_beta_interval(tissue):
    table = cs.purity(tissue, confidence=0.9).set_index(["group", "sample"]).sort_index()
    case = tissue.obs[tissue.obs["condition"] == "case"]
    counts = (case["hidden_label"] == "affected").groupby(
        [case["type"], case["donor"]], observed=True
    )
    x, n = counts.sum().to_numpy(), counts.size().to_numpy()
    np.testing.assert_allclose(table["purity"], x / n)
    interval = stats.beta(x + 1, n - x + 1).interval(0.9)
    np.testing.assert_allclose(table[["purity_low", "purity_high"]].T, interval)


@pytest.mark.parametrize("stated", [0, 0.05, 0.274, 0.4, 1])
def test_the_p_value_is_the_chance_of_so_large_a_gap(study, stated):
    rng = np.random.default_rng(0)
    for row in cs.purity(study, stated=stated).itertuples():
        expected = round(stated * row.n_cells)
        draws = rng.beta(expected + 1, row.n_cells - expected + 1, 100_000)
        chance = (np.abs(draws - stated) >= abs(row.purity - stated)).mean()
        assert row.p_value == pytest.approx(chance, abs=0.006)
        assert row.p_adjusted == pytest.approx(min(3 * row.p_value, 1))


def test_a_mapping_a_series_and_a_column_state_the_same(study):
    table = cs.purity(study, stated={" D3": 0.3, "d4": 0.8})
    np.testing.assert_array_equal(table["stated"], [0.3, 0.8, np.nan])
    assert table["p_value"][1] < 1e-6
    assert np.isnan(table["p_value"][2])
    assert table["p_adjusted"][1] == 2 * table["p_value"][1]
    claims = pd.Series({"d3": 0.3, "d4": 0.8})
    study.obs["claim"] = study.obs["donor"].map(claims)
    for stated in (claims, "claim"):
        pd.testing.assert_frame_equal(cs.purity(study, stated=stated), table)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"stated": 35}, "0.35 for 35 %"),
        ({"stated": {"d3": "high"}}, "'high'"),
        ({"stated": [0.1, 0.2, 0.3]}, "mapping from sample"),
        ({"stated": {"d33": 0.1}}, "Did you mean 'd3'"),
        ({"stated": {"d3": 0.1, "D3": 0.2}}, "twice"),
        ({"stated": "hidden_score"}, "varies within"),
        ({"stated": "nope"}, "no obs column"),
        ({"confidence": 95}, "such as 0.95"),
    ],
)
def test_bad_options_are_named(study, options, message):
    with pytest.raises(cs.InputError, match=message):
        cs.purity(study, **options)


def test_any_column_can_stand_for_the_samples():
    adata = cs.datasets.example(900, n_genes=200, strength=2)
    cs.hidden(adata, "condition", control="healthy", sample_key="donor", groupby="cell_type")
    table = cs.purity(adata, by="phase", stated={"g1": 0.3}).set_index(["group", "phase"])
    cases = adata.obs.query("condition == 'disease'")
    is_affected = cases["hidden_label"] == "affected"
    expected = is_affected.groupby([cases["cell_type"], cases["phase"]], observed=True).mean()
    assert expected["monocyte"].min() > 0
    assert table["purity"]["monocyte"].to_dict() == expected["monocyte"].to_dict()
    assert set(table["p_value"].dropna().index.unique("phase")) == {"G1"}
