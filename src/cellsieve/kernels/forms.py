"""What a kernel is, and the forms in which it may state `K` without building it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeAlias, runtime_checkable

from numpy.typing import NDArray
from scipy import sparse

if TYPE_CHECKING:
    from ..matrix import Matrix
    from .inputs import Inputs

Metric = Literal["euclidean", "manhattan"]


@dataclass(frozen=True, eq=False)
class States:
    """``K = p(state given cell) · p(cell given state)``.

    Attributes
    ----------
    membership
        Cells × states, dense or sparse, and not negative.
    """

    membership: "Matrix"


@dataclass(frozen=True, eq=False)
class Decay:
    """Weights that fall with distance: ``exp(−d²/2l²)``, or ``exp(−d/l)`` for ``"manhattan"``.

    Attributes
    ----------
    points
        Cells × dimensions.
    length_scale
        ``l``, in the units of `points`.
    metric
        How ``d`` is measured.
    ignore_self
        Whether a cell is left out of its own row.
    """

    points: NDArray[Any]
    length_scale: float
    metric: Metric = "euclidean"
    ignore_self: bool = False


#: A matrix is cells × cells. Its rows need not sum to one.
Weights: TypeAlias = NDArray[Any] | sparse.sparray | sparse.spmatrix | States | Decay


@runtime_checkable
class Kernel(Protocol):
    """A frozen dataclass with one method. `cellsieve.sift` does the rest."""

    def weights(self, inputs: "Inputs") -> Weights:
        """State how much each cell resembles each other cell."""
        ...
