import openpyxl
import pandas as pd
import pytest

import cellsieve as cs
from tests.files.helpers import converted, small, write_workbook

CLEAN = "sample,condition,dose\nS2,sick,1.5\nS1,well,0\n"


def joined(tmp_path, text, cells=None, encoding="utf-8", **options):
    (tmp_path / "sheet.csv").write_bytes(text.encode(encoding))
    source = {"S1": small(1), "S2": small(2)} if cells is None else cells
    return cs.read(source, samples=tmp_path / "sheet.csv", **options).obs


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", "\t").replace("\n", "\r\n"),
        CLEAN.replace(",", " , ").replace("\n", "\n,,\n\n"),
        CLEAN.replace("\n", ",,\n"),
        CLEAN.replace("sample", "Sample ID").replace("S2", "s2"),
        CLEAN.replace("sample", "SAMPLE"),
        CLEAN.replace("sample", ""),
        CLEAN.replace("sample,", ""),
        "Samples of March\n\n" + CLEAN,
        "Samples, March\n" + CLEAN,
        "Study 4,,\nMade by,the core,\n,,\n" + CLEAN,
        "sep=,\n# a comment\n" + CLEAN,
        "condition,library,dose\nsick,S2,1.5\nwell,S1,0\n",
    ],
)
def test_a_sheet_as_people_save_it(tmp_path, text):
    assert joined(tmp_path, text, encoding="utf-8-sig").to_dict("list") == {
        "sample": ["S1", "S2", "S2"],
        "condition": ["well", "sick", "sick"],
        "dose": [0, 1.5, 1.5],
    }


def test_a_workbook(tmp_path):
    rows = [["Study 4"], [], ["Sample", "dose", "note"], [8, 1.125, "a; b, c"], [7, 2, None]]
    sheet = write_workbook(tmp_path / "sheet.xlsx", samples=rows)
    book = openpyxl.load_workbook(sheet)
    for cells in ("A1:C1", "C4:C5"):
        book.active.merge_cells(cells)
    book.save(sheet)
    obs = cs.read({"7": small(1), "8": small(1)}, samples=sheet).obs
    assert obs["dose"].tolist() == [2, 1.125]
    assert obs["note"].tolist() == ["a; b, c"] * 2


def test_only_sure_numbers_become_numbers(tmp_path, messages):
    text = "sample;id;dose;batch;drug;age;who\nS1;007;1,500;1.1;None;NA;Müller\nS2;8;2;1.10;x;3;\n"
    obs = joined(tmp_path, text, encoding="cp1252")
    assert obs.iloc[0].dropna().tolist() == ["S1", "007", "1,500", "1.1", "None", "Müller"]
    assert obs["age"].iloc[1] == 3
    assert messages == ["Column 'dose' is kept as text: '1,500' is not a plain number."]
    assert obs["who"].isna().tolist() == [False, True, True]


@pytest.mark.parametrize(
    ("doses", "expected"),
    [(("1.500", "2"), None), (("1.500", "0,5"), None), (("1.125", "0.5"), [1.125, 0.5])],
)
def test_a_point_among_semicolons_may_mark_thousands(tmp_path, messages, doses, expected):
    obs = joined(tmp_path, "sample;dose\nS1;{}\nS2;{}\n".format(*doses))
    assert obs["dose"].tolist()[:2] == (expected or list(doses))
    assert len(messages) == (expected is None)


def test_one_value_typed_in_several_ways_is_one(tmp_path):
    text = "sample,arm,n\na,well.,\uff11\nb,well,2\nc,\uff57ell,3\nd,well,4\n"
    obs = joined(tmp_path, text, small(4, sample=list("abcd")))
    assert obs[["arm", "n"]].to_dict("list") == {"arm": ["well"] * 4, "n": [1, 2, 3, 4]}


def test_one_input_joins_on_the_column_it_shares(tmp_path):
    cells = small(4, donor=[7, 8, 9, 7], sex=list("ffmf"))
    obs = joined(tmp_path, "sex,Donor,arm\nm,9,c\nF,007,a\nf,8.0,b\n", cells)
    assert list(obs.columns) == ["donor", "sex", "arm"]
    assert list(obs["arm"]) == list("abca")
    assert list(cells.obs.columns) == ["donor", "sex"]


def test_sample_key_names_the_column(tmp_path):
    cells = small(2, mouse=["m1", "m2"])
    assert list(joined(tmp_path, "id,arm\nm2,b\nm1,a", cells, sample_key="mouse")["arm"]) == [
        "a",
        "b",
    ]
    with pytest.raises(cs.InputError, match="Did you mean 'mouse'"):
        joined(tmp_path, "id,arm\nm2,b\nm1,a", cells, sample_key="mous")
    with pytest.raises(cs.InputError, match=r"--sample-key.*'mouse'"):
        joined(tmp_path, "id,arm\nm2,b\nm1,a", cells)


def test_samples_that_differ_only_in_case_stay_apart(tmp_path):
    obs = joined(tmp_path, "sample,arm\na,x\nA,y", small(2, sample=["A", "a"]))
    assert list(obs["arm"]) == ["y", "x"]


def test_a_table_in_memory_reaches_the_store(tmp_path):
    sheet = pd.DataFrame({"sick": [True, False], "mg/kg": [1, 2]}, index=["S2", "S1"])
    obs = converted({"S1": small(1), "S2": small(1)}, tmp_path, samples=sheet).obs
    assert obs.to_dict("list") == {"sample": ["S1", "S2"], "sick": [False, True], "mg_kg": [2, 1]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (CLEAN.replace("S2", "S22"), "no line for 'S2'.*Is 'S22' a misspelling"),
        (CLEAN + "S3,well,0\n", "lists 'S3', which no cell belongs to"),
        (CLEAN + "s1 ,sick,0\n", "'s1' more than once"),
        (CLEAN + "S3,well,0,extra\n", "line 4: there are more values"),
        (CLEAN.replace("dose", "Condition"), "same column name"),
        ("S1,well\nS2,sick\n", "'S1'.*first line must name the columns"),
        ("sample,condition\n", "not a sample sheet"),
        ("", "not a sample sheet"),
    ],
)
def test_a_bad_sheet_names_the_cause(tmp_path, text, cause):
    with pytest.raises(cs.InputError, match=cause):
        joined(tmp_path, text)


def test_a_sheet_never_replaces_a_column(tmp_path):
    cells = small(2, sample=["S1", "S2"], condition=["sick", "well"])
    with pytest.raises(cs.InputError, match="already have a column 'condition'"):
        joined(tmp_path, CLEAN, cells)
