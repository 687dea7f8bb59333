"""However the sums behind `markers` are cut into tasks, the table is the same."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import cellsieve as cs
from cellsieve.genes.comparisons import LabeledCells
from cellsieve.genes.controlled import Controlled
from cellsieve.genes.marker_table import spelled_out
from cellsieve.genes.tallying import _add_blocks
from cellsieve.results import Design, MarkersResult
from tests.genes.studies import assert_same_markers, label, simulate
from tests.store.samples import write_store
from tests.store.test_checkpoints import stop_and_resume

BLOCK_BYTES = 10_000


def shuffled(adata):
    return adata[np.random.default_rng(0).permutation(adata.n_obs), :100].copy()


@pytest.fixture(scope="module")
def cohort():
    """Many donors, whose cases are deeper, with a covariate of the cells."""
    adata = shuffled(simulate(["control", "case"] * 30, n_cells=25))
    rng, is_case = np.random.default_rng(0), adata.obs["condition"] == "case"
    adata.X = sparse.csr_matrix(adata.X.toarray() + rng.poisson(is_case.to_numpy()[:, None] / 2))
    adata.obs["amount"] = rng.normal(size=adata.n_obs)
    return label(adata, covariates=["amount"])


@pytest.fixture(scope="module")
def screen():
    adata = simulate(["control"] * 3 + ["case", "other"] * 3, n_cells=80, donor_sd=0)
    adata.obs["condition"] = adata.obs["donor"].where(
        adata.obs["condition"] != "control", "control"
    )
    return label(shuffled(adata), sample_key=None)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
def test_the_variances_are_those_of_each_cells_distance_from_its_samples_mean(layout):
    rng = np.random.default_rng(0)
    sample = np.repeat(np.arange(12), rng.integers(20, 90, 12))
    is_case, score = sample >= 5, rng.random(len(sample))
    x = rng.poisson(rng.gamma(0.3, 3, (12, 40))[sample]).astype(np.float32)
    design, affected = Design(is_case, sample), is_case & (score > 0.6)
    test = Controlled(LabeledCells("", "", "1", np.arange(len(x)), design, affected, score), None)
    sums = test.tally.zeros(40)
    test.tally.add(sums, layout(x), np.arange(40))
    found = test.from_sums(sums)

    x, sizes = x.astype(np.float64), np.bincount(sample)
    squares = (x - pd.DataFrame(x).groupby(sample).transform("mean").to_numpy()) ** 2
    pooled = squares.sum(axis=0) / (len(x) - 12)
    of_sample = sizes / (1 + sizes / 100)
    of_cell = (of_sample / sizes)[sample]
    between = np.where(is_case, of_cell / of_sample[5:].sum(), -of_cell / of_sample[:5].sum())
    for name, weights in ("between", between), ("within", test.tally.weights.astype(float)):
        variance = np.maximum(weights @ weights * pooled, weights**2 @ squares)
        np.testing.assert_allclose(found[name], weights @ x, rtol=1e-6, atol=1e-9)
        np.testing.assert_allclose(found[f"{name}_variance"], variance, rtol=1e-6)
    means = [x[affected].mean(axis=0), x[~affected].mean(axis=0)]
    np.testing.assert_allclose(found["equalized"], means)


@pytest.mark.parametrize("study", ["cohort", "screen"])
def test_tasks_hold_bounded_sums_and_give_the_table_of_one_batch(study, request, monkeypatch):
    adata, sizes = request.getfixturevalue(study).copy(), []
    expected = cs.markers(adata)

    def weighed(*arguments):
        totals = _add_blocks(*arguments)
        sizes.append(sum(each.nbytes for sums in totals for each in sums.values()))
        return totals

    monkeypatch.setattr("cellsieve.genes.tallying._add_blocks", weighed)
    monkeypatch.setattr("cellsieve.genes.controlled._ENTRIES_AT_ONCE", 150)
    table = cs.markers(adata, executor=cs.Threads(2, block_bytes=BLOCK_BYTES))
    assert 0 < max(sizes) <= 2 * BLOCK_BYTES
    assert expected["significant"].any()
    assert_same_markers(table, expected)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_store_resumes_and_is_copied_only_if_its_samples_are_mixed(cohort, is_sorted, tmp_path):
    adata = cohort.copy()
    adata = adata[np.argsort(adata.obs["donor"].to_numpy(str))].copy() if is_sorted else adata
    store, passes = write_store(adata, tmp_path / "a.zarr"), set()

    def markers():
        return cs.markers(store, executor=cs.Threads(1, block_bytes=BLOCK_BYTES * 3 // 2))

    table, _, resumed = stop_and_resume(store, markers, "Testing genes")
    assert resumed
    assert_same_markers(table, cs.markers(adata))
    with cs.Monitor(lambda progress: passes.add(progress.label)):
        markers()
    assert ("Grouping cells" in passes) != is_sorted


def test_sums_past_the_memory_are_refused_before_any_pass(cohort, monkeypatch):
    passes = []
    monkeypatch.setattr("cellsieve.compute.resources.machine_memory", lambda: 0)
    refusal = r"100 genes in 1 comparison of up to 60 samples needs 164 kB of memory"
    with cs.Monitor(passes.append), pytest.raises(cs.ResourceError, match=refusal):
        cs.markers(cohort.copy())
    assert not passes


def test_names_are_stored_as_codes_and_returned_as_text(screen):
    adata, names = screen.copy(), ["group", "level", "state", "gene"]
    table = cs.markers(adata)
    assert (adata.uns["hidden_markers"]["table"].dtypes[names] == "category").all()
    assert (table.dtypes[names] == "object").all()
    table.loc[:, "score"] = 0.0
    stored = cs.genes.stored_markers(adata)
    assert stored["score"].any()
    pd.testing.assert_frame_equal(stored[names], table[names])


@pytest.mark.parametrize("block_bytes", [None, 5 * BLOCK_BYTES])
def test_controls_that_are_summed_once_count_in_every_test(screen, block_bytes):
    adata = screen.copy()
    table = cs.markers(adata, executor=cs.Threads(1, block_bytes=block_bytes))
    counts, obs = adata.to_df(), adata.obs
    x = np.log1p(1e4 * counts.div(counts.sum(axis=1), axis=0))
    tests = table.query("state == '1'").set_index("gene").groupby("level")
    assert len(tests) > 1
    for level, found in tests:
        rest = x[obs["condition"].isin([level, "control"]) & (obs["hidden_label"] != "affected")]
        np.testing.assert_allclose(found["mean_rest"], rest.mean()[found.index], rtol=1e-5)
        np.testing.assert_allclose(found["share_rest"], (rest > 0).mean()[found.index])


def test_a_stores_table_is_read_only_for_its_genes(screen, tmp_path):
    table = cs.markers(store := write_store(screen, tmp_path / "a.zarr"))
    found = MarkersResult.open(store, "hidden_markers")
    assert not {"table", "names", "pvals"} & set(found.record)
    group, level = found.summary.loc[0, ["group", "level"]]
    held = spelled_out(found.loaded({(group, level)}).table)
    pd.testing.assert_frame_equal(held, table[table["level"] == level].reset_index(drop=True))


def test_a_tests_genes_are_found_in_a_table_that_the_user_has_sorted(screen):
    cs.markers(adata := screen.copy())
    record = adata.uns["hidden_markers"]
    table = record["table"] = record["table"].sort_values("score", ignore_index=True)
    found = MarkersResult.open(adata, "hidden_markers")
    for position, test in found.summary.iterrows():
        own = table[(table["level"] == test["level"]) & (table["state"] == test["state"])]
        pd.testing.assert_frame_equal(found.genes_of(position), own)
