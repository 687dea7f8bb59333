import gzip

import anndata
import h5py
import numpy as np
import openpyxl
import pandas as pd
from scipy import sparse
from scipy.io import mmwrite

import cellsieve as cs


def dense(matrix):
    return matrix.toarray() if sparse.issparse(matrix) else np.asarray(matrix)


def counts(n_cells, n_genes, seed=0):
    return np.random.default_rng(seed).poisson(0.6, (n_cells, n_genes)).astype(np.float32)


def small(n_cells=6, genes="ABCD", seed=0, **obs):
    names = [f"c{number}" for number in range(n_cells)]
    return anndata.AnnData(
        sparse.csr_matrix(counts(n_cells, len(genes), seed)),
        obs=pd.DataFrame(obs, index=pd.Index(names, dtype=object)),
        var=pd.DataFrame(index=pd.Index(list(genes), dtype=object)),
    )


def converted(source, folder, **options):
    """Convert, and read the store back with anndata alone."""
    cs.convert(source, folder / "new.zarr", **options)
    return anndata.read_zarr(folder / "new.zarr")


def assert_same(found, expected):
    """Compare anything that an AnnData holds by its values."""
    if isinstance(expected, anndata.AnnData):
        slots = ("X", "obs", "var", "layers", "obsm", "obsp", "varm", "varp", "uns")
        for slot in slots:
            assert_same(getattr(found, slot), getattr(expected, slot))
        assert (found.raw is None) == (expected.raw is None)
        for slot in ("X", "var", "varm") if expected.raw is not None else ():
            assert_same(getattr(found.raw, slot), getattr(expected.raw, slot))
    elif isinstance(expected, pd.DataFrame):
        assert list(found.index) == list(expected.index)
        assert list(found.columns) == list(expected.columns)
        for name in expected:
            pd.testing.assert_series_equal(
                found[name], expected[name], check_index=False, check_categorical=False
            )
    elif hasattr(expected, "keys"):
        assert set(found.keys()) == set(expected.keys())
        for key, value in expected.items():
            assert_same(found[key], value)
    elif dense(expected).dtype.names:
        assert found.tolist() == expected.tolist()
    else:
        assert dense(found).shape == dense(expected).shape
        np.testing.assert_array_equal(dense(found), dense(expected))


def write_cellranger_folder(folder, values, features, prefix=""):
    """Write cells × features as Cell Ranger 3 does. `features` has an id, a name and a type."""
    folder.mkdir(parents=True, exist_ok=True)
    with gzip.open(folder / f"{prefix}matrix.mtx.gz", "wb") as stream:
        mmwrite(stream, sparse.coo_array(values.T.astype(int)), symmetry="general")
    tables = {"features": features, "barcodes": [[name] for name in barcodes(len(values))]}
    for name, rows in tables.items():
        text = "".join("\t".join(row) + "\n" for row in rows)
        (folder / f"{prefix}{name}.tsv.gz").write_bytes(gzip.compress(text.encode()))
    return folder


def write_cellranger_h5(path, values, features):
    rows = sparse.csr_matrix(values.astype(np.int32))
    with h5py.File(path, "w") as file:
        for part in ("data", "indices", "indptr"):
            file[f"matrix/{part}"] = getattr(rows, part)
        file["matrix/shape"] = values.shape[::-1]
        file["matrix/barcodes"] = np.array(barcodes(len(values)), dtype="S")
        fields = ("id", "name", "feature_type", "genome")
        for name, column in zip(fields, zip(*features, strict=True), strict=False):
            file[f"matrix/features/{name}"] = np.array(column, dtype="S")
    return path


def barcodes(n_cells):
    return [f"AAACCTGA{'ACGT'[number // 4]}{'ACGT'[number % 4]}-1" for number in range(n_cells)]


def gene_features(*names):
    return [(f"ID_{name}", name, "Gene Expression") for name in names]


def write_workbook(path, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path
