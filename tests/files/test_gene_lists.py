import gzip
from datetime import datetime

import pytest

from cellsieve.errors import InputError
from cellsieve.files import parse_gene_list, read_gene_list, read_text
from cellsieve.store import GeneIndex
from tests.files.helpers import write_workbook

GENES = ["MKI67", "TOP2A", "HLA-DRA"]


@pytest.mark.parametrize(
    "text",
    [
        "MKI67\nTOP2A\nHLA-DRA\n",
        "\ufeff MKI67 \r\n\r\nTOP2A\r\nHLA-DRA\r\nMKI67",
        "MKI67, TOP2A,HLA-DRA,",
        "MKI67; TOP2A\nHLA-DRA",
        "MKI67 TOP2A\nHLA-DRA",
        "MKI67\tTOP2A\tHLA-DRA",
        "['MKI67', 'TOP2A',\n 'HLA-DRA']",
        'c("MKI67", "TOP2A", "HLA-DRA")',
        "# from the screen\nMKI67  # strongest\nTOP2A\nHLA-DRA",
        "Gene Symbol\nMKI67\nTOP2A\nHLA-DRA",
        "Cell cycle genes\n\nMKI67\nTOP2A\nHLA-DRA",
        "Picked on Monday\nMKI67\nTOP2A\nHLA-DRA",
        "Table S1;;\n;;\nid;GENE;score\nE1;MKI67;1,5\nE2;TOP2A;2\n;;\nE3;HLA-DRA;3",
        "MKI67,1.5\nTOP2A,-2\nHLA-DRA,1e-3",
        '"","x"\n"1","MKI67"\n"2","TOP2A"\n"3","HLA-DRA"',
        '"p_val"\t"gene"\n"1"\t0.1\t"MKI67"\n"2"\t0.1\t"TOP2A"\n"3"\t0.1\t"HLA-DRA"',
        ",p_val,avg_log2FC\nMKI67,0,1\nTOP2A,0,2\nHLA-DRA,0.1,3",
        ",0\n0,MKI67\n1,TOP2A\n2,HLA-DRA",
        "```\n- MKI67\n2. TOP2A\n* HLA-DRA\n```",
        "gene,n\nMKI67,1\nTOP2A,1\nHLA-DRA,1\nTotal,3",
        '"MKI67\nTOP2A\nHLA-DRA',
        "genes,MKI67,TOP2A,HLA-DRA",
        "Cycle markers: MKI67, TOP2A,\nand HLA-DRA.",
        "Marker genes MKI67, TOP2A\nHLA-DRA",
        "S phase: MKI67\nG2M:\nTOP2A\nOthers: HLA-DRA",
        "(MKI67, [TOP2A] & “HLA-DRA”).",
        "MKI67: proliferation\nTOP2A (mitosis)\nHLA-DRA",
        's.genes <- c("MKI67", "TOP2A", "HLA-DRA")',
        "[MKI67, TOP2A, HLA-DRA]",
        "Table 2\nMKI67,1.5\nTOP2A,-2\nHLA-DRA,1e-3",
    ],
)
@pytest.mark.parametrize("known", [None, GeneIndex([*GENES, "SET", "WAS"])], ids=["alone", "known"])
def test_a_list_as_people_write_it(text, known):
    assert parse_gene_list(text, known=known) == GENES


@pytest.mark.parametrize(
    ("text", "genes"),
    [
        ("MKI67 TOP2A marker genes\nPCNA", ["MKI67", "TOP2A", "PCNA"]),
        ("The set that was used has MKI67 in it\nWAS, SET", ["MKI67", "WAS", "SET"]),
        ("genes, MKI67, TOP2A\nWAS, SET, PCNA", ["MKI67", "TOP2A", "WAS", "SET", "PCNA"]),
        ("mki67 set was\nTOP2A", ["mki67", "set", "was", "TOP2A"]),
        ("Su(H), (l(2)gl), Mod., si:ch211.", ["Su(H)", "l(2)gl", "Mod.", "si:ch211"]),
    ],
)
def test_the_datas_genes_decide(text, genes):
    known = GeneIndex(["MKI67", "TOP2A", "SET", "WAS", "Mod."])
    assert parse_gene_list(text, known=known) == genes


def test_a_workbook(tmp_path, messages):
    path = write_workbook(
        tmp_path / "genes.xlsx",
        empty=[],
        cycle=[["Table S1"], [], [None, "Gene", "p"], *([None, gene, 0.5] for gene in GENES)],
        other=[["ACTB"]],
    )
    assert read_gene_list(path) == GENES
    assert "read the sheet 'cycle', and not 'other'" in messages[0]
    write_workbook(path, cycle=[["MKI67"], [datetime(2021, 9, 2)]])
    with pytest.raises(InputError, match="into dates: '2021-09-02'"):
        read_gene_list(path)


@pytest.mark.parametrize("genes", [["glul", "alb", "cyp2e1"], ["4288", "7153"], ["IDS", "Oct4"]])
def test_unusual_names_are_kept(genes):
    assert parse_gene_list("\n".join(genes)) == genes
    assert parse_gene_list(" ".join(genes[:-1]) + "\n" + genes[-1]) == genes


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_encodings(tmp_path, encoding):
    (tmp_path / "genes.txt").write_text("gene\nMKI67\nSu(fü)2\n", encoding=encoding)
    assert read_gene_list(tmp_path / "genes.txt") == ["MKI67", "Su(fü)2"]


@pytest.mark.parametrize("name", ["Веби", "µ℃", "é"])
def test_utf8_is_never_taken_for_windows_text(tmp_path, name):
    (tmp_path / "genes.txt").write_text("A" * (2**20 - 1) * (name == "é") + name, encoding="utf-8")
    assert read_text(tmp_path / "genes.txt").endswith(name)


def test_compressed(tmp_path):
    (tmp_path / "genes.txt.gz").write_bytes(gzip.compress("\n".join(GENES).encode()))
    assert read_gene_list(tmp_path / "genes.txt.gz") == GENES


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "no gene names"),
        (b"gene\n\n", "no gene names"),
        (b"MKI67\n2-Sep\n", "into dates: '2-Sep'"),
        (b"MKI67\n01/03/2024\n", "into dates"),
        (b"PK\x03\x04\x14\x00\x00\x00", "not a text file"),
        (b"MKI67\n2021-09-02 00:00:00\n", "into dates"),
    ],
)
def test_bad_lists_name_the_cause(tmp_path, content, cause):
    (tmp_path / "genes.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_gene_list(tmp_path / "genes.csv")


def test_missing_file_and_folder(tmp_path):
    with pytest.raises(InputError, match="no file"):
        read_gene_list(tmp_path / "genes.txt")
    with pytest.raises(InputError, match="is a folder"):
        read_gene_list(tmp_path)
