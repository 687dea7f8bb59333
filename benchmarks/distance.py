"""`Distance` on 10 covariates, beside a bare float32 matrix product of as many operations.

    python -m benchmarks.distance [--cells 20000] [--genes 2000] [--peer PYTHON]

PYTHON is the interpreter of an environment with sift-sc 0.1.0, which needs a C++ compiler:

    uv venv peer && uv pip install -p peer scanpy pykeops rich setuptools
    uv pip install -p peer --no-deps sift-sc==0.1.0
"""

import argparse
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from anndata import AnnData

import cellsieve as cs
from benchmarks.common import measure

PEER = """
import resource, sys, time
import anndata, numpy, sift

def run(values, covariates):
    adata = anndata.AnnData(values, obsm={"X_cov": covariates})
    started = time.perf_counter()
    sift.SiFT(adata, kernel_key="X_cov", metric="rbf", kernel_params={"length_scale": 1.0}).filter()
    return adata.X, time.perf_counter() - started

values, covariates = (numpy.load(f"{sys.argv[1]}/{name}.npy") for name in ("values", "covariates"))
run(values[:100].copy(), covariates[:100])  # KeOps compiles here, off the clock.
result, seconds = run(values, covariates)
peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
peak *= 1 if sys.platform == "darwin" else 1024
numpy.savez(f"{sys.argv[1]}/peer.npz", result=result, seconds=seconds, peak=peak)
"""


def bare_product(values):
    """The quickest that 2·N²·G operations go: large products into one buffer."""
    n_cells = len(values)
    left = np.random.default_rng(0).random((min(4000, n_cells), n_cells), dtype=np.float32)
    result = np.empty_like(values)
    with measure() as cost:
        for start in range(0, n_cells, len(left)):
            rows = result[start : start + len(left)]
            np.matmul(left[: len(rows)], values, out=rows)
    return cost


def filter_cells(adata):
    adata.layers.pop("sift", None)
    with cs.Monitor(lambda _: None, lambda _: None), measure() as cost:
        cs.sift(adata, cs.kernels.Distance("X_cov", length_scale=1), precision="full", device="cpu")
    return cost


def run_peer(python, adata):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        np.save(folder / "values.npy", adata.X)
        np.save(folder / "covariates.npy", adata.obsm["X_cov"])
        subprocess.run([python, "-c", PEER, name], check=True, stdout=subprocess.DEVNULL)
        with np.load(folder / "peer.npz") as saved:
            return saved["result"], float(saved["seconds"]), int(saved["peak"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cells", type=int, default=20_000)
    parser.add_argument("--genes", type=int, default=2000)
    parser.add_argument("--repeats", type=int, default=3, help="The quickest is reported.")
    parser.add_argument("--peer", metavar="PYTHON")
    options = parser.parse_args()

    rng = np.random.default_rng(0)
    shape = options.cells, options.genes
    values = np.log1p(rng.poisson(0.3, shape).astype(np.float32))
    adata = AnnData(values, obsm={"X_cov": rng.normal(size=(shape[0], 10)).astype(np.float32)})
    runs = [(bare_product(values), filter_cells(adata)) for _ in range(options.repeats)]
    bare, ours = (min(costs, key=lambda cost: cost.seconds) for costs in zip(*runs, strict=True))
    rows = [
        ("Bare product", bare.seconds, bare.peak_bytes),
        ("cellsieve", ours.seconds, ours.peak_bytes),
    ]
    if options.peer:
        result, seconds, peak = run_peer(options.peer, adata)
        rows.append(("sift-sc 0.1.0", seconds, peak))

    print(f"| {shape[0]:,} × {shape[1]:,} | Time, s | Against the bare product | Peak memory, GB |")
    print("|---|--:|--:|--:|")
    for name, seconds, peak in rows:
        print(f"| {name} | {seconds:.1f} | {seconds / bare.seconds:.2f} | {peak / 1e9:.2f} |")
    if options.peer:
        print(f"\nLargest difference from sift-sc: {abs(result - adata.layers['sift']).max():.1e}")


if __name__ == "__main__":
    main()
