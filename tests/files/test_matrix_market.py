import numpy as np
import pytest
from scipy import sparse
from scipy.io import mmwrite

import cellsieve as cs
from tests.files.helpers import assert_same, barcodes, converted, counts

VALUES, CELLS = counts(4, 3) + 1, barcodes(4)
GENES, IDS = ["ACTB", "GAPDH", "CD3E"], [f"ENSG0000000000{n}" for n in range(3)]
TYPES = ["Gene Expression"] * 3


def lines(*columns, header=None, separator="\t"):
    rows = [separator.join(map(str, row)) for row in zip(*columns, strict=False)]
    return "\n".join([header, *rows] if header else rows) + "\n"


def quoted(names):
    return [f'"{name}"' for name in names]


def write(folder, texts, matrix="matrix.mtx", values=VALUES.T):
    folder.mkdir(parents=True, exist_ok=True)
    mmwrite(folder / matrix, sparse.coo_array(values), symmetry="general")
    for name, text in texts.items():
        (folder / name).write_text(text)
    return folder / matrix


def assert_named(adata, ids=None):
    assert (list(adata.obs_names), list(adata.var_names)) == (CELLS, GENES)
    assert_same(adata.X, VALUES)
    assert (list(adata.var["gene_ids"]) if "gene_ids" in adata.var else None) == ids


@pytest.mark.parametrize(
    ("text", "ids"),
    [
        (lines(quoted("123"), quoted(GENES), header='"x"', separator=" "), None),
        (lines(quoted([4, 9, 11]), quoted(GENES), header='"","x"', separator=","), None),
        (lines("123", GENES), None),
        (lines("012", GENES, header=",0", separator=","), None),
        (lines(GENES, header="0"), None),
        (lines(GENES, header="Genes of the liver study"), None),
        (lines(GENES, TYPES), None),
        (lines(GENES, ["coding"] * 3), None),
        (lines(GENES, GENES, header="x"), None),
        (lines(GENES, IDS), IDS),
        (lines(GENES, IDS, header="gene_name\tgene_id"), IDS),
        (lines(GENES, [60, 2597, 916]), ["60", "2597", "916"]),
        (lines(IDS, GENES, TYPES, separator=" "), IDS),
        (lines("123", IDS, GENES, TYPES, header="V1\tV2\tV3"), IDS),
        (lines(["X", 7, 9], IDS, GENES, header="chr,ensembl,symbol", separator=","), IDS),
        (lines(GENES, IDS, TYPES, header=",gene_ids,feature_types", separator=","), IDS),
    ],
)
def test_a_gene_file_is_read_by_its_headings_or_contents(tmp_path, text, ids):
    assert_named(cs.read(write(tmp_path, {"genes.tsv": text, "barcodes.tsv": lines(CELLS)})), ids)


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (lines(quoted("1234"), quoted(CELLS), header='"x"', separator=" "), {}),
        (lines("0123", CELLS, separator=","), {}),
        (lines("wxyz", CELLS), {"column_1": list("wxyz")}),
        (lines("aabb", CELLS, header="sample,barcode", separator=","), {"sample": list("aabb")}),
        (lines(CELLS, "1122", header="cluster"), {"cluster": [1, 1, 2, 2]}),
    ],
)
def test_so_is_a_barcode_file(tmp_path, text, columns):
    adata = cs.read(write(tmp_path, {"genes.tsv": lines(GENES), "barcodes.tsv": text}))
    assert_named(adata)
    assert adata.obs.to_dict("list") == columns


def test_odd_names_make_no_columns_and_a_gene_without_a_symbol_has_its_id(tmp_path):
    cells = [f"Cell {n}" for n in range(4)]
    texts = {"genes.tsv": lines(["A", "B,C", "D E"]), "barcodes.tsv": lines(cells)}
    adata = cs.read(write(tmp_path, texts))
    assert (list(adata.obs_names), list(adata.var_names)) == (cells, ["A", "B,C", "D E"])
    write(tmp_path, {"genes.tsv": lines(IDS, ["ACTB", "NA", "CD3E"])})
    assert list(cs.read(tmp_path).var_names) == ["ACTB", IDS[1], "CD3E"]


@pytest.mark.parametrize(
    ("matrix", "cells", "genes"),
    [
        ("GSE1_rawcounts.mtx", "GSE1_barcodes.txt", "GSE1_genes.txt"),
        ("GSM1_matrix_a.mtx", "GSM1_barcodes_a.tsv", "GSM1_features_a.tsv"),
        ("GSM1_a.matrix.mtx", "GSM1_a.barcodes.tsv", "GSE9_features.tsv"),
        ("GSM1_amatrix.mtx", "GSM1_abarcodes.tsv", "GSM1_agenes.tsv"),
        ("UniqueAndMult-EM.mtx", "barcodes.tsv", "features.tsv"),
        ("gene_counts.mtx", "cell_names.txt", "gene_names.txt"),
        ("count_matrix.mtx", "cell_metadata.csv", "all_genes.csv"),
    ],
)
def test_the_name_files_are_found_among_other_samples(tmp_path, matrix, cells, genes):
    others = {f"GSM2_b_{role}.tsv": "wrong\n" for role in ("barcodes", "features")}
    assert_named(
        cs.read(write(tmp_path, {cells: lines(CELLS), genes: lines(GENES)} | others, matrix))
    )


def test_another_samples_barcodes_are_never_taken(tmp_path):
    texts = {"GSM2_barcodes.tsv": lines(CELLS), "GSM1_genes.tsv": lines(GENES)}
    with pytest.raises(cs.InputError, match=r"no GSM1_barcodes\.tsv"):
        cs.read(write(tmp_path, texts, "GSM1_matrix.mtx"))


def test_kb_has_cells_on_the_lines_and_symbols_in_a_second_file(tmp_path):
    texts = {"barcodes": lines(CELLS[:3]), "genes": lines(IDS), "genes.names": lines(GENES)}
    texts = {f"cells_x_genes.{name}.txt": text for name, text in texts.items()}
    write(tmp_path / "counts_filtered", texts, "cells_x_genes.mtx", VALUES[:3])
    adata = cs.read(tmp_path)
    assert adata.var["gene_ids"].to_dict() == dict(zip(GENES, IDS, strict=True))
    assert_same(adata.X, VALUES[:3])


def test_starsolo_gives_its_filtered_unique_counts(tmp_path):
    texts = {"barcodes.tsv": lines(CELLS), "features.tsv": lines(GENES)}
    write(tmp_path / "Solo.out/Gene/raw", texts, values=9 * VALUES.T)
    write(tmp_path / "Solo.out/Gene/filtered", texts)
    write(tmp_path / "Solo.out/Gene/filtered", texts, "UniqueAndMult-EM.mtx", VALUES.T + 0.5)
    assert_named(cs.read(tmp_path))


def droplets(folder, totals):
    shares = np.random.default_rng(0).dirichlet(np.ones(40))
    values = np.random.default_rng(1).multinomial(np.asarray(totals, dtype=int), shares)
    names = {"barcodes.tsv": range(10, 10 + len(values)), "genes.tsv": range(40)}
    texts = {name: lines(map("n{}".format, numbers)) for name, numbers in names.items()}
    return write(folder, texts, values=values.T), values


@pytest.mark.parametrize("folder", ["filtered/raw_feature_bc_matrix", "GSM1"])
def test_empty_droplets_are_left_out_aloud(tmp_path, messages, tiny_blocks, folder):
    rng = np.random.default_rng(2)
    kinds = rng.permutation(np.repeat([0, 1, 2], [3000, 2000, 200]))
    # Some cells have ten times the RNA of the others.
    sizes = np.array([1, 40, 2000])[kinds] * np.where(
        (kinds == 2) & (rng.random(5200) < 0.2), 10, 1
    )
    path, values = droplets(tmp_path / folder, rng.lognormal(np.log(sizes), 0.4))
    assert_same(converted(path, tmp_path).X, values[kinds == 2])
    assert "left out 5,000 of 5,200 barcodes as empty droplets" in messages[0]
    assert cs.read(path, min_counts=0).n_obs == 5200
    assert_same(cs.read(path, min_counts=30).X, values[values.sum(axis=1) >= 30])


def test_a_filtered_matrix_is_never_cut(tmp_path):
    path, _ = droplets(tmp_path / "raw/filtered_feature_bc_matrix", [40] * 900 + [4000] * 100)
    assert cs.read(path).n_obs == 1000


def test_a_raw_matrix_whose_cells_do_not_stand_out_is_refused(tmp_path):
    totals = np.random.default_rng(0).lognormal(np.log(40), 1, 2000)
    with pytest.raises(cs.InputError, match=r"empty droplets.*--min-counts"):
        cs.read(droplets(tmp_path / "raw_feature_bc_matrix", totals)[0])


@pytest.mark.parametrize(
    "depths",
    [[(60, 1.2, 3000)], [(400, 0.3, 2000), (9000, 0.3, 300)]],
    ids=["shallow", "two kinds"],
)
def test_cells_with_few_counts_are_no_empty_droplets(tmp_path, depths):
    rng = np.random.default_rng(3)
    totals = np.concatenate([rng.lognormal(np.log(mean), *rest) for mean, *rest in depths])
    assert cs.read(droplets(tmp_path, totals)[0]).n_obs == len(totals)
