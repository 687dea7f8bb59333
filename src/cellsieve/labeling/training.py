"""The cells that a fit learns from: few enough to hold in memory, and kept sparse."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import row_blocks
from ..decomposition import Scaled, Scaling
from ..matrix import Context, Matrix, Source, dense, map_rows, stack_rows, times
from ..results import Design
from ..stats import Floats, combine_codes, shuffled_ranks
from .comparisons import Rows

MAX_CELLS = 6000
_MIN_CELLS = 3000
_MAX_ENTRIES = 8_000_000
_MAX_GENES = 8000
_MIN_DETECTED_SHARE, _MIN_DETECTED_CELLS = 0.005, 3
# Past this many times the other arm, more cells of an arm add nothing to learn or test.
_MAX_IMBALANCE = 4


@dataclass(frozen=True, eq=False)
class TrainingCells:
    """A random part of a fit's cells.

    `compared` marks the cells that are tested and serve as the reference, and `rows` are drawn
    from those without regard to the arms: so what is learnt without labels treats both alike.
    """

    source: Source
    compared: NDArray[np.bool_]
    rows: Rows
    #: Those rows × `columns`. Genes are scaled and clipped, but not centred.
    x: Matrix
    columns: Rows
    scaling: Scaling | None
    #: Those rows as they were read, on all genes.
    unscaled: Matrix
    #: The share of cells in which each column is not zero.
    detected: Floats

    @classmethod
    def draw(
        cls, source: Source, design: Design, ctx: Context, *, genes_per_cell: float | None
    ) -> Self:
        """Read the cells. `genes_per_cell` is None for an embedding, which is used as it is."""
        rng = np.random.default_rng(ctx.seed)
        compared = _balanced(design, rng)
        most = np.clip(_MAX_ENTRIES // max(genes_per_cell or 1, 1), _MIN_CELLS, MAX_CELLS)
        rows = np.sort(rng.permutation(np.flatnonzero(compared))[: int(most)])
        blocks = row_blocks(len(rows), source.row_bytes()[rows], ctx.executor)
        parts = ctx.executor.map(source.take, [rows[b.rows] for b in blocks], label="Reading cells")
        x = stack_rows(list(parts))
        if genes_per_cell is None:
            x = dense(x) - dense(x).mean(axis=0, dtype=np.float64).astype(np.float32)
            columns = np.flatnonzero(np.ptp(x, axis=0))
            return cls(
                source, compared, rows, x[:, columns], columns, None, x, np.ones(len(columns))
            )
        if not sparse.issparse(x) and 2 * np.count_nonzero(x) < x.size:
            x = sparse.csr_array(x)
        return cls._of_genes(source, compared, rows, x)

    @classmethod
    def _of_genes(cls, source: Source, compared: Any, rows: Rows, x: Matrix) -> Self:
        is_sparse = sparse.issparse(x)
        n_detected = x.count_nonzero(axis=0) if is_sparse else np.count_nonzero(x, axis=0)
        scaling = Scaling.of(x)
        least = max(_MIN_DETECTED_CELLS, _MIN_DETECTED_SHARE * len(rows))
        usable = scaling.varying[n_detected[scaling.varying] >= least]
        # Where nothing is zero, as after a filter, the most variable genes come first.
        best = np.lexsort((scaling.inverse_sd[usable], -n_detected[usable]))[:_MAX_GENES]
        columns = np.sort(usable[best])
        scaled = scaling.apply(x)[:, columns]
        detected = n_detected[columns] / len(rows)
        return cls(source, compared, rows, scaled, columns, scaling, x, detected)

    def extend(self, scores: NDArray[Any], weights: Any, ctx: Context) -> NDArray[np.float32]:
        """Give all cells `x @ weights`, but the training cells their own `scores`."""
        if len(self.rows) == self.source.shape[0]:
            return scores.astype(np.float32)
        padded = np.zeros((self.source.shape[1], weights.shape[1]), np.float32)
        padded[self.columns] = weights
        source = self.source if self.scaling is None else Scaled(self.source, self.scaling)
        found = map_rows(source, _times, ctx, padded, width=weights.shape[1], label="Scoring cells")
        if self.scaling is None:
            found -= found[self.rows].mean(axis=0, dtype=np.float64).astype(np.float32)
        found[self.rows] = scores
        return found


def _times(block: Matrix, weights: Any) -> tuple[Any]:
    return (times(block, weights),)


def _balanced(design: Design, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Thin an arm that is many times the other, its largest samples first."""
    compared = np.ones(len(design), dtype=bool)
    for arm in design.is_case, ~design.is_case:
        most = max(_MAX_IMBALANCE * int((~arm).sum()), _MIN_CELLS)
        if arm.sum() > most:
            kind = combine_codes(design.strata, design.donors if design.has_samples else arm)
            turn = shuffled_ranks(kind[arm], rng) + rng.random(arm.sum())
            compared[arm] = (turn <= np.sort(turn)[most - 1]) | (turn < 1)
    return compared
