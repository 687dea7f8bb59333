"""The kernel whose weights fall smoothly with distance."""

from dataclasses import KW_ONLY, dataclass, field, replace
from typing import get_args

import numpy as np
from scipy import sparse

from ..errors import InputError, check_choice, check_positive
from .fields import Names, check_one_space, freeze_names
from .forms import Decay, Metric
from .inputs import Inputs
from .knn import GENES, ON, Knn

_EDGE_VALUES = 1 << 22


@dataclass(frozen=True)
class Distance:
    """For a signal that changes smoothly, such as pseudotime or percent_mito.

    Subtracts a mean of all cells, weighted by how near they are.
    ``K`` is ``exp(−d²/2l²)`` for ``"euclidean"`` and ``exp(−d/l)`` for ``"manhattan"``, with rows
    normalised.

    Parameters
    ----------
    on
        An ``obs`` column or an ``obsm`` key, used as stored, or several columns, z-scored.
    genes
        Instead of `on`: genes whose normalised expression places the cells, or the name of a
        boolean ``var`` column that marks them.
    metric
        How ``d`` is measured.
    length_scale
        ``l``. By default it is chosen so that the median cell averages over 1 % of the target
        cells, and at least 15; but it is no less than a twentieth of the median distance between
        cells. It is recorded in ``uns``.
    ignore_self
        Leave each cell out of its own mean. With ``target=`` it always is.
    within
        Keep only the neighbours that this `Knn` finds.
    """

    on: Names | None = field(default=None, metadata=ON)
    _: KW_ONLY
    genes: Names | None = field(default=None, metadata=GENES)
    metric: Metric = field(
        default="euclidean",
        metadata={"help": "How distance is measured.", "advanced": True},
    )
    length_scale: float | None = field(
        default=None,
        metadata={"help": "The distance over which weights fall. Left out, it follows the data."},
    )
    ignore_self: bool = field(
        default=False,
        metadata={"help": "Leave each cell out of its own mean.", "advanced": True},
    )
    within: Knn | None = field(
        default=None,
        metadata={"help": "Keep only these nearest neighbours.", "advanced": True},
    )

    def __post_init__(self) -> None:
        check_one_space("Distance", self.on, self.genes)
        freeze_names(self, "on", "genes")
        check_choice("metric", self.metric, get_args(Metric))
        check_choice("ignore_self", self.ignore_self, (True, False))
        if self.length_scale is not None:
            check_positive("length_scale", self.length_scale)
        if not isinstance(self.within, Knn | None):
            raise InputError(f"within must be a Knn, such as Knn('X_pca'), not {self.within!r}.")

    def weights(self, inputs: Inputs) -> Decay | sparse.csr_array:
        """Return the cells' places and the rule, or with `within` a graph."""
        from .length_scale import check_length_scale, choose_length_scale, report_isolated

        points = inputs.coordinates(self.on, self.genes)
        graph = None if self.within is None else self.within.weights(inputs)
        ignore_self = self.ignore_self or inputs.has_target or graph is not None
        decay = Decay(points, float(self.length_scale or 1), self.metric, ignore_self)
        if self.length_scale is None:
            decay = replace(decay, length_scale=choose_length_scale(decay, inputs))
        elif not ignore_self:
            check_length_scale(decay, inputs)
        if not ignore_self:
            report_isolated(decay, inputs)
        inputs.record(length_scale=decay.length_scale)
        return decay if graph is None else _on_edges(decay, graph)


def _on_edges(decay: Decay, graph: sparse.csr_array) -> sparse.csr_array:
    """Give the edges of a graph the weights of `decay`, each row's largest being one."""
    sizes = np.diff(graph.indptr)
    step = max(1, _EDGE_VALUES // (decay.points.shape[1] * max(1, int(sizes[sizes > 0].mean()))))
    for start in range(0, len(sizes), step):
        rows = start + np.flatnonzero(sizes[start : start + step])
        if not len(rows):
            continue
        edges = slice(graph.indptr[rows[0]], graph.indptr[rows[-1] + 1])
        gaps = decay.points[graph.indices[edges]].astype(np.float64)
        gaps -= np.repeat(decay.points[rows], sizes[rows], axis=0)
        gaps /= decay.length_scale
        cost = (gaps**2).sum(axis=1) / 2 if decay.metric == "euclidean" else abs(gaps).sum(axis=1)
        least = np.minimum.reduceat(cost, graph.indptr[rows] - edges.start)
        graph.data[edges] = np.exp(np.repeat(least, sizes[rows]) - cost)
    return graph
