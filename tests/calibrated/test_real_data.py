"""Quick versions of the rows of benchmarks/hidden_accuracy.py."""

from itertools import combinations

import numpy as np
import pytest
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score

from cellsieve.labeling.effect import effect_test
from cellsieve.results.design import Design
from tests.calibrated import cases
from tests.calibrated.simulate import f1


def test_mixtures(shared):
    figures = []
    for percent in cases.MIXTURES:
        case = cases.mixture(shared, percent)
        outcome, truth = case.run(), case.truth[case.is_case]
        error = abs(outcome.row["fraction"] - truth.mean())
        auroc = roc_auc_score(case.truth, outcome.scores)
        figures.append((f1(outcome.called[case.is_case], truth), error, auroc))
    mean_f1, mean_error, mean_auroc = np.mean(figures, axis=0)
    assert figures[0][0] >= 0.5
    assert mean_f1 >= 0.82
    assert mean_error <= 0.025
    assert mean_auroc >= 0.963


def test_random_labels_are_not_called(shared):
    outcomes = [cases.random_labels(shared, seed).run() for seed in range(10)]
    assert sum(outcome.called.any() for outcome in outcomes) <= 1


@pytest.fixture(scope="module")
def monocytes(shared):
    """One embedding of all eight untreated donors, which every split of them can share."""
    everyone = cases.untreated_donors(shared, range(4), range(4, 8))
    counts = everyone.data.X.toarray().astype(np.float32)
    x = np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True))
    x = ((x - x.mean(axis=0)) / x.std(axis=0).clip(1e-6)).clip(-10, 10)
    return PCA(60, svd_solver="randomized", random_state=0).fit_transform(x), everyone.sample


@pytest.mark.parametrize("n_donors", [2, 3, 4])
def test_untreated_donors_are_not_called(monocytes, n_donors):
    if n_donors == 4:
        arms = [((0, *c), sorted({*range(1, 8)} - {*c})) for c in combinations(range(1, 8), 3)]
    else:
        orders = np.random.default_rng(0).permuted(np.tile(np.arange(8), (60, 1)), axis=1)
        arms = [(order[:n_donors], order[n_donors : 2 * n_donors]) for order in orders]
    embedding, donor = monocytes
    n_called = 0
    for case_donors, control_donors in arms:
        kept = np.isin(donor, [*case_donors, *control_donors])
        design = Design(np.isin(donor[kept], case_donors), donor[kept])
        n_called += effect_test(embedding[kept], design).p_value <= 0.05
    assert n_called <= 3


@pytest.mark.parametrize("cell_type", ["CD14 Mono", "CD4 Naive T", "B"])
def test_interferon_is_called(shared, cell_type):
    case = cases.interferon(shared, cell_type)
    assert case.run().called[case.is_case].mean() >= 0.95


@pytest.mark.parametrize("controls", [(2, 3), (0, 1)], ids=["unpaired", "paired"])
def test_interferon_is_found_with_two_samples_an_arm(shared, controls):
    case = cases.interferon(shared, "CD14 Mono", (0, 1), controls)
    assert case.run().called[case.is_case].mean() >= 0.95


def test_memory_cells_are_counted_across_a_hundred_donors(shared):
    outcomes = [cases.memory_in_cases(shared, seed).run() for seed in range(3)]
    assert 0.14 <= np.mean([outcome.row["fraction"] for outcome in outcomes]) <= 0.27


def test_a_small_population_is_found_as_well_as_by_two_means(shared):
    case = cases.few_stimulated(shared, 0, by_donor=False)
    published = f1(case.run(binarize="kmeans", call="always").called, case.truth)
    assert f1(case.run().called, case.truth) >= max(0.9, published - 0.02)


def test_the_liver_clock_is_found_with_three_mice_a_time(shared):
    assert cases.liver(shared, "ZT00", "ZT12").run().row["p_value"] <= 0.05
