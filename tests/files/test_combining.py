import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.linalg import block_diag

import cellsieve as cs
from cellsieve.files.sample_names import sample_names
from tests.files.helpers import (
    assert_same,
    converted,
    counts,
    dense,
    gene_features,
    small,
    write_cellranger_folder,
    write_cellranger_h5,
)


def test_mixed_formats_become_one_store_with_genes_matched(tmp_path, tiny_blocks):
    first, second, third = (counts(5, 3, seed) for seed in range(3))
    write_cellranger_folder(
        tmp_path / "ctrl/outs/filtered_feature_bc_matrix", first, gene_features("A", "B", "C")
    )
    write_cellranger_h5(tmp_path / "stim.h5", second, gene_features("C", "A", "B"))
    pd.DataFrame(third.T, index=pd.Index(list("BCA"), name="gene")).add_prefix("c").to_csv(
        tmp_path / "late.csv"
    )
    paths = [tmp_path / name for name in ("ctrl/outs", "stim.h5", "late.csv")]
    adata = converted(paths, tmp_path)
    assert_same(adata.X, np.vstack([first, second[:, [1, 2, 0]], third[:, [2, 0, 1]]]))
    assert list(adata.obs["sample"]) == ["ctrl"] * 5 + ["stim"] * 5 + ["late"] * 5
    assert adata.obs_names[5] == "stim_AAACCTGAAA-1"
    assert adata.uns["inputs"]["1"]["var"].loc["C", "gene_ids"] == "ID_C"
    assert_same(cs.read(paths), adata)


def test_genes_match_by_id_when_symbols_changed(tmp_path):
    values = counts(4, 2)
    old = write_cellranger_h5(tmp_path / "old.h5", values, [("1", "SEPT2"), ("2", "B")])
    new = write_cellranger_h5(tmp_path / "new.h5", values, [("2", "B"), ("1", "SEPTIN2")])
    adata = cs.read([old, new])
    assert list(adata.var_names) == ["SEPT2", "B"]
    assert_same(adata.X, np.vstack([values, values[:, ::-1]]))


def test_ids_that_only_number_the_lines_match_nothing(tmp_path):
    values = counts(4, 3)
    a, b = (
        write_cellranger_h5(tmp_path / f"{names}.h5", values, list(zip("123", names, strict=True)))
        for names in ("ABC", "BCA")
    )
    assert_same(cs.read([a, b]).X, np.vstack([values, values[:, [2, 0, 1]]]))


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_matrix])
def test_different_genes_need_a_choice(messages, layout):
    inputs = {"a": small(3, "ABC"), "b": small(2, "DCB", seed=1)}
    for adata in inputs.values():
        adata.X = layout(dense(adata.X) + 1)
        adata.var["lower"] = adata.var_names.str.lower()
    with pytest.raises(cs.InputError, match=r"2 of 4 are in all.*--join"):
        cs.read(inputs)
    for join, genes in {"inner": "BC", "outer": "ABCD"}.items():
        expected = pd.concat([adata.to_df() for adata in inputs.values()], join=join).fillna(0)
        found = cs.read(inputs, join=join)
        assert list(found.var["lower"]) == list(genes.lower())
        assert_same(found.X, expected[list(genes)].to_numpy())
    assert [message.split(" 2 genes")[0] for message in messages] == [
        "Left out",
        "Filled with zeros",
    ]


def test_every_slot_is_stacked_kept_or_reported(tmp_path, messages):
    a = small(2, kind=pd.Categorical(["x", "y"]), n=[1, 2], good=[True, False], mixed=[1, 2])
    b = small(3, seed=1, kind=pd.Categorical(["z"] * 3), n=[0.5] * 3, mixed=["u"] * 3)
    for number, adata in enumerate((a, b)):
        adata.raw = small(adata.n_obs, "PQ", seed=number)
        adata.layers["both"] = dense(adata.X) * 2
        adata.obsm["X_pca"] = counts(adata.n_obs, 2 + number)
        adata.obsm["table"] = pd.DataFrame({"x": number}, index=adata.obs_names)
        adata.obsp["graph"] = counts(adata.n_obs, adata.n_obs)
        adata.var["mean"] = float(number)
        adata.uns["note"] = f"run {number}"
    a.layers["only_a"] = a.X
    found = converted({"a": a, "b": b}, tmp_path)
    assert list(found.obs["kind"]) == list("xyzzz")
    assert list(found.obs["n"]) == [1, 2, 0.5, 0.5, 0.5]
    assert list(found.obs["mixed"]) == list("12uuu")
    assert found.obs["good"].dropna().tolist() == [True, False]
    assert_same(found.raw.X, sparse.vstack([a.raw.X, b.raw.X]))
    assert_same(found.layers["both"], 2 * dense(found.X))
    assert_same(found.obsp["graph"], block_diag(a.obsp["graph"], b.obsp["graph"]))
    assert list(found.obsm["table"]["x"]) == [0, 0, 1, 1, 1]
    assert found.uns["inputs"]["1"]["uns"] == {"note": "run 1"}
    assert list(found.uns["inputs"]["1"]["var"]["mean"]) == [1.0] * 4
    assert sorted(m.split(":")[0] for m in messages) == [
        "Left out layers/only_a",
        "Left out obsm/X_pca",
    ]


def test_antibodies_are_stacked_only_if_they_are_the_same(tmp_path, messages):
    values = counts(3, 2)
    a, b, c = (
        write_cellranger_h5(tmp_path / f"{n}.h5", values, [*gene_features("A"), ("1", tag, "Tag")])
        for n, tag in enumerate(["CD3", "CD3", "CD4"])
    )
    assert_same(cs.read([a, b]).obsm["tag"], np.vstack([values, values])[:, 1:])
    assert "tag" not in cs.read([a, c]).obsm
    assert messages[-1].startswith("Left out obsm/tag")


def test_the_inputs_own_samples_are_kept(messages):
    found = cs.read({"pool": small(2, sample=["s1", "s2"]), "lone": small(1)})
    assert list(found.obs["sample"]) == ["s1", "s2", "lone"]
    assert list(found.obs["input"]) == ["pool", "pool", "lone"]
    assert "'input'" in messages[0]


def test_counts_beside_logs_are_refused():
    logs = small()
    logs.X = logs.X.log1p()
    with pytest.raises(cs.InputError, match="counts in 'a' but other values in 'b'"):
        cs.read({"a": small(), "b": logs})


def test_no_gene_in_common():
    with pytest.raises(cs.InputError, match="no genes in common"):
        cs.read({"human": small(genes="AB"), "mouse": small(genes="ab")}, join="outer")


@pytest.mark.parametrize(
    ("paths", "names"),
    [
        (["x/a.h5ad", "x/b.1.csv.gz"], ["a", "b.1"]),
        (["r/a/outs/filtered_feature_bc_matrix.h5", "r/b/outs"], ["a", "b"]),
        (["GSM1_a_filtered_feature_bc_matrix.h5", "GSM2_b_matrix.mtx.gz"], ["GSM1_a", "GSM2_b"]),
        (["a/cells.h5ad", "b/cells.h5ad"], ["a", "b"]),
        (
            ["a/outs/filtered_gene_bc_matrices/hg19", "b/outs/filtered_gene_bc_matrices/hg19"],
            ["a", "b"],
        ),
        (["wt/r1.h5", "wt/r2.h5", "ko/r1.h5"], ["wt_r1", "wt_r2", "ko_r1"]),
        (["s3://bucket/a.zarr", "s3://bucket/b.zarr"], ["a", "b"]),
    ],
)
def test_names_come_from_paths(paths, names):
    assert sample_names(paths) == names


@pytest.mark.parametrize("second", ["./a.h5ad", "a.csv"])
def test_one_sample_twice(second):
    with pytest.raises(cs.InputError, match="given twice"):
        cs.read(["a.h5ad", second, "b.h5ad"])
