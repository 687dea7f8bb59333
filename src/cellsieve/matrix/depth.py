"""Each cell's sequencing depth, from counts or from their logs, and thinning to a lower one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .expression import COUNTS_PER_CELL
from .sources import Matrix, Rows
from .value_range import Normalize, ValueRange

# With fewer cells than this share showing whole counts, the logs are of something else.
_MIN_RECOVERED = 0.9
_QUANTILES = np.linspace(0.1, 0.9, 9)


@dataclass(frozen=True, eq=False)
class Depths:
    """One value a cell. `total` is NaN where the counts behind the values cannot be told.

    A count `c` is read as `log1p(c * unit) / log_base`, so `log_base` is 1 for natural logs.
    """

    n_genes: NDArray[np.int32]
    total: NDArray[np.float32]
    unit: NDArray[np.float32]
    log_base: NDArray[np.float32]

    @classmethod
    def of(cls, stored: Matrix, values: ValueRange, normalize: Normalize) -> Self:
        """Measure a block of stored values."""
        from .depth_kernels import recover_counts

        is_sparse = sparse.issparse(stored)
        n_genes = stored.count_nonzero(axis=1) if is_sparse else np.count_nonzero(stored, axis=1)
        total, unit, log_base = np.full((3, stored.shape[0]), np.nan, np.float32)
        if values.are_counts(normalize):
            total[:], log_base[:] = stored.sum(axis=1, dtype=np.float64), 1
            unit[:] = COUNTS_PER_CELL / np.where(total > 0, total, 1)
        elif not (values.signed or values.whole):
            rows = sparse.csr_array(stored, dtype=np.float32)
            recover_counts(rows.data, rows.indptr.astype(np.int64), total, unit, log_base)
        return cls(n_genes.astype(np.int32), total, unit, log_base)

    @classmethod
    def stack(cls, parts: Sequence["Depths"]) -> Self:
        """Join the depths of consecutive blocks."""
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def __getitem__(self, rows: Any) -> "Depths":
        return Depths(*(values[rows] for values in vars(self).values()))

    @property
    def has_counts(self) -> bool:
        """Whether the counts are known, so that cells can be thinned."""
        return bool(np.isfinite(self.total).mean() >= _MIN_RECOVERED)


def thin(
    values: Matrix, depths: Depths, keep: NDArray[Any], cells: Rows, genes: Rows, seed: int
) -> Matrix:
    """Keep each count of log-normalised cells × genes with its cell's probability `keep`.

    The result is normalised to the new depth, in the layout of `values`. A draw depends only on
    `seed` and on the numbers that `cells` and `genes` give its row and column, so any cutting into
    blocks gives the same result.
    """
    from .depth_kernels import thin_entries

    rows = sparse.csr_array(values, dtype=np.float32, copy=True)
    keep = np.where(np.isfinite(depths.total), keep, 1).astype(np.float64)
    indptr, cells, genes = (part.astype(np.int64) for part in (rows.indptr, cells, genes))
    indices = rows.indices.astype(np.int32, copy=False)
    thin_entries(rows.data, indices, indptr, cells, genes, depths.unit, depths.log_base, keep, seed)
    rows.eliminate_zeros()
    return rows.asformat(values.format) if sparse.issparse(values) else rows.toarray()


def equalizing_shares(total: NDArray[Any], is_case: NDArray[np.bool_]) -> NDArray[np.float64]:
    """Give the share of each cell's counts to keep so that both arms have the same depths.

    A cell goes down to the shallower arm's depth at its own quantile.
    """
    keep, known = np.ones(len(total)), np.isfinite(total) & (total > 0)
    arms = known & is_case, known & ~is_case
    if all(arm.any() for arm in arms):
        depths = [np.quantile(total[arm], _QUANTILES) for arm in arms]
        for arm, own in zip(arms, depths, strict=True):
            keep[arm] = np.interp(total[arm], own, np.minimum(*depths) / own)
    return keep
