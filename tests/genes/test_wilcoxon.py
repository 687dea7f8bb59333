import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy import sparse, stats

from cellsieve.compute import Location, Threads
from cellsieve.matrix import Context, Scratch, as_source
from cellsieve.matrix.strips import wilcoxon_scores
from cellsieve.stats import wilcoxon


def rank_sum_scores(x, labels):
    return stats.ranksums(x[labels], x[~labels]).statistic


@settings(max_examples=40)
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


def test_tie_correction_equals_the_mann_whitney_test():
    rng = np.random.default_rng(1)
    labels = rng.random(300) < 0.3
    x = rng.poisson(0.6 + np.outer(labels, np.linspace(0, 0.6, 40)))
    expected = stats.mannwhitneyu(x[labels], x[~labels], use_continuity=False).pvalue
    scores = wilcoxon.rank_genes(x).scores(labels, tie_correct=True)
    np.testing.assert_allclose(wilcoxon.two_sided(scores), expected, rtol=1e-9)
    n_found = (stats.false_discovery_control(expected) < 0.05).sum()
    assert wilcoxon.count_discoveries(scores) == n_found > 0


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_strips_on_disk_give_the_scores_of_the_whole_matrix(container, tmp_path):
    rng = np.random.default_rng(2)
    x, labels = rng.poisson(0.5, (200, 30)).astype(np.float32), rng.random((200, 4)) < 0.4
    source, scratch = as_source(container(x)), Scratch(Location.of(tmp_path))
    scores = wilcoxon_scores(source, labels, Context(Threads(2, block_bytes=4000), scratch=scratch))
    np.testing.assert_allclose(scores, [rank_sum_scores(x, each) for each in labels.T], atol=1e-5)
