"""The sums over cells that the default marker test needs. Any cut into blocks adds up to them."""

from dataclasses import dataclass, replace
from typing import Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Block
from ..matrix import Matrix, dense
from ..stats import Codes, Floats, Mask
from .equal_depth import CellDepths
from .moments import entries_of, no_moments

#: Named arrays whose second axis is the genes.
Sums: TypeAlias = dict[str, Floats]


@dataclass(frozen=True, eq=False)
class CellTally:
    """Where each cell of a test is counted, and with what weight.

    With x at equal depth, w the `weights` and s the part's `shares`, the sums are:

    - `observed`: the `moment_sums` of the rest and of the affected cells, before thinning
    - `whole`: x in the rest, x in the affected cells, x², sx² and w²x²
    - `parts`: x, and with weights wx and w²x. Nothing else grows with the samples
    - `terms`: x times each term
    """

    shares: Floats
    affected: Mask
    part: Codes
    weights: NDArray[np.float32] | None
    #: Cells × the covariates' terms, if any has a slope within the parts.
    terms: sparse.csr_array | None
    #: The share of each cell's counts that is kept, if they are known.
    keep: NDArray[np.float32] | None

    @property
    def n_parts(self) -> int:
        return len(self.shares)

    def __getitem__(self, cells: Any) -> "CellTally":
        optional: list[Any] = [self.weights, self.terms, self.keep]
        cut: list[Any] = [None if each is None else each[cells] for each in optional]
        return CellTally(self.shares, self.affected[cells], self.part[cells], *cut)

    def narrowed(self, parts: Block) -> Self:
        """Number the parts anew, for cells that all lie in these."""
        return replace(self, shares=self.shares[parts.rows], part=self.part - parts.start)

    def zeros(self, n_genes: int) -> Sums:
        return {
            "observed": no_moments(2, n_genes),
            "whole": np.zeros((1, n_genes, 5)),
            "parts": np.zeros((self.n_parts, n_genes, 1 if self.weights is None else 3)),
            "terms": np.zeros((0 if self.terms is None else self.terms.shape[1], n_genes)),
        }

    def add(
        self, sums: Sums, x: Matrix, genes: NDArray[np.uint32], depths: CellDepths | None = None
    ) -> None:
        """Add these cells × numbered genes to all but `observed`, which tests have in common."""
        from .moment_kernels import add_tally

        if depths and self.keep is not None:
            x = depths.thinned(x, self.keep, genes)
        weights = np.empty(0, np.float32) if self.weights is None else self.weights
        cells = self.affected.astype(np.uint8), self.part.astype(np.int32), weights
        add_tally(*entries_of(x), *cells, self.shares, sums["whole"][0], sums["parts"])
        if self.terms is not None:
            sums["terms"] += dense(self.terms.T @ x)
