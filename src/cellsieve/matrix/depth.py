"""Each cell's sequencing depth, from counts or from their logs, and thinning to a lower one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .expression import COUNTS_PER_CELL
from .sources import Altered, Matrix, Rows, Source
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
    #: The share of the counts that is in genes which all samples have measured.
    shared: NDArray[np.float32]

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
        return cls(n_genes.astype(np.int32), total, unit, log_base, np.ones_like(total))

    @classmethod
    def stack(cls, parts: Sequence["Depths"]) -> Self:
        """Join the depths of consecutive blocks."""
        columns = map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True))
        return cls(*(_repeated(x[0], len(x)) if (x == x[0]).all() else x for x in columns))

    def __getitem__(self, rows: Any) -> "Depths":
        n_genes, *others = vars(self).values()
        n_cells = len(n_genes := n_genes[rows])
        return Depths(
            n_genes, *(x[rows] if x.strides[0] else _repeated(x[:1], n_cells) for x in others)
        )

    def thinned(self, keep: NDArray[Any]) -> "Depths":
        """Give the totals and units that cells have once they keep this share of their counts."""
        unit: Any = self.unit / (keep * self.shared) if self.is_normalized else np.ones(len(keep))
        return Depths(self.n_genes, self.total * keep, unit, self.log_base, self.shared)

    def filled(self) -> "Depths":
        """Give the typical cell's figures to the few whose counts cannot be told."""
        known = np.isfinite(self.total) & (self.total > 0)
        if known.all():
            return self
        figures = self.total, self.unit, self.log_base
        total, unit, log_base = (np.where(known, x, np.median(x[known])) for x in figures)
        return Depths(self.n_genes, total, unit, log_base, self.shared)

    @property
    def has_counts(self) -> bool:
        """Whether the counts are known, so that cells can be thinned."""
        return bool(np.isfinite(self.total).mean() >= _MIN_RECOVERED)

    @property
    def is_normalized(self) -> bool:
        """Whether the values were scaled by depth before the logs were taken."""
        return bool((np.abs(self.unit - 1) > 1e-4).any())

    @property
    def size_factors(self) -> NDArray[Any]:
        """Proportional to depth. The scaling remembers it on all genes, where some are gone."""
        return self.shared * (1 / self.unit if self.is_normalized else self.total)


def _repeated(value: Any, n_cells: int) -> NDArray[Any]:
    """A figure that all cells share takes no memory."""
    return np.broadcast_to(value, n_cells)


def thin(
    values: Matrix, depths: Depths, keep: NDArray[Any], cells: Rows, genes: Rows, unit: Any = None
) -> Matrix:
    """Keep each count of log-normalised cells × genes with its cell's probability `keep`.

    The result is normalised if `values` were, or else has each cell's new `unit`, and is in their
    layout. A draw depends only on the numbers that `cells` and `genes` give its row and column, so
    any cutting into blocks gives the same result.
    """
    from .depth_kernels import thin_entries

    rows = sparse.csr_array(values, dtype=np.float32, copy=True)
    keep = np.where(np.isfinite(depths.total), keep, 1).astype(np.float64)
    indptr, cells, genes = (part.astype(np.int64) for part in (rows.indptr, cells, genes))
    indices = rows.indices.astype(np.int32, copy=False)
    unit = depths.thinned(keep).unit if unit is None else unit
    units = (np.array(each, np.float64) for each in (depths.unit, unit))
    bases = np.nan_to_num(depths.log_base, nan=1)
    base = np.float32(1) if (bases == 1).all() else np.repeat(bases, np.diff(indptr))
    # NumPy vectorises these two, and numba does not.
    rows.data *= base
    np.exp(rows.data, out=rows.data)
    thin_entries(rows.data, indices, indptr, cells, genes, *units, keep)
    np.log(rows.data, out=rows.data)
    rows.data /= base
    rows.eliminate_zeros()
    return rows.asformat(values.format) if sparse.issparse(values) else rows.toarray()


def equalizing_shares(total: NDArray[Any], arm: NDArray[Any]) -> NDArray[np.float64]:
    """Give the share of each cell's counts to keep so that all arms have the same depths.

    A cell goes down to the shallowest arm's depth at its own quantile.
    """
    keep, known = np.ones(len(total)), np.isfinite(total) & (total > 0)
    arms = [known & (arm == code) for code in np.unique(arm[known])]
    depths = [np.quantile(total[cells], _QUANTILES) for cells in arms]
    for cells, own in zip(arms, depths, strict=True):
        keep[cells] = np.interp(total[cells], own, np.min(depths, axis=0) / own)
    return keep


@dataclass(frozen=True, eq=False)
class Thinned(Altered):
    """Log-normalised cells, thinned as they are read. The arrays have one value a cell."""

    depths: Depths
    keep: NDArray[np.float64]
    draws: NDArray[np.uint32]
    #: With these, a count `c` is read as `factor * log1p(c * unit)`.
    unit: NDArray[Any] | None = None
    factor: NDArray[np.float32] | None = None

    def part(self, rows: Rows | slice) -> Source | None:
        if (whole := self.whole.part(rows)) is None:
            return None
        by_cell: Any = self.depths, self.keep, self.draws, self.unit, self.factor
        return Thinned(whole, *(None if each is None else each[rows] for each in by_cell))

    def _altered(self, values: Matrix, rows: Rows) -> Matrix:
        genes, unit = np.arange(self.shape[1]), None if self.unit is None else self.unit[rows]
        values = thin(values, self.depths[rows], self.keep[rows], self.draws[rows], genes, unit)
        if self.factor is not None and self.is_sparse:
            values.data *= np.repeat(self.factor[rows], np.diff(values.indptr))
        elif self.factor is not None:
            values *= self.factor[rows, None]
        return values
