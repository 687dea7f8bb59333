"""HiDDEN on screens, one large cell type and many donors, beside Mixscape and CNA.

    python -m benchmarks.hidden_scale FOLDER [--parts ...] [--mixscape PYTHON] [--cna PYTHON]

The studies are those of `../shared/cases/large.py`. Each peer's Python is that of an environment
with it and `scanpy`. Ours run in a fresh process after a small warm-up.
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from multiprocessing import get_context
from pathlib import Path

import anndata as ad
import numpy as np

import cellsieve as cs
from benchmarks.common import measure, run_peer, shared_module
from benchmarks.studies.simulated import f1
from cellsieve.store import open_cells

SEED = 7000


def fresh(work):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work).result()


def labeled(path, arguments, in_memory=True, with_report=False):
    warm_up = shared_module("large").cohort(0, 0.2, per_donor=50, n_donors=8)
    data, costs = ad.read_zarr(path) if in_memory else path, {}
    with cs.Monitor(on_progress=lambda _: None, on_message=lambda _: None):
        cs.hidden(warm_up[0], **warm_up[1])
        with measure() as costs["hidden"]:
            cs.hidden(data, **arguments)
        if with_report:
            with measure() as costs["markers"]:
                cs.markers(data)
            with measure() as costs["report"]:
                cs.report(data, path.with_suffix(".html"), overwrite=True)
    label = data.obs["hidden_label"] if in_memory else open_cells(path).obs("hidden_label")
    return costs, (label == "affected").to_numpy()


def ours(name, study, folder, **options):
    adata, arguments, truth = study
    adata.write_zarr(path := folder / "study.zarr")
    costs, label = fresh(partial(labeled, path, arguments, **options))
    each = "; ".join(f"{step} {cost}" for step, cost in costs.items())
    print(f"{name}: {each}; F1 {f1(label, truth):.3f}", flush=True)
    return costs["hidden"]


def beside(name, peer, python, study, folder):
    cost = ours(name, study, folder)
    if python:
        is_case = study[0].obs["condition"].to_numpy() != "control"
        # A peer's first run in a new environment also fills numba's cache.
        for run in "first", "second":
            (table,) = run_peer(python, peer, [study[0]])
            seconds = table["seconds"].iloc[0]
            score = f1(table["label"].to_numpy() & is_case, study[2])
            ratio = f"{seconds / cost.seconds:.1f} times ours"
            print(f"  {peer}, {run} run: {seconds:.1f} s, {ratio}; F1 {score:.3f}", flush=True)


def screen(options):
    study = shared_module("large").screen(SEED)
    beside("100 targets", "pertpy", options.mixscape, study, options.folder)


def targets(options):
    for n_targets in 200, 2000:
        study = shared_module("large").screen(SEED, n_targets)
        ours(f"{n_targets:,} targets", study, options.folder, in_memory=False, with_report=True)


def one_type(options):
    study = shared_module("large").cohort(SEED, 0.02)
    beside("100,000 cells of one type", "cna", options.cna, study, options.folder)


def donors(options):
    costs = []
    for n_donors in 2500, 5000:
        study = shared_module("large").cohort(SEED, 0.05, per_donor=40, n_donors=n_donors)
        costs.append(ours(f"{n_donors:,} donors", study, options.folder, in_memory=False))
    time, memory = np.divide(*([each.seconds, each.peak_bytes] for each in costs[::-1]))
    print(f"  Twice the donors take {time:.1f} times the time, and {memory:.1f} times the memory.")


def main():
    parts = {part.__name__: part for part in (screen, targets, one_type, donors)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--mixscape", help="the Python of an environment with pertpy")
    parser.add_argument("--cna", help="the Python of an environment with CNA")
    options = parser.parse_args()
    for name in options.parts:
        parts[name](options)


if __name__ == "__main__":
    main()
