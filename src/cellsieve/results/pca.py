"""A finished run of `pca`."""

from typing import Self

import numpy as np
from numpy.typing import NDArray

from ..store import Cells, MatrixRef
from .base import Result


class PcaResult(Result):
    """Principal components in `obsm[key]`, and the matrix that they are of."""

    method = "pca"

    @classmethod
    def behind(cls, cells: Cells, matrix: MatrixRef) -> Self | None:
        """Return the run that wrote `matrix`, unless something has replaced its values since."""
        result = cls.all(cells).get(matrix.obsm) if matrix.obsm else None
        if result is None or result.fingerprint is None:
            return None
        return None if result.fingerprint.changed_annotations(cells) else result

    @property
    def input(self) -> MatrixRef:
        # `layer` may name a filter of chosen genes, whose values are in `obsm`.
        in_obsm = self.record["input_slot"] == "obsm"
        return MatrixRef.of(obsm=self.params["layer"]) if in_obsm else super().input

    @property
    def output(self) -> MatrixRef:
        """The coordinates: cells × components, NaN for the cells that a filter left out."""
        return MatrixRef.of(obsm=self.key)

    @property
    def genes(self) -> tuple[str, ...] | None:
        """The genes that were used, unless they are all of `var`."""
        return tuple(map(str, self.record["genes"])) if "genes" in self.record else None

    @property
    def variance(self) -> NDArray[np.float64]:
        """Each component's variance."""
        return np.asarray(self.record["variance"])

    @property
    def n_comps(self) -> int:
        """The number of components, which is lower than asked for if the rank was."""
        return len(self.variance)
