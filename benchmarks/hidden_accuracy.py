"""How truthful are HiDDEN's labels? The calibrated default beside the published method.

    python -m benchmarks.hidden_accuracy [--repeats 50] [section ...]

Every figure comes from `cs.hidden`. The whole run takes about 8 minutes of one core.
"""

import argparse
from collections import Counter
from itertools import combinations

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.common import reference_data
from benchmarks.studies import real as cases
from benchmarks.studies.simulated import f1, study

PUBLISHED = {"binarize": "kmeans", "call": "always"}
PEERS = {
    "published": "Published",
    "cna": "CNA",
    "meld": "MELD",
    "milo": "Milo",
    "mixscape": "Mixscape",
}


def table(header, rows):
    for cells in header, ["---"] * len(header):
        print("| " + " | ".join(cells) + " |")
    for cells in rows:
        print("| " + " | ".join(cells) + " |", flush=True)


def out_of(events):
    events = list(events)
    return f"{sum(events)} of {len(events)}"


def calls(studies, **options):
    return out_of(case.run(**options).called.any() for case in studies)


def span(values):
    return f"{np.mean(values):.3f} ({min(values):.3f} to {max(values):.3f})"


def mixtures(folder, repeats):
    """Memory B cells among naive ones. Peers' scores and labels are those the authors stored."""
    studies = [cases.mixture(folder, percent) for percent in cases.MIXTURES]

    def judge(results):
        """Give mean F1, F1 at 5 %, mean error of the fraction and mean AUROC."""
        figures = [
            (
                f1(called[case.is_case], case.truth[case.is_case]),
                abs(called[case.is_case].mean() - case.truth[case.is_case].mean()),
                roc_auc_score(case.truth, np.nan_to_num(scores)),
            )
            # Milo leaves a tenth of the cells unscored: they get its neutral value, 0.
            for case, (scores, called) in zip(studies, results, strict=True)
        ]
        return np.insert(np.mean(figures, axis=0), 1, figures[0][0])

    def ours(seed):
        outcomes = [case.run(rng=seed) for case in studies]
        return judge([(outcome.scores, outcome.called) for outcome in outcomes])

    def stored(peer):
        return judge(
            [[c.data.obs[f"{peer}_{k}"].values for k in ("score", "label")] for c in studies]
        )

    seeds = np.array([ours(seed) for seed in range(max(repeats // 10, 1))])
    rows = [["cellsieve", *map("{:.3f}".format, seeds[0])]]
    rows.append([f"cellsieve, {len(seeds)} seeds", *map(span, seeds.T)])
    rows += [[name, *map("{:.3f}".format, stored(peer))] for peer, name in PEERS.items()]
    table(["Method", "Mean F1", "F1 at 5 %", "Error of the fraction", "AUROC"], rows)


def nulls(folder, repeats):
    """Runs that call any cell when there is no effect."""
    rng = np.random.default_rng(0)

    def some_donors(n):
        for _ in range(repeats // 2):
            donors = rng.permutation(8)
            yield cases.untreated_donors(folder, donors[:n], donors[n : 2 * n])

    def simulations(**options):
        return (cases.simulated(study(seed, **options)) for seed in range(repeats))

    def rows():
        coins = [cases.random_labels(folder, seed) for seed in range(repeats)]
        yield "Naive B cells, random labels", calls(coins), calls(coins[:10], **PUBLISHED)
        splits = [(0, *others) for others in combinations(range(1, 8), 3)]
        halves = [cases.untreated_donors(folder, s, sorted({*range(8)} - {*s})) for s in splits]
        yield "Untreated monocytes, 4 against 4 donors", calls(halves), calls(halves, **PUBLISHED)
        for n in 3, 2:
            yield f"Untreated monocytes, {n} against {n} donors", calls(some_donors(n)), ""
        for name, options in {
            "2 against 2, heavy tails": {"samples": (2, 2), "tail_freedom": 4, "size_sd": 1},
            "3 pairs": {"samples": (3, 3), "paired": True},
            "6 samples of 300 cells against 3 of 15": {"samples": (6, 3), "cells": (300, 15)},
            "20 against 2": {"samples": (20, 2), "cells": 60},
        }.items():
            yield f"Simulated, {name}", calls(simulations(**options)), ""

    table(["No effect", "cellsieve", "Published"], rows())


def effects(folder, repeats):
    """Real effects, with donors as the replicates."""
    rng = np.random.default_rng(0)

    def rows():
        for cell_type in "CD14 Mono", "CD4 Naive T", "B":
            case = cases.interferon(folder, cell_type)
            shares = (case.run(**o).called[case.is_case].mean() for o in ({}, PUBLISHED))
            yield f"Interferon, 8 pairs, {cell_type}: cells called", *map("{:.1%}".format, shares)

        draws = [cases.memory_in_cases(folder, seed) for seed in range(max(repeats * 2 // 5, 1))]
        found = [
            np.array([case.run(**options).called[case.is_case].mean() for case in draws])
            for options in ({}, PUBLISHED)
        ]
        yield "OneK1K, 20 % memory cells: fraction found", *map(span, found)
        yield (
            "The same: draws within 0.14 to 0.27",
            *(out_of((f >= 0.14) & (f <= 0.27)) for f in found),
        )

        for cell_type in "CD14 Mono", "CD4 Naive T":
            for n, paired in (3, False), (2, False), (3, True), (2, True):
                orders = (rng.permutation(8) for _ in range(max(repeats // 5, 1)))
                studies = (
                    cases.interferon(folder, cell_type, d[:n], d[:n] if paired else d[n : 2 * n])
                    for d in orders
                )
                # Some donors have three T cells, and a fit needs ten an arm.
                studies = (case for case in studies if np.bincount(case.is_case).min() >= 10)
                design = f"{n} pairs" if paired else f"{n} against {n}"
                yield f"Interferon, {design}, {cell_type}: found", calls(studies), ""
        for times in ("ZT00", "ZT12"), ("ZT06", "ZT18"):
            p_value = cases.liver(folder, *times).run().row["p_value"]
            yield "Liver, {} against {}".format(*times), f"p = {p_value:.3f}", ""

    table(["Effect", "cellsieve", "Published"], rows())


def rare(folder, repeats):
    """Mean F1 for about 50 distinct cells among 1,000. A run that calls nothing scores 0."""

    def simulation(**options):
        common = {"samples": (4, 4), "cells": 250, "fraction": 0.05, "n_components": 40}
        return lambda seed: cases.simulated(study(seed, **common, **options))

    def rows():
        for name, make in {
            "Stimulated monocytes, cells as replicates": lambda seed: cases.few_stimulated(
                folder, seed, by_donor=False
            ),
            "Stimulated monocytes, 4 against 4 donors": lambda seed: cases.few_stimulated(
                folder, seed, by_donor=True
            ),
            "Simulated, 4 against 4 donors": simulation(),
            "The same, heavy tails": simulation(tail_freedom=4),
            "The same, along no one component": simulation(direction="any"),
        }.items():
            studies = [make(seed) for seed in range(max(repeats // 5, 1))]
            scores = (
                np.mean([f1(case.run(**options).called, case.truth) for case in studies])
                for options in ({}, {"call": "always"}, PUBLISHED)
            )
            yield name, *map("{:.2f}".format, scores)

    table(["Population", "cellsieve", 'With `call="always"`', "Published"], rows())


def coverage(_, repeats):
    """How often the 95 % interval holds the simulated population's fraction."""

    def rows():
        for name, options in {
            "5 %, 6 against 6": {"fraction": 0.05},
            "30 %, varying by donor, 10 against 10": {
                "samples": (10, 10),
                "cells": 80,
                "fraction_spread": 15,
            },
            "The same, 3 against 3, very unequal sizes": {
                "samples": (3, 3),
                "size_sd": 1,
                "fraction_spread": 15,
            },
            "The same, 6 pairs, heavy tails": {
                "paired": True,
                "tail_freedom": 4,
                "fraction_spread": 15,
            },
            "30 %, overlapping (shift 2.5)": {"shift": 2.5},
        }.items():
            options = {"fraction": 0.3, "n_components": 10} | options
            studies = (cases.simulated(study(seed, **options)) for seed in range(repeats * 2))
            found = [case.run(call="always").row for case in studies]
            low, value, high = (
                [row[f"fraction{k}"] for row in found] for k in ("_low", "", "_high")
            )
            covered = np.less_equal(low, options["fraction"]) & np.greater_equal(
                high, options["fraction"]
            )
            yield (
                name,
                out_of(covered),
                f"{np.mean(value):.3f}",
                f"{np.mean(np.subtract(high, low)):.2f}",
            )

    table(["Affected", "Covered", "Mean estimate", "Mean width"], rows())


def shapes(_, repeats):
    """The shape named for simulated effects. Shifts are in standard deviations of a cell."""
    names = ["two states", "continuum", "one state", "unclear"]

    def rows():
        for name, options in {
            "Half the cells shifted by 6": {"fraction": 0.5},
            "Half shifted by 4": {"fraction": 0.5, "shift": 4},
            "30 % shifted by 5, heavy tails": {"fraction": 0.3, "shift": 5, "tail_freedom": 4},
            "Shifts spread from 0 to 6": {"fraction": 1, "graded": True},
            "Shifts spread from 0 to 4": {"fraction": 1, "graded": True, "shift": 4},
            "From 0 to 6, heavy tails": {"fraction": 1, "graded": True, "tail_freedom": 4},
            "All cells shifted by 3": {"fraction": 1, "shift": 3},
        }.items():
            seeds = range(max(repeats * 2 // 5, 1))
            studies = (cases.simulated(study(seed, n_components=10, **options)) for seed in seeds)
            named = Counter(case.run().row["shape"] for case in studies)
            yield name, *(str(named[shape]) for shape in names)

    table(["Truth", *names], rows())


def main():
    sections = {f.__name__: f for f in (mixtures, nulls, effects, rare, coverage, shapes)}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)} (default: all)")
    parser.add_argument("--repeats", type=int, default=50, help="scales the number of runs")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - set(sections):
        parser.error(f"no section is called {unknown.pop()!r}")
    for name in arguments.sections or sections:
        print(f"\n## {sections[name].__doc__}\n")
        sections[name](reference_data(), arguments.repeats)


if __name__ == "__main__":
    main()
