"""Time and memory of `convert`, beside loading the file and writing it with anndata.

python -m benchmarks.convert [--cells 500000]
"""

import argparse
import shutil
import tempfile
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import anndata
import scipy.sparse

import cellsieve as cs
from benchmarks.common import measure

N_GENES = 2000
MAX_TABLE_CELLS = 20_000


def simulate(folder, n_cells):
    cs.datasets.atlas(folder / "atlas.zarr", n_cells, N_GENES)


def export(folder):
    adata = cs.read(folder / "atlas.zarr")
    adata.write_h5ad(folder / "csr.h5ad")
    adata[:MAX_TABLE_CELLS].to_df().T.astype(int).to_csv(folder / "table.csv")
    adata.X = adata.X.tocsc()
    adata.write_h5ad(folder / "csc.h5ad")


def with_anndata(source, store):
    adata = anndata.io.read_csv(source).T if source.suffix == ".csv" else anndata.read_h5ad(source)
    adata.X = scipy.sparse.csr_matrix(adata.X)
    adata.write_zarr(store)


def measured(function, *arguments):
    with cs.Monitor(lambda _: None), measure() as cost:
        function(*arguments)
    return cost


def alone(function, *arguments):
    """Run in a fresh process, so that the peak memory is this step's own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(measured, function, *arguments).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cells", type=int, default=500_000)
    n_cells = parser.parse_args().cells
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        print(f"atlas, {n_cells:,} × {N_GENES:,}: {alone(simulate, folder, n_cells)}")
        alone(export, folder)
        for file in ("csr.h5ad", "csc.h5ad", "table.csv"):
            costs = []
            for convert in (cs.convert, with_anndata):
                costs.append(alone(convert, folder / file, folder / "new.zarr"))
                shutil.rmtree(folder / "new.zarr")
            ours, theirs = costs
            print(
                f"{file} ({(folder / file).stat().st_size / 1e9:.2f} GB): cellsieve {ours}; "
                f"anndata {theirs}; {ours.seconds / theirs.seconds:.2f} of the time, "
                f"{ours.peak_bytes / theirs.peak_bytes:.2f} of the memory"
            )


if __name__ == "__main__":
    main()
