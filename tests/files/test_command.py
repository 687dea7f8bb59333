import gzip
import subprocess
import sys
from pathlib import Path

import anndata
import h5py
import pytest
from click.testing import CliRunner

from cellsieve.cli import main
from tests.files.helpers import small


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    small().write_h5ad("a.h5ad")
    return lambda *words: CliRunner().invoke(main, ["convert", *words], catch_exceptions=False)


def test_named_inputs_and_a_sheet(convert):
    small(3, "ABC").write_h5ad("b.h5ad")
    Path("sheet.csv").write_text("sample,condition\nx,well\ny,sick\n")
    result = convert(
        "x=a.h5ad", "y=b.h5ad", "new.zarr", "--samples", "sheet.csv", "--join", "inner"
    )
    assert "Wrote new.zarr: 9 cells × 3 genes.\nCell columns: sample, condition" in result.stdout
    assert list(anndata.read_zarr("new.zarr").obs["condition"]) == ["well"] * 6 + ["sick"] * 3


def other_hdf5(_):
    with h5py.File("other.h5", "w") as file:
        file["images"] = [1]
    return Path("other.h5").read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("bad.h5ad", lambda whole: b"", "is empty"),
        ("bad.h5ad", lambda whole: whole[: len(whole) // 2], "cut short"),
        ("bad.h5ad", lambda whole: b"<html>Forbidden</html>", "failed download"),
        ("bad.h5ad.gz", gzip.compress, "gunzip"),
        ("bad.h5", other_hdf5, "neither AnnData nor Cell Ranger"),
        ("bad.zarr.zip", lambda whole: b"PK\x03\x04" + whole[:50], "cut short"),
        ("bad.csv.gz", lambda whole: gzip.compress(b"gene,a\nACTB,1\n")[:-9], "cut short"),
        ("bad.csv", lambda whole: whole[4:], "not a text file"),
        ("bad.rds", lambda whole: whole, "not a file of R"),
        ("bad.qs", lambda whole: whole, "saveRDS"),
        ("bad.loom", lambda whole: b"<html>", "failed download"),
        ("bad.xlsx", lambda whole: whole, "damaged"),
        ("absent.h5ad", None, "no file or folder"),
        (".", None, "neither a zarr store nor a Cell Ranger folder"),
    ],
)
def test_a_wrong_file_gets_one_line(convert, name, content, cause):
    if content:
        Path(name).write_bytes(content(Path("a.h5ad").read_bytes()))
    result = convert(name, "new.zarr")
    assert result.exit_code == 1
    (line,) = result.output.splitlines()
    assert name in line
    assert cause in line
    assert not Path("new.zarr").exists()


def test_names_for_only_some_inputs(convert):
    assert "every input as NAME=PATH" in convert("x=a.h5ad", "a.h5ad", "new.zarr").output


def test_lists_and_tables_need_no_heavy_library():
    code = (
        "import sys, cellsieve.cli.convert; from cellsieve.files import read_gene_list, write_csv;"
        "sys.exit(bool({'anndata', 'pandas', 'scipy', 'zarr'} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
