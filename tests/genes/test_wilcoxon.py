import anndata as ad
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats

from cellsieve.genes import wilcoxon


def rank_sum_scores(x, labels):
    return stats.ranksums(x[labels], x[~labels]).statistic


@settings(max_examples=40, deadline=None)
@given(
    x=arrays(np.float32, (9, 4), elements=st.sampled_from([-2, -0.5, 0, 0, 0, 0.5, 1, 3])),
    container=st.sampled_from([np.asarray, sparse.csr_matrix, sparse.csc_array]),
)
def test_ties_zeros_and_negative_values_rank_as_in_scipy(x, container):
    labels = np.arange(9) % 3 == 0
    ranks = wilcoxon.rank_genes(container(x))
    np.testing.assert_allclose(ranks.scores(labels), rank_sum_scores(x, labels), atol=1e-6)
    ties = [stats.tiecorrect(stats.rankdata(column)) for column in x.T]
    np.testing.assert_allclose(ranks.tie_factor, ties, atol=1e-12)


def test_many_labellings_over_several_batches():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 300)).round(1) * (rng.random((1500, 300)) < 0.4)
    x[:, [0, 150, 299]] = 0
    labels = rng.random((1500, 3)) < [0.05, 0.5, 0.9]
    expected = [rank_sum_scores(x, column) for column in labels.T]
    scores = wilcoxon.rank_genes(sparse.csr_array(x)).scores(labels)
    np.testing.assert_allclose(scores, expected, atol=1e-9)


def test_stored_zeros_join_the_tie_and_the_input_is_untouched():
    x = sparse.csc_array(([0.0, 2.0, 1.0], [0, 1, 3], [0, 3]), shape=(5, 1))
    labels = np.array([True, True, False, False, False])
    scores = wilcoxon.rank_genes(x).scores(labels)
    np.testing.assert_allclose(scores, rank_sum_scores(x.toarray(), labels))
    assert x.data.tolist() == [0, 2, 1]


def test_a_labelling_with_an_empty_side_finds_nothing():
    ranks = wilcoxon.rank_genes(np.arange(12).reshape(6, 2))
    scores = ranks.scores(np.array([[True, False]] * 6))
    assert not scores.any()
    assert wilcoxon.count_discoveries(scores).tolist() == [0, 0]


@pytest.mark.parametrize("tie_correct", [False, True])
def test_equal_to_scanpy(tie_correct):
    import scanpy as sc

    rng = np.random.default_rng(1)
    labels = rng.random(300) < 0.3
    x = np.log1p(rng.poisson(0.6 + np.outer(labels, np.linspace(0, 0.6, 40)))).astype(np.float32)
    adata = ad.AnnData(sparse.csr_matrix(x))
    adata.obs["label"] = pd.Categorical(np.where(labels, "in", "out"))
    sc.tl.rank_genes_groups(adata, "label", method="wilcoxon", tie_correct=tie_correct)
    expected = sc.get.rank_genes_groups_df(adata, "in").set_index("names").loc[adata.var_names]

    scores = wilcoxon.rank_genes(adata.X).scores(labels, tie_correct=tie_correct)
    np.testing.assert_allclose(scores, expected["scores"], rtol=1e-5)
    adjusted = wilcoxon.benjamini_hochberg(wilcoxon.two_sided(scores))
    np.testing.assert_allclose(adjusted, expected["pvals_adj"], rtol=1e-6)
    assert wilcoxon.count_discoveries(scores) == (expected["pvals_adj"] < 0.05).sum() > 0
