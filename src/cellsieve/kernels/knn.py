"""The kernel of nearest neighbours."""

import time
from dataclasses import KW_ONLY, dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..errors import InputError, check_whole, count
from .fields import Names, check_one_space, freeze_names
from .inputs import Inputs

ON = {"help": "The columns that hold the signal, such as percent_mito, or one embedding."}
GENES = {"help": "Marker genes of the signal, such as cell-cycle genes."}


@dataclass(frozen=True)
class Knn:
    """For a signal known by its marker genes or an embedding, or to compare with controls.

    Subtracts a weighted mean of each cell's nearest neighbours.
    ``K`` is scanpy's UMAP connectivities with rows normalised. With ``target=``, it is the `k`
    nearest other target cells, weighted ``1 − d/d_max + 1e-6``.

    Parameters
    ----------
    on
        An ``obs`` column or an ``obsm`` key, used as stored, or several columns, z-scored.
    genes
        Instead of `on`: genes whose normalised expression places the cells, or the name of a
        boolean ``var`` column that marks them.
    k
        The number of neighbours. Without ``target=`` it counts the cell itself, as in scanpy.
    batch_key
        An ``obs`` column. Each batch then gives ``k // n_batches`` of the neighbours.
    """

    on: Names | None = field(default=None, metadata=ON)
    _: KW_ONLY
    genes: Names | None = field(default=None, metadata=GENES)
    k: int = field(default=15, metadata={"help": "The number of neighbours."})
    batch_key: str | None = field(
        default=None,
        metadata={
            "help": "The column of batches, over which the neighbours are shared evenly.",
            "advanced": True,
        },
    )

    def __post_init__(self) -> None:
        check_one_space("Knn", self.on, self.genes)
        freeze_names(self, "on", "genes")
        check_whole("k", self.k, 1)

    def weights(self, inputs: Inputs) -> sparse.csr_array:
        """Return the neighbour graph, cells × cells."""
        from ..neighbors import find_neighbors, fuzzy_graph, ramp_graph

        points = inputs.coordinates(self.on, self.genes)
        batches = self._batches(inputs)
        self._check_k(len(batches), inputs)
        started = time.perf_counter()
        graphs, recalls, sizes, methods = [], [], [], set()
        for source, target in inputs.by_level():
            # Without target= the graph is made symmetric, so every cell is searched for.
            rows = np.flatnonzero(source if inputs.has_target else target)
            own = [part for batch in batches if len(part := batch[target[batch]])]
            found = find_neighbors(
                points,
                rows,
                own,
                self.k // len(own),
                inputs.context,
                counts_itself=not inputs.has_target,
                exact=inputs.exact,
                rng=inputs.rng,
            )
            graphs.append((ramp_graph if inputs.has_target else fuzzy_graph)(found, inputs.n_cells))
            if inputs.keep is not None and target.sum() == 1:
                # A level's only cell has no neighbour, and is left as it is.
                graphs.append(sparse.diags_array(target.astype(np.float32), format="csr"))
            methods.update(found.methods)
            if found.recall is not None:
                recalls.append(found.recall)
                sizes.append(len(rows))
        inputs.record(
            neighbors="approximate" if recalls else "exact",
            neighbor_search=", ".join(sorted(methods)),
            neighbor_seconds=time.perf_counter() - started,
            **({"neighbor_recall": float(np.average(recalls, weights=sizes))} if recalls else {}),
        )
        return sum(graphs[1:], graphs[0])

    def _batches(self, inputs: Inputs) -> list[NDArray[np.intp]]:
        """Return the target cells of each batch that has any."""
        if self.batch_key is None:
            return [np.flatnonzero(inputs.target)]
        codes = inputs.obs(self.batch_key).factorize()[0]
        inputs.require(codes >= 0, f"obs[{self.batch_key!r}]")
        targets = np.flatnonzero(inputs.target)
        targets = targets[np.argsort(codes[targets], kind="stable")]
        return np.split(targets, np.flatnonzero(np.diff(codes[targets])) + 1)

    def _check_k(self, n_batches: int, inputs: Inputs) -> None:
        n_targets = int(inputs.target.sum())
        if self.k > n_targets or (n_targets == 1 and (inputs.source & inputs.target).any()):
            raise InputError(
                f"k={self.k} neighbours cannot be found among {count(n_targets, 'cell')}. "
                f"Lower k{', or widen target=' if inputs.has_target else ''}."
            )
        if self.k < n_batches:
            raise InputError(
                f"k={self.k} neighbours cannot be shared over the {n_batches:,} batches in "
                f"obs[{self.batch_key!r}]. Use k={3 * n_batches}, for three from each batch."
            )
        if self.k == 1 and not inputs.has_target:
            raise InputError("k counts the cell itself, so k=1 leaves no neighbour. Raise k.")
