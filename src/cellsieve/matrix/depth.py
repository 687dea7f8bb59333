"""Each cell's sequencing depth, from counts or from their logs, and thinning to a lower one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from .expression import COUNTS_PER_CELL
from .sources import Altered, Matrix, Rows, Source
from .value_range import Normalize, ValueRange

# With fewer cells than this share showing whole counts, the logs are of something else.
_MIN_RECOVERED = 0.9
_BY_CELL = ("n_genes", "total", "unit", "log_base", "shared")
# A smaller unit loses its digits in 1 + count·unit.
_SMALL_UNIT = 1e-3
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
    #: Whether the values were scaled by depth before the logs. Some cells alone may not show it.
    is_normalized: bool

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
        is_scaled = values.are_counts(normalize) or bool((np.abs(unit - 1) > 1e-4).any())
        return cls(n_genes.astype(np.int32), total, unit, log_base, np.ones_like(total), is_scaled)

    @classmethod
    def stack(cls, parts: Sequence["Depths"]) -> Self:
        """Join the depths of consecutive blocks."""
        columns: Any = {}
        for name in _BY_CELL:
            x = np.concatenate([getattr(part, name) for part in parts])
            columns[name] = np.broadcast_to(x[0], len(x)) if (x == x[0]).all() else x
        return cls(**columns, is_normalized=any(part.is_normalized for part in parts))

    def __getitem__(self, rows: Any) -> "Depths":
        """A figure that all cells share takes no memory."""
        n_cells, columns = len(self.n_genes[rows]), dict[str, Any]()
        for name in _BY_CELL:
            x = getattr(self, name)
            columns[name] = x[rows] if x.strides[0] else np.broadcast_to(x[:1], n_cells)
        return replace(self, **columns)

    def filled(self) -> "Depths":
        """Give the typical cell's figures to the few whose counts cannot be told."""
        known = np.isfinite(self.total) & (self.total > 0)
        if known.all():
            return self
        figures = self.total, self.unit, self.log_base
        total, unit, log_base = (np.where(known, x, np.median(x[known])) for x in figures)
        return replace(self, total=total, unit=unit, log_base=log_base)

    @property
    def has_counts(self) -> bool:
        """Whether the counts are known, so that cells can be thinned."""
        return bool(np.isfinite(self.total).mean() >= _MIN_RECOVERED)

    @property
    def size_factors(self) -> NDArray[Any]:
        """Proportional to depth. The scaling remembers it on all genes, where some are gone."""
        return self.shared * (1 / self.unit if self.is_normalized else self.total)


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
    if unit is None:
        unit = depths.unit / (keep * depths.shared) if depths.is_normalized else np.ones(len(keep))
    units = np.array([depths.unit, unit], np.float64)
    bases = np.nan_to_num(depths.log_base, nan=1)
    base = np.float32(1) if (bases == 1).all() else np.repeat(bases, np.diff(indptr))
    # NumPy vectorises `exp` and `log` on every processor, and numba on none.
    exp, log, one = (
        (np.expm1, np.log1p, 0.0) if (units < _SMALL_UNIT).any() else (np.exp, np.log, 1.0)
    )
    changes, data = (keep < 1) | (np.abs(units[1] - units[0]) > 0), rows.data * base
    exp(data, out=data)
    thin_entries((data, indices, indptr), np.flatnonzero(changes), cells, genes, units, keep, one)
    np.divide(log(data, out=data), base, out=rows.data, where=np.repeat(changes, np.diff(indptr)))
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
        unit, factor = (None if each is None else each[rows] for each in (self.unit, self.factor))
        return Thinned(whole, self.depths[rows], self.keep[rows], self.draws[rows], unit, factor)

    def _altered(self, values: Matrix, rows: Rows) -> Matrix:
        genes, unit = np.arange(self.shape[1]), None if self.unit is None else self.unit[rows]
        values = thin(values, self.depths[rows], self.keep[rows], self.draws[rows], genes, unit)
        if self.factor is not None and self.is_sparse:
            values.data *= np.repeat(self.factor[rows], np.diff(values.indptr))
        elif self.factor is not None:
            values *= self.factor[rows, None]
        return values
