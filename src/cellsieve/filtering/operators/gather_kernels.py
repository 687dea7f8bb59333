"""The compiled loops that add up rows, apart so that numba is imported only when needed."""

from typing import Any

import numpy as np

from ...compute import compiled
from ...matrix import Matrix
from ...matrix import vectors as v

# Rows and columns whose sums fit the registers of AVX2.
_TEAM, _LANES = 6, 16


def add_sparse_product(result: Any, weights: Matrix, values: Matrix) -> None:
    """Add the product of two CSR matrices to a dense `result`."""
    # Unsigned indices spare a test for negative ones in the inner loop.
    parts = [
        (each.data, each.indices.view(f"u{each.indices.itemsize}"), each.indptr)
        for each in (weights, values)
    ]
    _add_rows(result, *parts[0], *parts[1])


@compiled(fastmath=True)
def _add_rows(
    result: Any, weights: Any, cells: Any, row_starts: Any, data: Any, genes: Any, cell_starts: Any
) -> None:
    for row in range(len(result)):
        total = result[row]
        for edge in range(row_starts[row], row_starts[row + 1]):
            weight, cell = weights[edge], np.int64(cells[edge])
            for entry in range(np.uint64(cell_starts[cell]), np.uint64(cell_starts[cell + 1])):
                total[genes[entry]] += weight * data[entry]


def add_to_rows(result: Any, rows: Any, weights: Any, table: Any, is_needed: Any) -> None:
    """Do `result[rows] += weights @ table`, in float32 and for distinct rows.

    Other weights than those in `is_needed` may be skipped, where adjacent rows need the same few.
    """
    if whole := table.shape[1] - table.shape[1] % _LANES:
        needed = np.logical_or.reduceat(is_needed, np.arange(0, len(rows), _TEAM))
        spans = np.column_stack([needed.argmax(1), len(table) - needed[:, ::-1].argmax(1)])
        teams = np.zeros((len(spans), _TEAM, len(table)), np.float32)
        teams.reshape(-1, len(table))[: len(rows)] = weights
        _add_teams(result, rows, teams, spans.astype(np.uint64), np.ascontiguousarray(table))
    result[rows, whole:] += weights @ table[:, whole:]


@compiled
def _add_teams(result: Any, rows: Any, teams: Any, spans: Any, table: Any) -> None:
    """A team's rows share each load of the table, and go from registers straight into `result`."""
    width = table.shape[1]
    for team, w in enumerate(teams):
        own = rows[team * _TEAM : (team + 1) * _TEAM]
        for column in range(0, width - _LANES + 1, _LANES):
            a = b = c = d = e = f = v.zeros(result, _LANES)
            for term in range(spans[team, 0], spans[team, 1]):
                place = np.int64(term) * width + column
                v.prefetch(table, place + 4 * _LANES)  # Too many rows for the processor to follow.
                x = v.load(table, place, _LANES)
                a, b, c = a + x * w[0, term], b + x * w[1, term], c + x * w[2, term]
                d, e, f = d + x * w[3, term], e + x * w[4, term], f + x * w[5, term]
            for member, total in (0, a), (1, b), (2, c), (3, d), (4, e), (5, f):
                if member < len(own):
                    v.add(result, own[member] * width + column, total)
