"""Xenium and CosMx, in files laid out as their makers describe them."""

import numpy as np
import pandas as pd
import pytest

import cellsieve as cs
from cellsieve.store import open_cells
from tests.files.helpers import (
    assert_same,
    barcodes,
    converted,
    counts,
    gene_features,
    write_cellranger_folder,
    write_cellranger_h5,
)

VALUES = counts(6, 4)
PLACES = np.arange(12).reshape(6, 2) + 0.5


@pytest.mark.parametrize("matrix", ["cell_feature_matrix.h5", "cell_feature_matrix"])
def test_a_xenium_folder(tmp_path, matrix, messages):
    (folder := tmp_path / "output-XETG").mkdir()
    features = [*gene_features(*"ABC"), ("N1", "NegControlProbe_1", "Negative Control Probe")]
    write = write_cellranger_h5 if matrix.endswith(".h5") else write_cellranger_folder
    write(folder / matrix, VALUES, features)
    assert "spatial" not in cs.read(folder).obsm
    assert "no cells.csv(.gz)" in messages[-1]

    cells = pd.DataFrame(
        PLACES, pd.Index(barcodes(6), name="cell_id"), ["x_centroid", "y_centroid"]
    )
    cells.assign(cell_area=range(6), method="stain")[::-1].to_csv(folder / "cells.csv.gz")
    adata = converted(folder, tmp_path)
    assert_same(adata.X, VALUES[:, :3])
    assert_same(adata.obsm["spatial"], PLACES)
    assert_same(adata.obsm["negative_control_probe"], VALUES[:, 3:])
    assert adata.obs.to_dict("list") == {"cell_area": [*range(6)], "method": ["stain"] * 6}

    cells[1:].to_csv(folder / "cells.csv.gz")
    with pytest.raises(cs.InputError, match="one line for each cell"):
        cs.read(folder)


def test_xenium_cells_with_few_counts_are_no_empty_droplets(tmp_path, monkeypatch):
    monkeypatch.setattr("cellsieve.files.droplets.empty_droplets", lambda totals: totals < 3)
    for name, n_cells in (("cell_feature_matrix.h5", 6), ("other.h5", (VALUES.sum(1) >= 3).sum())):
        path = write_cellranger_h5(tmp_path / name, VALUES, gene_features(*"ABCD"))
        assert cs.read(path).n_obs == n_cells
    assert n_cells < 6


def cosmx_table():
    """Each field of view begins with the transcripts that are in no cell."""
    table = pd.DataFrame(np.insert(VALUES, [0, 3], 99, axis=0), columns=[*"ABC", "NegPrb3"])
    table.insert(0, "cell_ID", [0, 1, 2, 3] * 2)
    table.insert(0, "fov", np.repeat([1, 2], 4))
    return table.astype(int)


@pytest.mark.parametrize("names", [None, "row names", "numbers", "a column"])
def test_a_cosmx_folder(tmp_path, names):
    table = cosmx_table()
    labels = "c_1_" + table["fov"].astype(str) + "_" + table["cell_ID"].astype(str)
    if names == "a column":
        table.insert(2, "cell", labels)
    elif names == "row names":
        table.index = labels
    table.to_csv(tmp_path / "lung_exprMat_file.csv", index=names in ("row names", "numbers"))
    meta = table.loc[table["cell_ID"] > 0, ["fov", "cell_ID"]].assign(Area=range(6), cell_id="x")
    meta[["CenterX_global_px", "CenterY_global_px"]] = PLACES
    meta[::-1].to_csv(tmp_path / "lung_metadata_file.csv.gz", index=False)

    adata = cs.read(tmp_path)
    prefix = "c_1_" if names in ("row names", "a column") else ""
    assert list(adata.obs_names) == [f"{prefix}{f}_{c}" for f in (1, 2) for c in (1, 2, 3)]
    assert_same(adata.X, VALUES)
    assert_same(adata.obsm["spatial"], PLACES)
    assert adata.obs[["fov", "Area"]].values.tolist() == [[1 + n // 3, n] for n in range(6)]
    assert open_cells(adata).genes().is_gene.tolist() == [True, True, True, False]


def test_cosmx_slides_are_named_after_their_files(tmp_path):
    paths = [tmp_path / f"{name}_exprMat_file.csv" for name in ("ctrl", "stim")]
    for path in paths:
        cosmx_table().to_csv(path, index=False)
    assert list(cs.read(paths).obs["sample"]) == ["ctrl"] * 6 + ["stim"] * 6
