import gzip

import pytest

import cellsieve as cs
from tests.files.helpers import dense, write_workbook

CLEAN = "gene,a,b,c\nACTB,1,0,12\nLYZ,0,2.5,0\n"


def read(tmp_path, text, name="counts.csv", encoding="utf-8", **options):
    content = text.encode(encoding)
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    return cs.read(tmp_path / name, **options)


def assert_clean(adata):
    assert list(adata.obs_names) == ["a", "b", "c"]
    assert list(adata.var_names) == ["ACTB", "LYZ"]
    assert dense(adata.X).tolist() == [[1, 0], [0, 2.5], [12, 0]]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , ").replace("\n", "\r\n\r\n"),
        CLEAN.replace("\n", ",,\n") + ",,,,,\n",
        CLEAN.replace("\n", "\r"),
        "Counts of March,,,\n,,,\n" + CLEAN,
        "# program: counter, version 2, run 7\n" + CLEAN,
        "sep=,\n" + CLEAN,
        '"a" "b" "c"\n"ACTB" 1 0 12\n"LYZ" 0 2.5 0\n',
        '"","a","b","c"\n"ACTB",1.0,0.0,1.2e+01\n"LYZ",0.0,2.5,0.0',
        ",gene,a,b,c\n0,ACTB,1,0,12\n1,LYZ,0,2.5,0\n",
        "a,b,c,gene\n1,0,12,ACTB\n0,2.5,0,LYZ\n",
        "id,gene_name,a,b,c\n60,ACTB,1,0,12\n4069,LYZ,0,2.5,0\n",
        "cluster,cell,ACTB,LYZ,nCount_RNA\n1,a,1,0,1\n1,b,0,2.5,2.5\n2,c,12,0,12\n",
        ",ACTB,LYZ\na,1,0\nb,0,2.5\nc,12,0\n",
    ],
)
def test_a_table_as_people_save_it(tmp_path, text):
    assert_clean(read(tmp_path, text))


@pytest.mark.parametrize(
    "options", [{"encoding": "utf-8-sig"}, {"encoding": "utf-16"}, {"name": "counts.tsv.gz"}]
)
def test_encodings_and_compression(tmp_path, options):
    assert_clean(read(tmp_path, CLEAN, **options))


def test_annotation_columns_are_not_cells(tmp_path):
    text = "Geneid,Chr,Length,note,a,b,c\nACTB,7,1800,x,1,0,12\nLYZ,12,1490,y,0,2.5,0\n"
    adata = read(tmp_path, text)
    assert_clean(adata)
    assert adata.var.to_dict("list") == {"Chr": [7, 12], "Length": [1800, 1490], "note": ["x", "y"]}


def test_a_column_of_cell_types_goes_to_obs(tmp_path):
    adata = read(tmp_path, "cell,ACTB,LYZ,type\na,1,0,T\nb,0,2.5,\nc,12,0,B\n")
    assert_clean(adata)
    assert adata.obs["type"].dropna().to_dict() == {"a": "T", "c": "B"}


def test_a_later_value_settles_what_a_mark_means(tmp_path):
    adata = read(tmp_path, "gene;a\nACTB;1,125\nLYZ;0,5\n")
    assert dense(adata.X).tolist() == [[1.125, 0.5]]


def test_lines_as_long_as_real_ones(tmp_path):
    names = ",".join(f"AAACCTGAGAAACCAT-{number}" for number in range(10_000))
    adata = read(tmp_path, f",{names}\nX1{',0' * 9_999},4\nX2{',1' * 10_000}\n")
    assert dense(adata.X[-2:]).tolist() == [[0, 1], [4, 1]]


def test_sums_are_left_out_aloud(tmp_path, messages):
    assert_clean(read(tmp_path, CLEAN + "Total,1,2.5,12\n__no_feature,5,5,5\n"))
    assert "'Total', '__no_feature'" in messages[0]


def test_an_aligners_summary_lines_are_no_genes(tmp_path):
    star = "".join(f"N_{name},90,90,90\n" for name in ("unmapped", "multimapping", "noFeature"))
    assert_clean(read(tmp_path, CLEAN.replace("ACTB", f"{star}N_ambiguous,9,9,9\nACTB")))


@pytest.mark.parametrize(
    "text",
    [
        "gene\tcell\tcount\nACTB\ta\t1\nLYZ\tb\t2.5\nACTB\tc\t12\n",
        "UMIs;Barcode;Gene\n1;a;ACTB\n0;a;LYZ\n2,5;b;LYZ\n12;c;ACTB\n",
        '"","Var1","Var2","value"\n"1","a","ACTB",1\n"2","b","LYZ",2.5\n"3","c","ACTB",12\n',
        "gene_id,symbol,cell,count\nE1,ACTB,a,1\nE2,LYZ,b,2.5\nE1,ACTB,c,12\n",
    ],
)
def test_a_long_table(tmp_path, text):
    assert_clean(read(tmp_path, text))


def test_a_long_table_keeps_each_cells_sample(tmp_path):
    text = "sample,cell,gene,count\nx,1,ACTB,1\nx,1,LYZ,2\ny,2,ACTB,3\n"
    adata = read(tmp_path, text)
    assert adata.obs["sample"].to_dict() == {"1": "x", "2": "y"}
    assert dense(adata.X).tolist() == [[1, 2], [3, 0]]
    with pytest.raises(cs.InputError, match="more than one line for 'ACTB' and '1'"):
        read(tmp_path, text.replace("y,2", "y,1"))


@pytest.mark.parametrize(
    ("name", "kind"),
    [
        ("CD3_TotalSeqB", "Antibody Capture"),
        ("CD4|CD4|AHS0032|pAbO", "Antibody Capture"),
        ("ADT-CD8", "Antibody Capture"),
        ("HTO_1", "Multiplexing Capture"),
        ("STAT1_sgRNA2", "CRISPR Guide Capture"),
    ],
)
def test_features_that_are_no_genes_are_marked(tmp_path, name, kind):
    genes = "".join(f"{gene},1,1,1\n" for gene in ("ADTRP", "CITED2", "CMO", "PROT"))
    var = read(tmp_path, f"{CLEAN}{genes}{name},7,7,7\n").var
    assert var["feature_types"].tolist() == ["Gene Expression"] * 6 + [kind]


def test_a_column_of_types_marks_them_too(tmp_path):
    text = "gene,kind,a\nACTB,Gene Expression,1\nCD3,Antibody Capture,2\n"
    assert read(tmp_path, text).var["feature_types"]["CD3"] == "Antibody Capture"


def test_a_workbook(tmp_path):
    rows = [["gene", "a", "b", "c"], ["ACTB", 1, 0, 12], ["LYZ", 0, 2.5, 0]]
    assert_clean(cs.read(write_workbook(tmp_path / "counts.xlsx", counts=rows)))


def test_a_table_longer_than_one_piece_of_text(tmp_path, monkeypatch):
    monkeypatch.setattr("cellsieve.files.text._PIECE_BYTES", 5)
    assert_clean(read(tmp_path, "Zählung,,,\r\n" + CLEAN.replace("\n", "\r\n")))


def test_genes_that_became_dates_are_reported(tmp_path, messages):
    adata = read(tmp_path, CLEAN + "1-Mar,1,1,1\n1-Mar,2,2,2\n")
    assert list(adata.var_names[2:]) == ["1-Mar", "1-Mar-1"]
    assert "dates" in messages[0]


def test_an_unclear_orientation_is_never_guessed(tmp_path):
    text = ",p,q,r\nx,1,2,3\ny,4,5,6\n"
    with pytest.raises(cs.InputError, match="--rows"):
        read(tmp_path, text)
    assert read(tmp_path, text, rows="cells").shape == (2, 3)
    assert read(tmp_path, text, rows="genes").shape == (3, 2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN + "CD4,1,2", "line 4: found 3 fields"),
        (CLEAN + "CD4,1,2,3,4", "line 4: found 5 fields"),
        (CLEAN + "CD4,1,,3", "line 4, column 'b': '' is not a number"),
        (CLEAN + "CD4,1,nan,3", "'nan' is not a number"),
        (CLEAN + "CD4,1,oops,3", "'oops' is not a number"),
        (CLEAN + ",1,2,3", "line 4 has no name"),
        (CLEAN + 'CD4,1,"1,200",3', "thousands"),
        ("gene;a;b\nACTB;1.200;3\n", "thousands"),
        ("gene,a,a\nACTB,1,2\n", "same cell name more than once: 'a'"),
        ("ACTB,1,0,2\nLYZ,3,4,5\n", "no header"),
        ("ACTB,1,7,2\nLYZ,3,4,5\n", "no header"),
        ("ACTB,LYZ,CD4\n1,0,2\n3,4,5\n1,1,1\n", "no names"),
        ("cell1,cell2\n1,0\n3,4\n", "no names"),
        ("gene,a,b\n", "not a count table"),
        ("sample,condition\na,sick\nb,well\n", "not a count table"),
        ("<html>\n<body>Not found</body>\n</html>", "not a count table"),
    ],
)
def test_a_bad_table_names_the_cause(tmp_path, text, cause):
    with pytest.raises(cs.InputError, match=cause):
        read(tmp_path, text)


def test_a_workbooks_text_may_be_thousands_and_its_numbers_are_not(tmp_path):
    def read(*values):
        rows = [["gene", "cell1", "cell2"], ["ACTB", *values], ["LYZ", 0, 1]]
        return cs.read(write_workbook(tmp_path / "a.xlsx", counts=rows)).X.toarray()[:, 0].tolist()

    with pytest.raises(cs.InputError, match=r"line 2: '1.200' could be thousands"):
        read("1.200", 3)
    assert read(1.125, 3) == [1.125, 3]
    assert read("1.250", 1.125) == [1.25, 1.125]
