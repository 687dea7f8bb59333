"""The objects were written by R itself, with `r/write.R`."""

import gzip
from pathlib import Path

import numcodecs
import numpy as np
import pytest

import cellsieve as cs
from tests.files.helpers import assert_same, converted, dense

FOLDER = Path(__file__).with_name("r")
GENES, CELLS = ["ACTB", "GAPDH", "CD4", "MALAT1", "LYZ"], [f"cell{n}" for n in range(1, 7)]
COUNTS = np.array([[g * c % 7 if (g + c) % 3 else 0 for g in range(1, 6)] for c in range(1, 7)])
ANNOTATIONS = {
    "donor": [1, 1, None, 2, 2, 3],
    "arm": ["well", "well", "well", "sick", None, "sick"],
    "note": ["Müller", None, "a", "a", "b", "b"],
    "passed": [True, None, False, True, True, True],
    "dose": [0.5, None, 1, 1, 2, 2],
}


def assert_counts(adata):
    assert (list(adata.obs_names), list(adata.var_names)) == (CELLS, GENES)
    assert_same(adata.X, COUNTS)


@pytest.mark.parametrize(
    ("name", "logs"),
    [("seurat4.rda", "data"), ("seurat5_split.rds", "data"), ("sce.rds", "logcounts")],
)
def test_counts_annotations_and_embeddings(tmp_path, name, logs):
    adata = converted(FOLDER / name, tmp_path)
    assert_counts(adata)
    np.testing.assert_allclose(dense(adata.layers[logs]), np.log1p(COUNTS), rtol=1e-6)
    obs = adata.obs[list(ANNOTATIONS)].astype(object)
    assert obs.where(obs.notna(), None).to_dict("list") == ANNOTATIONS
    assert list(adata.obs["arm"].cat.categories) == ["well", "sick"]
    assert_same(adata.obsm["X_pca"], np.arange(1, 13).reshape(2, 6).T / 4)
    assert_same(adata.obsm["adt"], np.arange(101, 113).reshape(6, 2))
    assert list(adata.uns["adt_features"].index) == ["CD4", "CD8"]
    if name == "sce.rds":
        assert adata.var["feature_types"].tolist() == ["Gene Expression"] * 4 + ["Custom"]
    else:
        assert "".join(adata.obs["ident"]) == "TBTBTT"


def test_another_assay():
    assert list(cs.read(FOLDER / "seurat4.rda", assay="ADT").var_names) == ["CD4", "CD8"]
    assert cs.read(FOLDER / "sce.rds", assay="logcounts").X.max() == pytest.approx(np.log(7))
    with pytest.raises(cs.InputError, match="Did you mean 'ADT'"):
        cs.read(FOLDER / "seurat4.rda", assay="adt")


def test_merged_layers_with_different_genes_need_a_choice():
    with pytest.raises(cs.InputError, match=r"Seurat layers: 3 of 5 are in all.*--join"):
        cs.read(FOLDER / "seurat5_merged.rds")
    expected = COUNTS.copy()
    expected[:3, 4] = expected[3:, 0] = 0
    assert_same(cs.read(FOLDER / "seurat5_merged.rds", join="outer")[CELLS, GENES].X, expected)


@pytest.mark.parametrize("name", ["matrix.rds", "frame.rds"])
def test_a_bare_matrix(name):
    assert_counts(cs.read(FOLDER / name))


def test_a_file_that_geo_compressed_again(tmp_path):
    (tmp_path / "GSE1.RDS.gz").write_bytes(gzip.compress((FOLDER / "sce.rds").read_bytes()))
    assert_counts(cs.read(tmp_path / "GSE1.RDS.gz"))


def test_the_real_seurat_object(shared):
    adata = cs.read(shared / "formats/r/seurat_sample_tms_liver.rda")
    assert adata.shape == (468, 726)
    assert {"age_group", "sex", "cell_type"} <= set(adata.obs)


@pytest.mark.parametrize(
    ("name", "cause"),
    [("two_objects.rds", "several objects: 'ctrl', 'stim'"), ("annotations.rds", "'data.frame'")],
)
def test_other_objects_are_refused(name, cause):
    with pytest.raises(cs.InputError, match=cause):
        cs.read(FOLDER / name)


@pytest.mark.parametrize("name", ["sce.rds", "matrix.rds"])
def test_a_file_cut_short(tmp_path, name):
    (tmp_path / name).write_bytes((FOLDER / name).read_bytes()[:-60])
    with pytest.raises(cs.InputError, match="cut short"):
        cs.read(tmp_path / name)


def test_a_file_too_large_is_refused_unread(tmp_path):
    with (tmp_path / "atlas.rds").open("wb") as file:
        file.truncate(2 * 10**9 + 1)
    with pytest.raises(cs.InputError, match=r"up to 2.0 GB.*write_h5ad"):
        cs.read(tmp_path / "atlas.rds")


def test_further_layers_and_assays_are_kept_in_their_places_or_named(messages):
    adata = cs.read(FOLDER / "seurat5_assays.rds")
    assert_counts(adata)
    assert_same(adata.layers["decontX"], 2 * COUNTS)
    assert list(adata.obsm) == ["antibody_capture"]
    assert_same(adata.obsm["antibody_capture"], np.arange(101, 113).reshape(6, 2))
    assert list(adata.var_names[adata.var["highly_variable"]]) == ["GAPDH", "LYZ"]
    assert "left out 'spliced'." in messages[-1]


def test_numbers_that_r_turned_to_text_read_as_r_prints_them():
    obs = cs.read(FOLDER / "deferred.rds").obs[["dose", "donor"]].astype(object)
    assert obs.where(obs.notna(), None).to_dict("list") == {
        "dose": [None, "2", "0.3", "2", "2", "1e+05"],
        "donor": ["1", None, "2", "2", "3", "3"],
    }


def test_zstd(tmp_path):
    packed = bytes(numcodecs.Zstd().encode((FOLDER / "matrix.rds").read_bytes()))
    (tmp_path / "a.rds").write_bytes(packed)
    assert_counts(cs.read(tmp_path / "a.rds"))
    (tmp_path / "a.rds").write_bytes(packed[:-20])
    with pytest.raises(cs.InputError, match="cut short"):
        cs.read(tmp_path / "a.rds")


def test_what_only_r_can_read_is_not_called_damaged():
    with pytest.raises(cs.InputError, match=r"only R can read.*by itself, with saveRDS"):
        cs.read(FOLDER / "with_function.RData")
