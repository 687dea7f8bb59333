"""What goes to every worker must not grow with an atlas's cells."""

import pickle

import numpy as np
from scipy import sparse

from cellsieve.compute import Location, Threads
from cellsieve.matrix import Context, Expression, MemorySource, Scratch, cache_in_order, map_rows

N_CELLS = 50_000
COUNTS = sparse.random_array((N_CELLS, 5), density=0.5, format="csr", dtype="f4", rng=0)


class Weighing(Threads):
    def map(self, function, items, **options):
        self.n_bytes = len(pickle.dumps(function))
        return super().map(function, items, **options)


def weighted_totals(block, weights):
    return (block.sum(axis=1)[:, None] * weights,)


def test_a_block_takes_along_its_own_part_of_each_source(tmp_path):
    rng, executor = np.random.default_rng(0), Weighing(block_bytes=200_000)
    ctx = Context(executor, scratch=Scratch(Location.of(tmp_path)))
    regrouped = cache_in_order(MemorySource(COUNTS), ctx, rng.integers(3, size=N_CELLS))
    weights = rng.random((N_CELLS, 1))
    found = map_rows(regrouped, weighted_totals, ctx, MemorySource(weights), width=1, label="")
    np.testing.assert_allclose(found, COUNTS.toarray().sum(axis=1)[:, None] * weights, 1e-5)
    assert executor.n_bytes < N_CELLS / 10


def test_chosen_rows_travel_in_a_byte_or_two_each():
    every = Expression(MemorySource(COUNTS), False)
    rows = np.delete(np.arange(N_CELLS), slice(7, 300))
    sent = pickle.dumps(every.select(rows=rows))
    assert len(sent) - len(pickle.dumps(every)) < 2.1 * N_CELLS
    np.testing.assert_array_equal(pickle.loads(sent).rows, rows)
