"""Which store `cellsieve app` opens, and how it makes one."""

import gzip

import pytest
from click.testing import CliRunner
from scipy.io import mmwrite

import cellsieve as cs
from cellsieve.cli import main
from cellsieve.cli.app import store_for


def write_cell_ranger(adata, folder):
    (inner := folder / "outs" / "filtered_feature_bc_matrix").mkdir(parents=True)
    with gzip.open(inner / "matrix.mtx.gz", "wb") as file:
        mmwrite(file, adata.X.T)
    features = (f"ID{gene}\t{gene}\tGene Expression" for gene in adata.var_names)
    for name, lines in (("barcodes", adata.obs_names), ("features", features)):
        (inner / f"{name}.tsv.gz").write_bytes(gzip.compress("\n".join(lines).encode()))
    return str(folder)


def test_a_store_is_made_beside_a_file_with_progress_and_never_over_another(adata, tmp_path):
    adata.write_h5ad(file := tmp_path / "study.v2.h5ad")
    steps, store = [], tmp_path / "study.v2.zarr"
    with cs.Monitor(steps.append):
        assert store_for((str(file),)) == str(store)
    assert any(step.label == "Writing X" and step.done == step.total for step in steps)
    assert (cs.read(store).X != adata.X).nnz == 0
    assert store_for((str(store),)) == str(store)

    cs.sift(store, cs.kernels.Mapping("phase"))
    assert store_for((str(file),)) == str(store)
    assert "sift" in cs.read(store).layers
    with pytest.raises(cs.InputError, match="inputs or options differ"):
        store_for((str(file),), min_counts=5)

    adata[:50].write_h5ad(file)
    result = CliRunner().invoke(main, ["app", str(file)])
    assert result.exit_code == 1
    assert f"cellsieve app {store}" in result.output


def test_a_store_of_the_same_name_that_was_made_otherwise_is_not_taken(adata, tmp_path):
    adata.write_h5ad(file := tmp_path / "study.h5ad")
    cs.convert(adata[:50].copy(), tmp_path / "study.zarr")
    with pytest.raises(cs.InputError, match="exists already"):
        store_for((str(file),))


def test_a_folder_becomes_a_store_beside_it(adata, tmp_path):
    folder = write_cell_ranger(adata, tmp_path / "pbmc.1")
    assert store_for((f"{folder}/",)) == f"{folder}.zarr"
    assert (cs.read(f"{folder}.zarr").X != adata.X).nnz == 0


def test_several_samples_and_their_sheet_become_one_study(adata, tmp_path):
    folders = (
        write_cell_ranger(adata[:50], tmp_path / "a"),
        write_cell_ranger(adata[50:80], tmp_path / "b"),
    )
    (sheet := tmp_path / "sheet.csv").write_text("sample,condition\na,healthy\nb,sick\n")
    store = store_for(folders, samples=str(sheet))
    assert store == str(tmp_path / "study.zarr")
    assert cs.read(store).obs["condition"].value_counts().to_dict() == {"healthy": 50, "sick": 30}
    assert store_for(folders, samples=str(sheet)) == store
    assert store_for(folders, named := str(tmp_path / "other.zarr")) == named
    assert store_for(folders, named) == named


def test_a_mistyped_name_leaves_no_store(tmp_path):
    with pytest.raises(cs.InputError, match="no file or folder"):
        store_for((str(tmp_path / "study.h5ad"),))
    assert list(tmp_path.iterdir()) == []
