"""What `markers` reads and writes, wherever the data is."""

import csv
import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from scipy import sparse

import cellsieve as cs
from cellsieve.cli import main
from tests.genes.studies import PLANTED, assert_same_markers, by_gene, found, label, simulate

METHODS = ["controlled", "wilcoxon", "t-test"]


def to_store(adata, path):
    cs.convert(adata, path)
    return path


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("container", [sparse.csc_matrix, lambda x: x.toarray()])
def test_any_matrix_and_any_strips_give_one_result(tissue, method, container):
    expected = cs.markers(tissue, method=method)
    tissue.X = container(tissue.X)
    table = cs.markers(tissue, method=method, executor=cs.Threads(2, block_bytes=200_000))
    assert_same_markers(table, expected)


def test_a_store_on_a_cluster_agrees_with_memory(tissue, cluster, tmp_path):
    store = to_store(tissue, tmp_path / "cells.zarr")
    assert_same_markers(cs.markers(store, executor=cluster), cs.markers(tissue))


def test_the_record_says_what_was_tested(tissue):
    table = cs.markers(tissue)
    summary = tissue.uns["hidden_markers"]["summary"].set_index("group")
    assert summary["not_tested"].to_dict() == {
        "B/plasma": "",
        "T": "",
        "rare": "no cell is labelled affected",
    }
    assert summary.loc["T", "n_markers"] == len(found(table[table["group"] == "T"]))
    assert table.groupby("group")["score"].is_monotonic_decreasing.all()
    assert table["significant"].equals(table["p_adjusted"] < 0.1)
    sets, obs = tissue.obs["hidden_markers_set"], tissue.obs.dropna(subset="hidden_label")
    assert (sets.drop(obs.index) == "left out").all()
    assert sets[obs.index].tolist() == [f"{t} {h}" for t, h in obs[["type", "hidden_label"]].values]


def test_no_affected_cells_give_an_empty_table_and_say_so(study, tmp_path, capsys):
    columns = list(cs.markers(study))
    cs.labeling.relabel(study, threshold=1)
    table = cs.markers(study)
    assert (list(table), len(table)) == (columns, 0)
    assert "no cell is labelled affected" in capsys.readouterr().err
    study.write_h5ad(tmp_path / "cells.h5ad")
    assert "names" not in ad.read_h5ad(tmp_path / "cells.h5ad").uns["hidden_markers"]


def test_stored_markers_lapse_when_the_labels_change(study):
    assert cs.genes.stored_markers(study) is None
    table = cs.markers(study)
    pd.testing.assert_frame_equal(cs.genes.stored_markers(study), table)
    cs.labeling.relabel(study, threshold=0.3)
    assert cs.genes.stored_markers(study) is None


def test_the_users_own_entries_are_never_replaced(study):
    study.uns["rank_genes_groups"], study.uns["mine"] = {"own": 1}, {"own": 2}
    cs.markers(study)
    for key in ("rank_genes_groups", "mine", "hidden"):
        with pytest.raises(cs.InputError, match="key_added"):
            cs.markers(study, key_added=key)
    assert (study.uns["rank_genes_groups"], study.uns["mine"]) == ({"own": 1}, {"own": 2})


def test_chosen_genes_keep_their_scores_and_are_adjusted_among_themselves(study):
    genes = ["g0", "g1", "g100"]
    whole, few = by_gene(cs.markers(study), genes), cs.markers(study, mask_var=genes)
    assert len(few) == 3
    np.testing.assert_allclose(by_gene(few, genes)["score"], whole["score"])
    assert few["p_adjusted"].max() == pytest.approx(few["p_value"].max())


def test_the_matrix_that_hidden_read_is_the_default(study):
    study.layers["counts"] = study.X.copy()
    study.X = study.X[:, ::-1]
    label(study, layer="counts")
    assert set(cs.markers(study)["gene"][:20]) == set(PLANTED)
    assert set(cs.markers(study, layer="X")["gene"][:20]) == set(study.var_names[-20:])


def test_cells_may_be_dropped_and_reordered_after_hidden(tissue):
    expected = cs.markers(tissue)
    rows = np.random.default_rng(0).permutation(np.flatnonzero(tissue.obs["type"] == "T"))
    assert_same_markers(cs.markers(tissue[rows].copy()), expected[expected["group"] == "T"])


def test_read_only_data_takes_its_labels_from_the_results_store(study, tmp_path):
    bare = simulate(["control"] * 3 + ["case"] * 3, n_cells=100)
    data = shutil.make_archive(tmp_path / "cells.zarr", "zip", to_store(bare, tmp_path / "c.zarr"))
    results = tmp_path / "results.zarr"
    label(data, out=results)
    expected = cs.markers(study)
    assert_same_markers(cs.markers(data, out=results), expected)
    assert_same_markers(cs.genes.stored_markers(results), expected)
    assert_same_markers(cs.markers(bare, labels=results), expected)

    with pytest.raises(cs.InputError, match="labels="):
        cs.markers(data)
    with pytest.raises(cs.InputError, match="pass the original data"):
        cs.markers(results)
    with pytest.raises(cs.InputError, match="other cells"):
        cs.markers(bare[::-1], labels=results)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method": "logreg"}, "method must be one of"),
        ({"alpha": 5}, "between 0 and 1"),
        ({"key": "hiden"}, "no hidden result under the key 'hiden'"),
        ({"layer": "counts"}, "no layer 'counts'"),
        ({"mask_var": ["nope"]}, "lacks 1 gene"),
        ({"key_added": "a/b"}, "no slash"),
    ],
)
def test_bad_options_are_named_and_nothing_is_written(study, options, message):
    with pytest.raises(cs.InputError, match=message):
        cs.markers(study, **options)
    assert list(study.uns) == ["hidden"]


def test_the_command_prints_markers_and_writes_a_safe_csv(tissue, tmp_path):
    tissue.var_names = ["=SUM(A1)", "@x", "+1", "-y", *tissue.var_names[4:]]
    store, path = to_store(tissue, tmp_path / "cells.zarr"), tmp_path / "markers.csv"
    result = CliRunner().invoke(main, ["markers", str(store), "--csv", str(path), "--top", "3"])
    assert result.exit_code == 0, result.output
    table = cs.markers(tissue)
    in_t = table[table["group"] == "T"]
    assert f"T, case: {in_t['significant'].sum()} markers" in result.output
    assert in_t["gene"].iloc[0] in result.output
    assert "rare, case: not tested, since no cell is labelled affected." in result.output
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert {"'=SUM(A1)", "'@x", "'+1", "'-y"} <= {row["gene"] for row in rows}
    np.testing.assert_allclose([float(row["score"]) for row in rows], table["score"], atol=1e-6)


def test_the_command_refuses_a_missing_folder_before_it_works(tmp_path):
    result = CliRunner().invoke(main, ["markers", "x.zarr", "--csv", str(tmp_path / "no/m.csv")])
    assert result.exit_code == 1
    assert "does not exist" in result.output
    assert "m.csv" in result.output
