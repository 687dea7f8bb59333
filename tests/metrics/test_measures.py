from math import comb

import anndata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist

import cellsieve as cs
from cellsieve import metrics
from cellsieve.kernels import Mapping

LABELS = np.arange(300) % 3
NOISE = np.random.default_rng(0).normal(size=(300, 4))
POINTS = NOISE + LABELS[:, None]


def test_lisi_equals_harmonypy():
    # From compute_lisi of harmonypy 0.0.10 on these points.
    first, median = [1.91236, 2.0246, 1.72401, 1.08117, 2.07105, 1.29351], 1.714708
    assert metrics.lisi(POINTS, LABELS)[:6] == pytest.approx(first, abs=1e-4)
    assert metrics.ilisi(POINTS, LABELS) == pytest.approx((median - 1) / 2, abs=1e-4)
    assert metrics.clisi(POINTS, LABELS) == pytest.approx((3 - median) / 2, abs=1e-4)


def test_lisi_spans_its_range_in_any_units():
    assert metrics.ilisi(1e-6 * NOISE, LABELS) > 0.85
    assert metrics.clisi(1e6 * (NOISE + 50 * LABELS[:, None]), LABELS) == pytest.approx(1)
    assert np.isfinite(metrics.lisi(np.zeros((300, 2)), LABELS)).all()


def test_silhouette_follows_its_definition():
    own = LABELS[:, None] == np.arange(3)
    means = cdist(POINTS, POINTS) @ own / (100 - own)
    inside, outside = means[own], np.where(own, np.inf, means).min(axis=1)
    expected = np.mean((outside - inside) / np.maximum(inside, outside))
    assert metrics.silhouette(POINTS, LABELS) == pytest.approx(expected)
    assert metrics.silhouette(POINTS, LABELS, n_cells=150) == pytest.approx(expected, abs=0.05)


def test_ari_and_nmi_follow_their_definitions():
    clusters = np.where(POINTS[:, 0] > 1, "high", "low")
    table = pd.crosstab(clusters, LABELS).to_numpy()
    parts = table.ravel(), table.sum(axis=0), table.sum(axis=1)
    both, one, other = (sum(comb(n, 2) for n in part) for part in parts)
    chance = one * other / comb(300, 2)
    assert metrics.ari(clusters, LABELS) == pytest.approx(
        (both - chance) / ((one + other) / 2 - chance)
    )
    joint, one, other = map(stats.entropy, parts)
    assert metrics.nmi(clusters, LABELS) == pytest.approx(2 * (one + other - joint) / (one + other))


@pytest.mark.parametrize("as_labels", [True, False])
def test_pc_regression_weights_each_components_r2_by_its_variance(as_labels):
    left, sizes, _ = np.linalg.svd(POINTS - POINTS.mean(axis=0), full_matrices=False)
    design = np.eye(3)[LABELS] if as_labels else np.column_stack([np.ones(300), LABELS])
    r2 = 1 - np.linalg.lstsq(design, left[:, :2])[1]
    covariate = pd.Categorical(LABELS) if as_labels else LABELS
    found = metrics.pc_regression(sparse.csr_array(POINTS), covariate, n_pcs=2)
    assert found == pytest.approx(np.average(r2, weights=sizes[:2] ** 2), abs=1e-5)


def test_leiden_finds_planted_clusters_and_repeats():
    points = NOISE + 20 * LABELS[:, None]
    assert metrics.ari(metrics.leiden(points, resolution=0.2), LABELS) == 1
    assert metrics.leiden(NOISE).tolist() == metrics.leiden(NOISE).tolist()


def test_a_cluster_is_informative_above_the_threshold_and_from_twenty_cells():
    clusters = ["pure"] * 20 + ["at threshold"] * 20 + ["small"] * 19
    labels = ["T"] * 12 + ["B"] * 8 + ["B"] * 11 + ["T"] * 9 + ["B"] * 19
    table = metrics.cluster_purity(clusters, labels).loc[["pure", "at threshold", "small"]]
    assert table.to_dict("list") == {
        "n_cells": [20, 20, 19],
        "label": ["T", "B", "B"],
        "purity": [0.6, 0.55, 1.0],
        "informative": [True, False, False],
    }


def test_marker_recovery():
    found = metrics.marker_recovery(["A", "b", "B", "X"], ["A", "B", "C", "D"])
    assert found == pytest.approx((1 / 2, 2 / 3, 4 / 7))
    assert metrics.marker_recovery([], ["A"]) == (0, 0, 0)


def test_filtering_takes_the_cycle_genes_out_of_the_most_variable(adata):
    cycle = adata.var_names[adata.var["cycle_gene"]]
    cs.sift(adata, Mapping("pseudotime"), source=np.arange(450) < 400)
    top = adata.var_names[np.argsort(-adata.layers["sift"][:400].var(axis=0))[:30]]
    after = metrics.variable_gene_overlap(adata, cycle, layer="sift", n_top=30)
    assert set(after.genes) == set(top) & set(cycle)
    assert len(after.genes) < len(metrics.variable_gene_overlap(adata, cycle, n_top=30).genes)
    with pytest.raises(cs.InputError, match="pseudocount=True"):
        metrics.variable_gene_overlap(adata, cycle, layer="sift", n_top=30, flavor="cell_ranger")


def test_the_papers_variable_genes_are_scanpys(adata):
    import scanpy

    counts = adata.X.toarray()
    logged = anndata.AnnData(np.log1p(1e4 * counts / counts.sum(axis=1, keepdims=True)))
    scanpy.pp.highly_variable_genes(logged, n_top_genes=30, flavor="cell_ranger")
    found = metrics.variable_gene_overlap(adata, adata.var_names, n_top=30, flavor="cell_ranger")
    assert set(found.genes) == set(adata.var_names[logged.var["highly_variable"]])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: metrics.ilisi(POINTS, LABELS[:10]), "10 values, but there are 300 cells"),
        (lambda: metrics.ilisi(POINTS, np.zeros(300)), "two or more groups"),
        (lambda: metrics.ilisi(POINTS, "phase"), "one value for each cell"),
        (lambda: metrics.ilisi("X_pca", LABELS), "must be an array"),
        (lambda: metrics.lisi(POINTS[:60], LABELS[:60]), r"\(20 here\)"),
        (lambda: metrics.silhouette(POINTS * np.nan, LABELS), "outside source="),
        (lambda: metrics.ari(["a", None], ["a", "b"]), "missing for 1 cell"),
        (lambda: metrics.cluster_purity(LABELS, LABELS, threshold=55), "share below 1"),
        (lambda: metrics.marker_recovery(["A"], []), "truth is empty"),
    ],
)
def test_bad_input_is_explained(call, message):
    with pytest.raises(cs.InputError, match=message):
        call()


def test_ilisi_of_a_sample_is_near_that_of_all_cells(monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=1500)
    points = rng.normal(size=(1500, 8)) + 0.4 * labels[:, None]
    whole = np.median(cs.metrics.lisi(points, labels)) - 1
    monkeypatch.setattr("cellsieve.metrics.mixing._CELLS_IN_A_MEDIAN", 500)
    assert cs.metrics.ilisi(points, labels) == pytest.approx(whole, abs=0.04)
