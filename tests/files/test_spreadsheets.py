import csv
import io

import pandas as pd
import pytest

from cellsieve.errors import InputError
from cellsieve.files import read_gene_list, write_csv


def rows(table):
    buffer = io.StringIO()
    write_csv(table, buffer)
    return list(csv.reader(io.StringIO(buffer.getvalue())))


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_become_text_and_numbers_stay(dtype):
    genes = pd.Series(["=1+1", "+A", "-B", "@C", " =D", "a;=E", "HLA-A", None], dtype=dtype)
    table = pd.DataFrame({"=gene": genes, "effect": -1.5})
    before = table.copy()
    expected = ["'=1+1", "'+A", "'-B", "'@C", "' =D", "a;'=E", "HLA-A", ""]
    assert rows(table) == [["'=gene", "effect"], *([gene, "-1.5"] for gene in expected)]
    pd.testing.assert_frame_equal(table, before)


def test_index_is_written_only_when_it_says_something():
    table = pd.DataFrame({"n": [1, 2]}, index=pd.Index(["=A", "B"], name="gene"))
    assert rows(table) == [["gene", "n"], ["'=A", "1"], ["B", "2"]]
    assert rows(table.set_axis([7, 3])) == [["n"], ["1"], ["2"]]


@pytest.mark.parametrize("name", ["markers.csv", "markers.tsv", "markers.csv.gz"])
def test_a_written_table_reads_back_as_a_gene_list(tmp_path, name):
    write_csv(pd.DataFrame({"group": "B cell", "gene": ["-A", "B"], "p": 0.1}), tmp_path / name)
    assert read_gene_list(tmp_path / name) == ["-A", "B"]


def test_missing_folder(tmp_path):
    with pytest.raises(InputError, match="Cannot write"):
        write_csv(pd.DataFrame({"n": [1]}), tmp_path / "absent" / "table.csv")
