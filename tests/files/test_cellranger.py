import gzip
import warnings

import numpy as np
import pytest

import cellsieve as cs
from tests.files.helpers import (
    assert_same,
    barcodes,
    converted,
    counts,
    dense,
    gene_features,
    write_cellranger_folder,
    write_cellranger_h5,
)

VALUES = counts(5, 4)
VISIUM_HEADER = "barcode,in_tissue,array_row,array_col,pxl_row_in_fullres,pxl_col_in_fullres\n"


@pytest.mark.parametrize(
    ("name", "genome"),
    [
        ("1.2.0/filtered_gene_bc_matrices/hg19_chr21", None),
        ("1.2.0/filtered_gene_bc_matrices_h5.h5", None),
        ("1.2.0/multiple_genomes.h5", "another_genome"),
        ("3.0.0/filtered_feature_bc_matrix", None),
        ("3.0.0/filtered_feature_bc_matrix.h5", None),
    ],
)
def test_real_output_equals_scanpys_reading(shared, tmp_path, name, genome):
    import scanpy

    path = shared / "formats" / "10x" / name
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        expected = (
            scanpy.read_10x_mtx(path) if path.is_dir() else scanpy.read_10x_h5(path, genome=genome)
        )
    found = converted(path, tmp_path, genome=genome)
    assert_same(found.X, expected.X)
    assert list(found.obs_names) == list(expected.obs_names)
    assert list(found.var_names) == list(expected.var_names)
    for column in expected.var:
        assert list(found.var[column]) == list(expected.var[column])


def test_integer_ids_stay_text(shared):
    adata = cs.read(shared / "formats/10x/int-ids")
    assert adata.var.loc["Pwwp4b", "gene_ids"] == "574405"
    assert adata.shape == (5, 6)
    assert adata.X[2, 3] == 6


def test_two_genomes_name_what_to_pass(shared):
    path = shared / "formats/10x/1.2.0/multiple_genomes.h5"
    with pytest.raises(cs.InputError, match=r"'another_genome', 'hg19_chr21'.*--genome"):
        cs.read(path)
    with pytest.raises(cs.InputError, match="Did you mean 'hg19_chr21'"):
        cs.read(path, genome="hg19_chr2")


def test_a_folder_for_each_genome(tmp_path):
    folder = tmp_path / "outs" / "filtered_gene_bc_matrices"
    write_cellranger_folder(folder / "hg19", VALUES, gene_features(*"ABCD"))
    write_cellranger_folder(folder / "mm10", VALUES, gene_features(*"abcd"))
    with pytest.raises(cs.InputError, match="2 genomes"):
        cs.read(tmp_path)
    assert list(cs.read(tmp_path, genome="mm10").var_names) == list("abcd")


def test_one_matrix_of_two_genomes_is_whole_unless_one_is_asked_for(tmp_path):
    features = [(*f, g) for f, g in zip(gene_features(*"ABcd"), "hhmm", strict=True)]
    path = write_cellranger_h5(tmp_path / "in.h5", VALUES, features)
    assert_same(cs.read(path).X, VALUES)
    assert_same(cs.read(path, genome="m").X, VALUES[:, 2:])


@pytest.mark.parametrize("write", [write_cellranger_folder, write_cellranger_h5])
def test_antibodies_are_kept_apart_and_repeated_symbols_numbered(tmp_path, write):
    features = [
        ("E1", "CD3", "Gene Expression"),
        ("A1", "CD3", "Antibody Capture"),
        ("E2", "CD3", "Gene Expression"),
        ("E3", "CD3-1", "Gene Expression"),
    ]
    adata = converted(write(tmp_path / "in", VALUES, features), tmp_path)
    assert_same(adata.X, VALUES[:, [0, 2, 3]])
    assert list(adata.var_names) == ["CD3", "CD3-2", "CD3-1"]
    assert list(adata.var["gene_symbols"]) == ["CD3", "CD3", "CD3-1"]
    assert_same(adata.obsm["antibody_capture"], VALUES[:, [1]])
    assert list(adata.uns["antibody_capture_features"]["gene_ids"]) == ["A1"]


@pytest.mark.parametrize("kinds", [["lncRNA", "coding"], ["Gene Expression", "gene  expression"]])
def test_only_other_assays_are_set_apart(tmp_path, kinds):
    features = [(name, name, kind) for name, kind in zip("ABCD", kinds * 2, strict=True)]
    assert_same(cs.read(write_cellranger_folder(tmp_path, VALUES, features)).X, VALUES)


def test_geo_files_with_a_prefix(tmp_path, monkeypatch):
    for number in (1, 2):
        write_cellranger_folder(tmp_path, VALUES * number, gene_features(*"ABCD"), f"GSM{number}_")
    with pytest.raises(cs.InputError, match="2 matrices"):
        cs.read(tmp_path)
    monkeypatch.chdir(tmp_path)
    adata = cs.read(["GSM1_matrix.mtx.gz", "GSM2_matrix.mtx.gz"])
    assert_same(adata.X, np.vstack([VALUES, 2 * VALUES]))
    assert list(adata.obs["sample"].cat.categories) == ["GSM1", "GSM2"]


@pytest.mark.parametrize("heading", ["", "barcode\r\n", '"x"\r\n'])
def test_names_that_went_through_a_spreadsheet(tmp_path, heading):
    write_cellranger_folder(tmp_path, VALUES, gene_features(*"ABCD"))
    for name in ("barcodes", "features"):
        (tmp_path / f"{name}.tsv.gz").unlink()
    (tmp_path / "barcodes.csv").write_text(heading + "\r\n".join(barcodes(5)), "utf-8-sig")
    (tmp_path / "genes.tsv").write_text("1;A\n2;B \n\n3;C\n4;D\n;\n", "utf-16")
    adata = cs.read(tmp_path)
    assert list(adata.obs_names) == barcodes(5)
    assert list(adata.var_names) == list("ABCD")
    assert dense(adata.X).tolist() == VALUES.tolist()


def test_a_multi_run_gives_its_samples_and_not_the_pool(tmp_path):
    features, outs = gene_features(*"ABCD"), tmp_path / "run/outs"
    write_cellranger_folder(outs / "filtered_feature_bc_matrix", counts(10, 4), features)
    for number, name in enumerate(["ctrl", "stim"], 1):
        folder = outs / "per_sample_outs" / name / "count/sample_filtered_feature_bc_matrix"
        write_cellranger_folder(folder, number * VALUES, features)
    adata = converted(tmp_path / "run", tmp_path)
    assert list(adata.obs["sample"]) == ["ctrl"] * 5 + ["stim"] * 5
    assert_same(adata.X, np.vstack([VALUES, 2 * VALUES]))


@pytest.mark.parametrize(
    ("matrix", "name", "header"),
    [
        ("raw_feature_bc_matrix.h5", "spatial/tissue_positions_list.csv", ""),
        ("raw_feature_bc_matrix", "spatial/tissue_positions.csv", VISIUM_HEADER),
        ("GSM1_a_raw_feature_bc_matrix.h5", "GSM1_a_tissue_positions_list.csv", ""),
    ],
)
def test_visium_spots_keep_their_positions(tmp_path, matrix, name, header):
    write = write_cellranger_h5 if matrix.endswith(".h5") else write_cellranger_folder
    path = write(tmp_path / matrix, VALUES, gene_features(*"ABCD"))
    lines = [f"{spot},{int(n != 1)},0,{n},{10 * n},{n}.5\n" for n, spot in enumerate(barcodes(6))]
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(header + "".join(reversed(lines)))
    adata = cs.read(path)
    assert adata.obsm["spatial"].tolist() == [[0.5, 0], [2.5, 20], [3.5, 30], [4.5, 40]]
    assert_same(adata.X, VALUES[[0, 2, 3, 4]])
    assert cs.read(path, min_counts=0).obs["in_tissue"].tolist() == [1, 0, 1, 1, 1]
    (tmp_path / name).write_text(header + "".join(lines[1:]))
    with pytest.raises(cs.InputError, match="one position for each spot"):
        cs.read(path)


def drop_last_line(content):
    return gzip.compress(b"".join(gzip.decompress(content).splitlines(keepends=True)[:-1]))


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("matrix.mtx.gz", lambda content: content[:-20], "cut short"),
        ("matrix.mtx.gz", drop_last_line, "cut short"),
        ("matrix.mtx.gz", lambda _: gzip.compress(b"1 2 3"), "MatrixMarket"),
        ("barcodes.tsv.gz", drop_last_line, "4 barcodes"),
        ("features.tsv.gz", lambda _: gzip.compress(b""), "is empty"),
        ("features.tsv.gz", None, "no features.tsv or genes.tsv"),
    ],
)
def test_a_damaged_folder(tmp_path, name, damage, cause):
    file = write_cellranger_folder(tmp_path, VALUES, gene_features(*"ABCD")) / name
    file.write_bytes(damage(file.read_bytes())) if damage else file.unlink()
    with pytest.raises(cs.InputError, match=cause):
        cs.read(tmp_path)


def test_a_large_matrix_cut_short_in_its_middle(tmp_path):
    names = [f"G{number}" for number in range(3000)]
    file = (
        write_cellranger_folder(tmp_path, counts(16, 3000), gene_features(*names)) / "matrix.mtx.gz"
    )
    file.write_bytes(file.read_bytes()[:-5000])
    with pytest.raises(cs.InputError, match="cut short"):
        cs.read(tmp_path)
