import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from cellsieve.labeling.fraction import affected_fraction
from cellsieve.labeling.split import split_scores
from cellsieve.results.design import Design
from cellsieve.stats.intervals import share_interval
from tests.calibrated.simulate import f1, study


def along_the_effect(seed, **options):
    """Simulate one component, turned so that affected cells are high: the ideal score's logit."""
    planted = study(seed, n_components=1, donor_sd=options.pop("donor_sd", 0.1), **options)
    x = planted.embedding[:, 0].astype(np.float64) / 2
    if planted.affected.any() and x[planted.affected].mean() < x[~planted.design.is_case].mean():
        x = -x
    return x, planted.design, planted.affected


@pytest.mark.parametrize("fraction", [0.02, 0.3, 0.9, 1])
def test_separate_populations_are_counted_and_labelled(fraction):
    x, design, affected = along_the_effect(0, fraction=fraction, shift=7, cells=300)
    scores = expit(x - 3)
    split = split_scores(scores, design)
    assert split.fraction == pytest.approx(affected[design.is_case].mean(), abs=0.004)
    assert not split.is_lower_bound
    called = design.is_case & (scores.astype(np.float32) >= split.threshold)
    assert f1(called, affected) > 0.95
    assert called.sum() == round(split.fraction * design.is_case.sum())


def test_overlapping_populations_give_a_lower_bound():
    x, design, _ = along_the_effect(0, fraction=0.5, shift=1.5, cells=1000, donor_sd=0)
    split = split_scores(expit(x), design)
    assert split.is_lower_bound
    assert 0.35 < split.fraction < 0.5


def test_a_weak_state_is_not_lost_behind_a_strong_one():
    rng = np.random.default_rng(0)
    shifts = np.repeat([0, 0, 3, 10], [4000, 2000, 800, 1200])
    found = affected_fraction(rng.normal(shifts), Design(np.arange(8000) >= 4000))
    assert found.value == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize(
    "options",
    [
        {"samples": (10, 10), "cells": 60},
        {"samples": (3, 3), "size_sd": 1},
        {"samples": (6, 6), "paired": True, "tail_freedom": 4},
    ],
    ids=str,
)
def test_the_interval_covers_a_fraction_that_varies_by_donor(options):
    runs = (along_the_effect(s, fraction=0.3, fraction_spread=15, **options) for s in range(500))
    found = [affected_fraction(x, design) for x, design, _ in runs]
    assert 0.92 <= np.mean([f.low <= 0.3 <= f.high for f in found]) <= 0.99


def test_with_cells_as_replicates_the_interval_is_wilsons():
    values = (np.arange(200) < 30).astype(float)
    found = share_interval(values, np.full(200, 1 / 200), None)
    expected = stats.binomtest(30, 200).proportion_ci(method="wilson")
    assert (found.low, found.high) == pytest.approx(expected)


def test_a_lone_sample_borrows_the_spread_of_the_controls():
    covered = []
    for seed in range(60):
        x, design, _ = along_the_effect(seed, samples=(8, 1), donor_sd=0.25, cells=300)
        covered.append(affected_fraction(x, design).low == 0)
    assert np.mean(covered) > 0.88


def test_controls_are_matched_to_the_strata_of_the_cases():
    rng = np.random.default_rng(0)
    stratum = np.repeat([0, 1, 1], 3000)
    x = rng.normal(size=9000) * np.where(stratum, 3, 0.3)
    assert affected_fraction(x, Design(np.arange(9000) >= 6000, stratum=stratum)).value < 0.03


def test_tied_scores_are_labelled_together():
    scores = np.repeat([0.0, 0.0, 1.0], [100, 70, 30])
    split = split_scores(scores, Design(np.arange(200) >= 100))
    assert (split.fraction, split.threshold) == (pytest.approx(0.3), 1.0)


@pytest.mark.parametrize(
    ("options", "shape"),
    [
        ({"fraction": 0.5, "shift": 5}, "two states"),
        ({"fraction": 0.3, "shift": 5, "tail_freedom": 4}, "two states"),
        ({"fraction": 1, "graded": True}, "continuum"),
        ({"fraction": 1, "graded": True, "tail_freedom": 4}, "continuum"),
        ({"fraction": 1, "shift": 3}, "one state"),
        ({"fraction": 0}, "unclear"),
    ],
)
def test_two_states_are_told_from_a_continuum(options, shape):
    runs = (along_the_effect(seed, **options) for seed in range(8))
    named = [split_scores(expit(x - 2), design).shape for x, design, _ in runs]
    assert named.count(shape) >= 6
    assert set(named) <= {shape, "unclear"}
