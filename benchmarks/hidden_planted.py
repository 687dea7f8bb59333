"""How the default `cs.hidden` does on truths planted in real cells, beside its targets.

    python -m benchmarks.hidden_planted [--cases PATTERN] [--first-seed 4000] [--seeds 40]

The studies are those of `../shared/cases/planted.py`. Studies with an effect take half as many
seeds. The method was developed on seeds below 4000. The run takes about 15 minutes of one core.
"""

import argparse
import re
import runpy
from concurrent.futures import ProcessPoolExecutor
from functools import cache
from multiprocessing import get_context

import numpy as np
import pandas as pd

import cellsieve as cs
from benchmarks.common import reference_data
from benchmarks.studies.simulated import f1
from cellsieve.compute import Threads


@cache
def planted():
    return runpy.run_path(str(reference_data().parent / "cases" / "planted.py"))["CASES"]


def kind_of(name):
    return name.split("_")[0] if re.match("null|soup|shift", name) else "effect"


def judge(name, seed):
    """Count among the case cells. A run that calls none has an F1 of 0."""
    adata, arguments, truth = planted()[name](seed)
    with cs.Monitor(on_message=lambda _: None, on_progress=lambda _: None):
        row = cs.hidden(adata, **arguments, executor=Threads(1)).iloc[0]
    is_case = (adata.obs["condition"] == "case").to_numpy()
    obs, truth = adata.obs[is_case], truth[is_case]
    label = (obs["hidden_label"] == "affected").to_numpy()
    found = {"case": name, "called": label.any(), "labelled": label.sum()}
    found |= {"false": (label & ~truth).sum(), "lost": pd.notna(row["lost_fraction"])}
    if truth.any():
        found["f1"] = f1(label, truth)
    if truth.any() and label.any():
        chance = obs["hidden_probability"].fillna(0).to_numpy()
        bins = (10 * chance).astype(int).clip(0, 9)
        found |= {
            "expected false": row["fdr"] * label.sum(),
            "calibration": np.abs(np.bincount(bins, chance - truth)).sum() / len(truth),
            "covered": float(row["fraction_low"] <= truth.mean() <= row["fraction_high"]),
            "too high": float(row["fraction_low"] > truth.mean()),
            "states": row["n_states"],
        }
    return found


def headline(runs):
    nulls, effects = (runs[runs["case"].map(kind_of) == kind] for kind in ("null", "effect"))
    f1_of, n_labels = effects.groupby("case")["f1"].mean(), effects["labelled"].sum()
    rows = [
        ("Null runs that call cells", nulls["called"].mean(), "≤ 0.06"),
        ("The same, in the worst case", nulls.groupby("case")["called"].mean().max(), "≤ 0.15"),
        ("Mean F1 where there is an effect", effects["f1"].mean(), "≥ 0.52"),
        ("False share of the labels", effects["false"].sum() / n_labels, "≤ 0.25"),
        ("The same, as `fdr` expects", effects["expected false"].sum() / n_labels, "within 0.1"),
        ("Calibration error", effects["calibration"].mean(), "≤ 0.08"),
        ("The interval holds the truth", effects["covered"].mean(), "≥ 0.88"),
        ("The interval lies above it", effects["too high"].mean(), "≤ 0.05"),
        ("F1, a 12-gene programme", f1_of.get("sparse_15"), "≥ 0.9"),
        ("F1, opposite responses", f1_of.get("two_opposite"), "≥ 0.9"),
    ]
    return pd.DataFrame(rows, columns=["figure", "measured", "target"])


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--cases", default=".")
    parser.add_argument("--first-seed", type=int, default=4000)
    parser.add_argument("--seeds", type=int, default=40)
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    tasks = [
        (name, options.first_seed + seed)
        for name in planted()
        if re.search(options.cases, name)
        for seed in range(options.seeds // (1 if kind_of(name) == "null" else 2))
    ]
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        runs = pd.DataFrame(pool.map(judge, *zip(*tasks, strict=True)))
    print(runs.groupby("case", sort=False).mean().round(2).to_string(na_rep=""))
    if "calibration" in runs:
        print(f"\n{headline(runs).round(3).to_string(index=False)}")


if __name__ == "__main__":
    main()
