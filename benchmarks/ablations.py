"""What each step of the default model is worth, on data that it was not developed on.

    python -m benchmarks.ablations [--seeds 6] [--steps PATTERN]

Each step is switched off in turn, on the studies of `studies/further.py`. The figures are the
change from the whole model on the same seeds, with its standard error.
"""

import argparse
import re
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from unittest.mock import patch

import numpy as np
import pandas as pd

from benchmarks.hidden_studies import judge, kind_of, suite
from cellsieve.labeling import candidates, priors
from cellsieve.labeling.features import Features


def prior(name, value):
    return priors, name, value


def without_weight(index):
    return prior("WEIGHTS", priors.WEIGHTS * (np.arange(len(priors.WEIGHTS)) != index))


STEPS = {
    "nothing": prior("ROUNDS", priors.ROUNDS),
    "the variance floor": prior("VARIANCE_FLOOR", 1e-6),
    "the variable genes' components": (Features, "variability", None),
    "the pseudobulk's axes": (candidates, "_sample_axes", lambda c: c.axes[:, :0]),
    "varimax": (candidates, "_rotated", lambda axes: axes),
    "sharpening": (candidates, "_sharpened", lambda c, w: (w, c.features.scores(w))),
    "choosing genes": prior("GENE_LOG_ODDS", -20),
    "the far tails": prior("TAILS", priors.TAILS[:2]),
    "testing tails": without_weight(0),
    "testing genes": without_weight(2),
    "refining three candidates, not one": prior("N_REFINED", 1),
    "shrinking components": prior("SHRINK", 1e-9),
    "favouring scores": prior("FAVOR", 0),
    "further states": prior("MAX_STATES", 1),
}


def without_each(steps, case, seed):
    study, rows = suite("further")[case](seed), []
    for step in steps:
        with patch.object(*STEPS[step]):
            found = judge("further", case, seed, study=(study[0].copy(), *study[1:]), peers=False)
        rows.append(found | {"without": step})
    return rows


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=6)
    parser.add_argument("--first-seed", type=int, default=8000)
    parser.add_argument("--steps", default=".")
    parser.add_argument("--workers", type=int, default=2)
    options = parser.parse_args()
    steps = [step for step in STEPS if step == "nothing" or re.search(options.steps, step)]
    tasks = [
        (steps, case, options.first_seed + seed)
        for case in suite("further")
        for seed in range(options.seeds * (kind_of(case) == "effect"))
    ]
    with ProcessPoolExecutor(options.workers, get_context("spawn")) as pool:
        found = pool.map(without_each, *zip(*tasks, strict=True))
        runs = pd.DataFrame([row for rows in found for row in rows])
    runs = runs.set_index(["without", "case", "seed"])[["F1", "AP"]]
    print(runs.loc["nothing"].groupby("case", sort=False).mean().round(2).to_string(), "\n")
    changes = (runs - runs.loc["nothing"]).groupby("without").agg(["mean", "sem"])
    print(changes.loc[steps[1:]].round(3).to_string())


if __name__ == "__main__":
    main()
