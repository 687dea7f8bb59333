"""The parts of `benchmarks.questions` that are runs of `hidden` or `transfer`."""

from functools import partial

import numpy as np

import cellsieve as cs
from benchmarks.common import run_peer, shared_module
from benchmarks.studies import designs as studies
from benchmarks.studies.simulated import f1


def figures(study, method=cs.hidden, key="hidden"):
    """Give whether cells are called, and the F1 among those that are no controls."""
    adata, arguments, truth = study
    called = method(adata, **arguments)["called"].any()
    label = adata.obs[f"{key}_label"].to_numpy()
    own = label != "control"
    return called, f1(label[own] == "affected", truth[own]) if truth.any() else np.nan


def say(name, runs):
    called, score = np.mean(runs := list(runs), axis=0)
    print(f"{name}: {called:.0%} of {len(runs)} called, F1 {score:.2f}".removesuffix(", F1 nan"))


def transferred(seed, share):
    (first, arguments, _), second = studies.cohorts(seed, share)
    if not cs.hidden(first, **arguments)["called"].any():
        return (False, 0.0 if share else np.nan), second
    return figures(second, partial(cs.transfer, first), "transfer"), second


def designs(options):
    seeds, harder = options.seeds[:40], shared_module("harder")
    trends = list(map(studies.trend, seeds))
    if options.peers:
        tables = run_peer(options.peers, "cna", (adata for adata, _, _ in trends))
        say("A trend, by CNA", ((each["p_value"].iloc[0] <= 0.05, np.nan) for each in tables))
    say("A trend", map(figures, trends))
    for gain in 0.1, 0.15, 0.2:
        runs = (figures(studies.interaction(seed, gain)) for seed in options.seeds)
        say(f"An interaction of {gain:.0%}", runs)
    say("A state of each patient's own", (figures(harder.private(s)) for s in seeds[:20]))
    say("A state in five types", (figures(harder.shared(s)) for s in seeds[:20]))
    ones = [harder.shared(s, types=1) for s in seeds[:20]]
    say("A state in one type of five", map(figures, ones))
    # A number of components turns the shared candidates off, and 28 is what each type would get.
    apart = ((adata, arguments | {"n_pcs": 28}, truth) for adata, arguments, truth in ones)
    say("The same, with no type learning from another", map(figures, apart))
    found, fresh = zip(*(transferred(seed, 0.05) for seed in seeds), strict=True)
    say("5 % in a second cohort, by transfer", found)
    say("The same, by a fresh fit", map(figures, fresh))


def design_nulls(options):
    for question in "trend", "interaction":
        runs = (figures(studies.shuffled(seed, question)) for seed in options.seeds)
        say(f"No {question}, real donors", runs)
    first, arguments, _ = studies.cohorts(options.seeds[0], 0)[0]
    cs.hidden(first, **arguments)
    null, transfer = shared_module("planted").null_mono, partial(cs.transfer, first)
    say("Transfer, real donors", (figures(null(s), transfer, "transfer") for s in options.seeds))
