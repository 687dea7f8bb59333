"""A study's design is read from annotations as public studies have them."""

import anndata as ad
import numpy as np
import pandas as pd
import pytest

import cellsieve as cs
from cellsieve.labeling.preview import PREVIEW_OPTIONS, preview_design
from cellsieve.reporting.methods import hidden_methods
from cellsieve.results import Caution, HiddenResult, read_covariates
from cellsieve.results.ages import in_years
from cellsieve.store import open_cells
from tests.labeling.studies import planted, run

# 24 libraries, of which the first 12 are controls.
LIBRARY = np.repeat(np.arange(24), 10)


def preview(columns, **options):
    obs = pd.DataFrame(
        {"condition": np.where(LIBRARY < 12, "healthy", "sick"), "sample": LIBRARY, **columns},
        index=np.arange(len(LIBRARY)).astype(str),
    )
    arguments = dict.fromkeys(PREVIEW_OPTIONS) | {
        "condition": "condition",
        "control": "healthy",
        "sample_key": "sample",
        "covariates": "auto",
        "fit": "per_level",
    }
    return preview_design(open_cells(ad.AnnData(obs=obs)), arguments | options)


@pytest.mark.parametrize(
    ("columns", "n_replicates"),
    [
        ({"donor": LIBRARY // 3}, 8),
        ({"projid": LIBRARY // 3}, 8),
        ({"donor": LIBRARY // 2, "x": (LIBRARY // 6).astype(str)}, 4),
        ({"donor": LIBRARY // 2, "pool": np.where(LIBRARY < 4, np.nan, LIBRARY // 4)}, 7),
        ({"donor": LIBRARY % 4}, 8),
        ({"donor": np.where(np.arange(240) % 10, (LIBRARY // 3).astype(str), "doublet")}, 8),
        ({"donor": LIBRARY // 3, "weight": np.maximum(LIBRARY // 3, 1)}, 8),
        ({"batch": LIBRARY // 12}, 24),
        ({"batch": LIBRARY % 4}, 24),
        ({"patient_group": np.maximum(LIBRARY // 6, 1)}, 24),
        ({"response": LIBRARY // 6}, 24),
        ({"mmse": 30 - 3 * (LIBRARY // 4)}, 24),
        ({"sex": LIBRARY % 2, "x": LIBRARY % 2 + 2 * (LIBRARY // 12)}, 24),
    ],
    ids=[
        "donors",
        "donors of any name",
        "pools of donors",
        "donors without a pool",
        "donors in both arms",
        "donors with leftovers",
        "a tie by chance",
        "one batch an arm",
        "crossed batches",
        "kinds of cases",
        "kinds of both arms",
        "a clinical scale",
        "the condition by sex",
    ],
)
def test_the_replicates_are_what_the_condition_was_given_to(columns, n_replicates):
    assert preview(columns).design.replicates.max() + 1 == n_replicates


def test_samples_can_be_declared_independent():
    columns = {"pool": LIBRARY // 6}
    assert "pair_key='sample'" in preview(columns).notes[0]
    assert preview(columns, pair_key="sample").design.replicates.max() + 1 == 24


@pytest.mark.parametrize("is_stored", [False, True])
@pytest.mark.slow_except("False")
def test_a_run_and_its_readers_have_the_replicates_that_naming_them_gives(is_stored, tmp_path):
    found = planted({"healthy": 0, "sick": 0.4}, n_samples=8, n_cells=20)
    found.obs["donor"] = found.obs["condition"] + (
        found.obs["sample"].str[-1].astype(int) // 2
    ).astype(str)
    told = found.copy()
    if is_stored:
        found.write_zarr(found := tmp_path / "study.zarr")
    assert run(found)["p_value"].item() == run(told, pair_key="donor")["p_value"].item()
    pd.testing.assert_frame_equal(cs.markers(found), cs.markers(told))
    cs.labeling.relabel(found, threshold=0.6)
    result = HiddenResult.open(found, "hidden")
    assert Caution("nested", "donor", "8 values") in result.cautions["all", "sick"]
    assert "nested in donor" in hidden_methods(result, None)
    assert result.design.table["pair"].tolist() == told.obs["donor"].tolist()


def test_a_column_that_is_added_later_leaves_a_result_as_it_was():
    adata = planted({"healthy": 0, "sick": 0.4}, n_cells=20)
    run(adata)
    adata.obs["donor"] = adata.obs["condition"] + (adata.obs["sample"].str[-1] < "2").astype(str)
    assert HiddenResult.open(adata, "hidden").design.replicates.max() + 1 == 8


@pytest.mark.parametrize(
    "word", ["unassigned", "Doublet", "Negative", "AMB", "0/1", "pool1_doublet"]
)
def test_a_demultiplexers_leftovers_are_left_out_and_counted(word):
    found = preview({"sample": np.where(np.arange(240) % 10, LIBRARY.astype(str), word)})
    assert len(found.design.table["sample"].cat.categories) == 24
    assert "24 cells with no single donor in obs['sample']" in found.notes[-1]


@pytest.mark.parametrize(("beside", "n_samples"), [("Negative", 24), ("0", 25)])
def test_two_joined_names_are_a_doublet_only_in_a_demultiplexers_column(beside, n_samples):
    turn = np.arange(240) % 10
    found = preview(
        {"sample": np.select([turn == 0, turn == 1], ["1_2", beside], LIBRARY.astype(str))}
    )
    assert len(found.design.table["sample"].cat.categories) == n_samples


def test_a_control_sample_may_be_called_negative():
    found = preview({"sample": np.where(LIBRARY < 12, "negative", LIBRARY.astype(str))})
    assert found.design.table["is_control"].sum() == 120


@pytest.mark.parametrize(
    ("text", "years"),
    [
        ("90+", 90),
        (">89", 89),
        ("81-year-old stage", 81),
        ("80 year-old and over stage", 80),
        ("18-month-old stage", 1.5),
        ("60-69", 64.5),
        ("seventh decade stage", 65),
        ("12th week post-fertilization stage", -0.5),
        ("unknown", np.nan),
        ("HsapDv:0000175", np.nan),
    ],
)
def test_an_age_in_words_is_a_number(text, years):
    assert in_years(text) == pytest.approx(years, abs=0.01, nan_ok=True)


def test_ages_with_a_gap_are_amounts_except_in_an_older_result():
    ages = {"age": pd.Series(["71", "80.5", "90+", "unknown"])}
    np.testing.assert_array_equal(read_covariates(ages.get, ages)["age"], [71, 80.5, 90, np.nan])
    assert read_covariates(ages.get, ages, literally=True)["age"].dtype == "category"


@pytest.mark.parametrize("name", ["assay", "suspension_type", "tissue", "development_stage"])
@pytest.mark.parametrize("values", [LIBRARY % 2, np.arange(240) % 2], ids=["samples", "cells"])
def test_cellxgenes_columns_are_allowed_for_and_their_twins_are_not(name, values):
    twins = {f"{name}_ontology_term_id": values, "condition_ontology_term_id": LIBRARY < 12}
    found = preview({name: values, **twins})
    assert (found.notes, found.warnings) == ([f"The run will allow for {name!r}."], [])


@pytest.mark.parametrize("sample_key", ["sample", None])
def test_what_was_computed_from_the_cells_is_taken_only_when_asked(sample_key):
    rng = np.random.default_rng(0)
    names = "leiden_batch", "RNA_batch_res.0.5", "types_after_batch_correction"
    columns = {name: rng.integers(3, size=240) for name in (*names, "seq_batch")}
    columns |= {"age_score": rng.random(240), "age_clock": rng.random(240)}
    assert list(preview(columns, sample_key=sample_key).design.covariates) == ["seq_batch"]
    asked = preview(columns, sample_key=sample_key, covariates=["age_score"])
    assert list(asked.design.covariates) == ["age_score"]


def test_a_covariate_that_no_control_has_is_named_and_not_claimed():
    adata = planted({"healthy": 0, "sick": 0.4}, n_samples=6, n_cells=20)
    age = 50 + adata.obs["sample"].str[-1].astype(int)
    adata.obs["age"] = age.where(adata.obs["condition"] == "sick")
    row = run(adata).iloc[0]
    assert (row["called"], row["adjusted_for"], row["confounded_with"]) == (True, "", "")
    assert "no value of 'age' for the controls" in row["verdict"]
    assert "adjusted for" not in hidden_methods(HiddenResult.open(adata, "hidden"), None)


@pytest.mark.parametrize(
    ("n_unknown", "lacking", "is_taken"),
    [(12, ["the controls"], False), (8, ["most controls"], True), (4, [], True)],
)
def test_a_gap_is_named_where_most_of_an_arm_has_no_value(n_unknown, lacking, is_taken):
    sex = np.where(n_unknown > LIBRARY, "unknown", np.where(LIBRARY % 2, "male", "female"))
    found = preview({"sex": sex})
    assert found.warnings == [str(Caution("gap", "sex", who)) for who in lacking]
    assert found.notes == ["The run will allow for 'sex'."] * is_taken


@pytest.mark.parametrize(
    ("name", "of_controls", "is_named"),
    [
        ("outcome", None, False),
        ("outcome", "Control", False),
        ("outcome", "healthy", False),
        ("drug", "none", True),
        ("batch", "healthy", True),
    ],
)
def test_what_only_describes_the_cases_is_no_confounder(name, of_controls, is_named):
    found = preview({name: np.where(LIBRARY < 12, of_controls, (LIBRARY % 3).astype(str))})
    assert any(repr(name) in warning for warning in found.warnings) == is_named


@pytest.mark.parametrize(
    ("of_controls", "of_cases", "is_named"),
    [("vehicle (DMSO)", "0.2 uM Sick", False), ("plate one", "plate two", True)],
)
def test_the_condition_under_another_name_is_no_confounder(of_controls, of_cases, is_named):
    adata = planted({"healthy": 0, "sick": 0.4}, n_cells=20)
    adata.obs["note"] = np.where(adata.obs["condition"] == "sick", of_cases, of_controls)
    assert (run(adata)["confounded_with"].item() == "note") == is_named


def test_a_covariate_with_too_many_labels_is_named():
    adata, messages = planted({"healthy": 0, "sick": 0.4}, n_samples=6, n_cells=50), []
    adata.obs["well"] = [f"w{cell % 501}" for cell in range(adata.n_obs)]
    with cs.Monitor(on_message=messages.append):
        assert run(adata, covariates="well")["adjusted_for"].item() == ""
    assert any("obs['well'] has 501 labels" in each for each in messages)
