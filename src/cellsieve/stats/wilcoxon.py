"""The Wilcoxon rank-sum test, for many labellings of the same cells at the price of one."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse, special

# Values ranked in one go: the temporaries then stay in the processor's cache.
_BATCH_VALUES = 1 << 17
# Above this share of non-zero values, a dense product is the faster one.
_DENSE_SHARE = 0.5
# Labels turned into floats in one go: 128 MB.
_MAX_LABELS = 1 << 24


@dataclass(frozen=True)
class GeneRanks:
    """Each gene's ranks over a set of cells.

    Attributes
    ----------
    above_zero
        Genes × cells: a value's rank minus the rank that zero has in its gene. Zeros stay zero.
    tie_factor
        For each gene, the share of the rank sum's variance that its ties leave.
    """

    above_zero: Any
    tie_factor: NDArray[np.float64]

    def scores(
        self, labels: NDArray[np.bool_], *, tie_correct: bool = False
    ) -> NDArray[np.float64]:
        """Test the labelled cells against the rest, as `scanpy.tl.rank_genes_groups` does.

        Parameters
        ----------
        labels
            One boolean a cell, or cells × labellings.
        tie_correct
            Allow for ties in the variance. Off by default, as in scanpy.

        Returns
        -------
        z-scores: one a gene, or labellings × genes. A labelling with an empty side scores 0.
        """
        n_cells = len(labels)
        chosen = labels.reshape(n_cells, -1)
        parts = np.array_split(chosen, -(-chosen.size // _MAX_LABELS), axis=1)
        sums = np.hstack([self.above_zero @ part.astype(np.float64, order="C") for part in parts])
        # In floats: the product of three counts overflows past 3.3 million cells.
        n_chosen = chosen.sum(axis=0, dtype=np.float64)[:, None]
        excess = sums.T - n_chosen * self.above_zero.sum(axis=1) / n_cells
        variance = n_chosen * (n_cells - n_chosen) * (n_cells + 1) / 12
        spread = np.sqrt(variance * self.tie_factor if tie_correct else variance)
        scores = np.divide(excess, spread, out=np.zeros_like(excess), where=spread > 0)
        return scores if labels.ndim > 1 else scores[0]  # type: ignore[no-any-return]


def rank_genes(x: Any) -> GeneRanks:
    """Rank every gene of a cells × genes matrix, dense or sparse, with all its zeros as one tie.

    The matrix is not changed. Genes are independent, so it may be any strip of genes.
    """
    by_gene = sparse.csc_array(x, copy=True)
    by_gene.sum_duplicates()
    by_gene.eliminate_zeros()
    n_cells, n_genes = by_gene.shape
    starts = by_gene.indptr.astype(np.int64)
    ranks, ties = np.empty(by_gene.nnz), np.empty(n_genes)
    cuts = np.searchsorted(starts, np.arange(0, by_gene.nnz, _BATCH_VALUES))
    for first, last in pairwise(np.unique([0, *cuts, n_genes])):
        span = slice(starts[first], starts[last])
        ranks[span], ties[first:last] = _rank_batch(
            by_gene.data[span], starts[first : last + 1] - starts[first], n_cells
        )
    above_zero = sparse.csr_array((ranks, by_gene.indices, by_gene.indptr), (n_genes, n_cells))
    if by_gene.nnz > _DENSE_SHARE * n_cells * n_genes:
        above_zero = above_zero.toarray()
    return GeneRanks(above_zero, 1 - ties / max(float(n_cells) ** 3 - n_cells, 1))


def _rank_batch(
    values: NDArray[Any], starts: NDArray[np.int64], n_cells: int
) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Rank the non-zero values of consecutive genes; also sum t³ − t over each gene's ties."""
    order = np.empty(len(values), dtype=np.int64)
    for start, stop in pairwise(starts.tolist()):
        np.add(values[start:stop].argsort(), start, out=order[start:stop])
    ordered = values[order]

    opens_tie = np.ones(len(values) + 1, dtype=bool)
    np.not_equal(ordered[1:], ordered[:-1], out=opens_tie[1:-1])
    opens_tie[starts] = True
    edges = np.flatnonzero(opens_tie)
    size = np.diff(edges)
    n_genes = len(starts) - 1
    gene = np.repeat(np.arange(n_genes), np.diff(np.searchsorted(edges, starts)))

    negative = ordered[edges[:-1]] < 0
    n_zero = (n_cells - np.diff(starts)).astype(np.float64)
    first_positive = starts[:-1] + np.bincount(gene, size * negative, n_genes)
    # The zeros sit between the negative and the positive values, and their rank is the origin.
    rank = edges[:-1] + size / 2 - first_positive[gene] + n_zero[gene] * (0.5 - negative)

    ranks = np.empty(len(values))
    ranks[order] = np.repeat(rank, size)
    return ranks, np.bincount(gene, size * (size * size - 1.0), n_genes) + n_zero**3 - n_zero


def two_sided(scores: NDArray[np.float64]) -> NDArray[np.float64]:
    """Turn z-scores into two-sided p-values."""
    return np.asarray(2 * special.ndtr(-np.abs(scores)))


def benjamini_hochberg(p_values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Adjust p-values for false discoveries along the last axis."""
    from scipy.stats import false_discovery_control

    return np.asarray(false_discovery_control(p_values, axis=-1)).reshape(p_values.shape)


def count_discoveries(scores: NDArray[np.float64], alpha: float = 0.05) -> NDArray[np.int64]:
    """Count each labelling's genes with an adjusted p-value under `alpha`.

    `scores` is labellings × genes and must hold all genes: join the strips first.
    """
    return np.asarray((benjamini_hochberg(two_sided(scores)) < alpha).sum(axis=-1))
