"""The kernel that the user brings."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse

from ..errors import InputError
from .forms import Weights
from .inputs import Inputs


@dataclass(frozen=True, eq=False)
class Precomputed:
    """For similarities that you have already, such as a neighbour graph.

    Parameters
    ----------
    matrix
        Similarities, cells × cells, dense or sparse, or their ``obsp`` key. Row ``i`` weights the
        cells that are averaged for cell ``i``. Rows are normalised; the matrix is not changed.
    """

    matrix: Any = field(
        metadata={"help": "The obsp key of a cells × cells matrix of weights.", "kind": "obsp"}
    )

    def __post_init__(self) -> None:
        if isinstance(self.matrix, str):
            return
        if not sparse.issparse(self.matrix):
            object.__setattr__(self, "matrix", np.asarray(self.matrix))
        if self.matrix.ndim != 2 or self.matrix.dtype.kind not in "biuf":
            raise InputError(
                "Precomputed needs a matrix of numbers, cells × cells, or an obsp key, but was "
                f"given {self.matrix.dtype} values of shape {self.matrix.shape}."
            )

    def weights(self, inputs: Inputs) -> Weights:
        """Return the matrix."""
        matrix: Weights = inputs.obsp(self.matrix) if isinstance(self.matrix, str) else self.matrix
        return matrix
