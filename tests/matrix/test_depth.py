import numpy as np
import pytest
from scipy import sparse, stats

from cellsieve.matrix.depth import Depths, thin
from cellsieve.matrix.value_range import ValueRange

COUNTS = np.random.default_rng(0).poisson(np.geomspace(0.1, 200, 60), (400, 60)).astype("f4")
TOTALS = COUNTS.sum(axis=1, keepdims=True)


def depths_of(values):
    return Depths.of(values, ValueRange.of(values), "auto")


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("target", "base"), [(1e4, np.e), (731.5, np.e), (1e6, 2), (TOTALS, 10)])
def test_counts_are_recovered_from_their_logs(layout, target, base):
    logs = (np.log1p(COUNTS / TOTALS * target) / np.log(base)).astype("f4")
    found = depths_of(layout(logs))
    np.testing.assert_allclose(found.total, TOTALS[:, 0])
    np.testing.assert_array_equal(found.n_genes, (COUNTS > 0).sum(axis=1))


def test_other_values_have_no_counts():
    assert not depths_of(np.random.default_rng(0).random((50, 60))).has_counts
    assert not depths_of(COUNTS - 0.5).has_counts


def test_thinning_is_binomial_however_the_matrix_is_cut():
    logs, depths = np.log1p(COUNTS / TOTALS * 1e4), depths_of(COUNTS)
    keep, cells, genes = np.where(np.arange(400) < 300, 0.4, 1), np.arange(400), np.arange(60)
    thinned = thin(logs, depths, keep, cells, genes)
    np.testing.assert_array_equal(thinned[300:], logs[300:])
    kept, trials = (np.expm1(thinned) * TOTALS * 0.4 / 1e4)[:300], COUNTS[:300]
    np.testing.assert_allclose(kept, kept.round(), atol=1e-3)
    z = ((kept - 0.4 * trials) / np.sqrt(0.24 * trials.clip(1)))[trials > 0]
    assert stats.ttest_1samp(z, 0).pvalue > 1e-3
    assert z.std() == pytest.approx(1, abs=0.03)

    strip = sparse.csc_array(logs[100:, 20:])
    part = thin(strip, depths[100:], keep[100:], cells[100:], genes[20:])
    np.testing.assert_array_equal(part.toarray(), thinned[100:, 20:])


@pytest.mark.parametrize("target", [0.01, 1, 1e6])
def test_thinning_draws_the_same_counts_on_any_scale(target):
    def kept(target):
        logs = np.log1p(COUNTS / TOTALS * target, dtype="f4")
        thinned = thin(logs, depths_of(logs), np.full(400, 0.5), np.arange(400), np.arange(60))
        return np.expm1(thinned) * TOTALS * 0.5 / target

    np.testing.assert_allclose(kept(target), kept(1e4), atol=0.01)


def test_cells_of_ten_thousand_counts_are_normalised_in_a_block_of_their_own():
    counts = np.array([[6000, 4000], [30, 10]], "f4")
    logs, depths = np.log1p(counts / counts.sum(axis=1, keepdims=True) * 1e4), depths_of(counts)
    thinned = thin(logs[:1], depths[:1], np.array([0.5]), np.arange(1), np.arange(2))
    assert np.expm1(thinned).sum() == pytest.approx(1e4, rel=0.05)
