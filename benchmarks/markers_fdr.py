"""False discoveries and power of marker procedures, on real cells with planted genes.

    python -m benchmarks.markers_fdr [--seeds 5] [--scenario NAME] [--no-relearning]

Labels are forced with call="always", so that the nulls and the weak effects are tested too. Every
procedure calls genes at one adjusted p-value. A cell of the table is "false discoveries / power"
in percent, each a mean over seeds; under a null, the first is the share of runs with any hit.
"shown" counts the runs in which hidden finds the effect, and so would label cells by default.
"""

import argparse

import numpy as np
import pandas as pd
from scipy import sparse, stats

import cellsieve as cs
from benchmarks.common import reference_data
from benchmarks.planted_markers import N_PLANTED, Scenario, load_cells, plant
from cellsieve.matrix.expression import log_normalize

THREE = ("batch", "age", "stress")
SCENARIOS = [
    Scenario("null", fraction=0),
    Scenario("null, 2 v 2", fraction=0, samples_per_arm=2),
    Scenario("null, paired", fraction=0, design="paired"),
    Scenario("weak", fold=4),
    Scenario("medium", fold=8),
    Scenario("strong", fold=16),
    Scenario("5 % affected", fold=16, fraction=0.05),
    Scenario("60 % affected", fold=4, fraction=0.6),
    Scenario("all affected", fold=4, fraction=1),
    Scenario("graded", fold=4, fraction=0.6, graded=True),
    Scenario("on a programme, weak", fold=4, on_programme=True),
    Scenario("on a programme", on_programme=True),
    Scenario("2 v 2", samples_per_arm=2),
    Scenario("3 v 3", samples_per_arm=3),
    Scenario("8 pairs", design="paired"),
    Scenario("3 pairs", design="paired", samples_per_arm=3),
    Scenario("cells as replicates", fold=4, design="cells"),
    Scenario("B cells, 50 v 50", cells="b_cells"),
    Scenario("B cells, on a programme", cells="b_cells", on_programme=True),
    Scenario("liver, 5 v 5", cells="liver", fold=16),
    Scenario("liver, on a programme", cells="liver", on_programme=True),
    Scenario("null, half depth", fraction=0, design="paired", depth=0.5),
    Scenario("half depth", design="paired", depth=0.5),
    Scenario("half depth, logs", cells="b_cells", depth=0.5, values="logs"),
    Scenario("half depth, counts lost", design="paired", depth=0.5, values="opaque"),
    Scenario("batch, 4 v 4", covariates=("batch",)),
    Scenario("stress of cells", design="paired", covariates=("stress",)),
    Scenario("null, 3 covariates", cells="b_cells", fraction=0, covariates=THREE),
    Scenario("3 covariates", cells="b_cells", covariates=THREE),
    Scenario("two states", fraction=0.4, n_states=2),
    Scenario("two states, programme", fraction=0.4, n_states=2, on_programme=True),
]
GENE_FOLDS = 5


def learn_labels(adata, scenario, **options):
    cs.hidden(
        adata,
        "condition",
        control="control",
        sample_key=None if scenario.design == "cells" else "donor",
        groupby=None,
        covariates=list(scenario.covariates) or None,
        call="always",
        **options,
    )
    return (adata.obs[f"{options.get('key_added', 'hidden')}_label"] == "affected").to_numpy()


def by_gene(table, adata, column="p_value"):
    """Give each gene's smallest value in any state."""
    return table.groupby("gene")[column].min().reindex(adata.var_names).fillna(1).to_numpy(float)


def rank_test(adata, chosen, reference=None, layer=None):
    if not chosen.any() or (reference is not None and not reference.any()):
        return np.ones(adata.n_vars)
    return by_gene(cs.genes.contrast(adata, chosen, reference=reference, layer=layer), adata)


def within_sample_test(adata, chosen):
    """Give p-values of a one-sample t-test on each case sample's affected − unaffected means."""
    x = adata.X.toarray()
    log_normalize(x)
    case = adata.obs["condition"].to_numpy() == "case"
    samples = [case & (adata.obs["donor"] == d).to_numpy() for d in adata.obs["donor"].unique()]
    gaps = np.array(
        [
            x[rows & chosen].mean(axis=0) - x[rows & ~chosen].mean(axis=0)
            for rows in samples
            if min((rows & chosen).sum(), (rows & ~chosen).sum()) >= 2
        ]
    )
    if len(gaps) < 2:
        return np.ones(adata.n_vars)
    t = gaps.mean(axis=0) / (stats.sem(gaps) + 1e-12)
    return 2 * stats.t.sf(np.abs(t), len(gaps) - 1)


def without_the_gene(adata, scenario, rng):
    """Test each fold of genes with labels learnt from the other folds."""
    fold = rng.permutation(adata.n_vars) % GENE_FOLDS
    p_values = np.ones((2, adata.n_vars))
    for held_out in range(GENE_FOLDS):
        chosen = learn_labels(adata, scenario, mask_var=fold != held_out, key_added="fold")
        both = np.stack([rank_test(adata, chosen), within_sample_test(adata, chosen)])
        p_values[:, fold == held_out] = both[:, fold == held_out]
    return p_values


def count_splitting(adata, scenario, rng):
    """Learn the labels from half of each count, and test the other half."""
    half = adata.X.copy()
    half.data = rng.binomial(half.data.astype(int), 0.5).astype(np.float32)
    adata.layers["learn"], adata.layers["test"] = half, sparse.csr_matrix(adata.X - half)
    chosen = learn_labels(adata, scenario, layer="learn", key_added="half")
    return rank_test(adata, chosen, layer="test")


def discoveries(adata, scenario, seed, alpha, relearn):
    """Return each procedure's mask of called genes."""
    affected = learn_labels(adata, scenario)
    score, is_control = adata.obs["hidden_score"].to_numpy(), adata.obs["condition"] == "control"
    as_high = is_control.to_numpy() & (score >= score[affected].min(initial=np.inf))
    default, union = cs.markers(adata), cs.markers(adata, method="t-test", alpha=alpha)
    p_values = {
        "wilcoxon": by_gene(cs.markers(adata, method="wilcoxon"), adata),
        "high controls": rank_test(adata, affected, as_high),
    }
    if relearn:
        rng = np.random.default_rng(seed)
        p_values["no gene"], p_values["no gene, by sample"] = without_the_gene(adata, scenario, rng)
        p_values["count split"] = count_splitting(adata, scenario, rng)
    return {
        "controlled": by_gene(default, adata, "p_adjusted") < alpha,
        "original labels": by_gene(default, adata, "p_adjusted_original") < alpha,
        "t-test": adata.var_names.isin(union["gene"][union["significant"]]),
        **{name: stats.false_discovery_control(p) < alpha for name, p in p_values.items()},
    }


def measure(scenario, options):
    """Return each procedure's means over the seeds, and in how many runs hidden shows an effect."""
    base, runs, n_shown = load_cells(reference_data(), scenario.cells), [], 0
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        adata = plant(base, scenario, seed)
        planted = adata.var["planted"].to_numpy() != 0
        found = discoveries(adata, scenario, seed, options.alpha, not options.no_relearning)
        n_shown += int(adata.uns["hidden"]["summary"]["p_value"].iloc[0] <= 0.05)
        for name, called in found.items():
            false_share = (called & ~planted).sum() / max(called.sum(), 1)
            power = (called & planted).sum() / N_PLANTED if planted.any() else np.nan
            runs.append((name, 100 * false_share, 100 * power))
    runs = pd.DataFrame(runs, columns=["procedure", "false", "power"])
    return runs.groupby("procedure", sort=False).mean(), n_shown


def figures(means):
    return [f"{false:.0f} / {power:.0f}".removesuffix(" / nan") for false, power in means.values]


def row(name, n_shown, cells):
    return f"{name:24}{n_shown:>6}" + "".join(f"{cell:>20}" for cell in cells)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=100)
    parser.add_argument("--alpha", type=float, default=0.1)
    parser.add_argument("--scenario", action="append", choices=[each.name for each in SCENARIOS])
    parser.add_argument("--no-relearning", action="store_true", help="skip the slow procedures")
    options = parser.parse_args()

    means = {}
    with cs.Monitor(on_progress=lambda _: None, on_message=lambda _: None):
        for scenario in SCENARIOS:
            if options.scenario and scenario.name not in options.scenario:
                continue
            means[scenario.name], n_shown = measure(scenario, options)
            if len(means) == 1:
                print(row("", "shown", means[scenario.name].index))
            print(row(scenario.name, n_shown, figures(means[scenario.name])), flush=True)
    if len(with_effect := pd.concat(means).dropna()):
        overall = with_effect.groupby("procedure", sort=False).mean()
        print(row("mean with an effect", "", figures(overall)))


if __name__ == "__main__":
    main()
