"""`K` itself, on few enough cells to look at."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from ..compute import Executor, resolve_executor, resolve_seed
from ..errors import check_whole
from ..kernels import Decay, Distance, Inputs, Kernel, Knn, States, Weights, rebuild
from ..matrix import Normalize, dense
from ..results import SiftResult
from ..store import Data, Mask, cell_mask, open_cells, temporary_context
from .operators.matrices import row_normalized
from .operators.states import StatesOperator
from .operators.tile_loop import NO_PEAK, tile_weights
from .operators.tiles import TileOperator
from .sampling import draw_rows
from .settings import check_kernel, checked_weights


@dataclass(frozen=True, eq=False)
class KernelSample:
    """Part of `K`.

    Attributes
    ----------
    rows, columns
        The positions of the sampled source and target cells, in order. Without a target they are
        the same cells.
    matrix
        Rows × columns. A row sums to one, or is zero if none of its weight falls in the sample.
    """

    rows: NDArray[np.intp]
    columns: NDArray[np.intp]
    matrix: NDArray[np.float64]


def kernel_sample(
    data: Data,
    kernel: Kernel | str,
    *,
    n_cells: int = 300,
    layer: str | None = None,
    source: Mask | None = None,
    target: Mask | None = None,
    keep: str | None = None,
    normalize: Normalize = "auto",
    rng: int = 0,
    executor: Executor | None = None,
) -> KernelSample:
    """Return `K` on a random sample of cells, for a heat map. Nothing is written.

    Neighbours are searched within the sample, where the whole graph would have next to no edges.

    Parameters
    ----------
    data
        An `AnnData`, or the path of an AnnData zarr store.
    kernel
        A kernel, or the key of a `sift` result, whose own settings are then used.
    n_cells
        The most rows and columns to return.
    layer, source, target, keep, normalize, rng, executor
        As in `sift`.
    """
    check_whole("n_cells", n_cells, 2)
    cells, executor = open_cells(data), resolve_executor(executor)
    if isinstance(kernel, str):
        result = SiftResult.open(cells, kernel)
        kernel, source, target = rebuild(result.kernel), result.source, result.target
        keep = result.keep
        result.require_annotations()
        result.require_graphs()
        if isinstance(kernel, Distance):
            # On fewer cells another one would be chosen.
            kernel = replace(kernel, length_scale=result.length_scale)
        if result.reads_genes:
            read = result.require_input(cells)
            layer, normalize = read.layer, read.normalize
    check_kernel(kernel)

    with temporary_context(cells, executor) as ctx:
        inputs = Inputs(
            cells,
            source=cell_mask(cells, source, "source"),
            target=cell_mask(cells, target, "target"),
            layer=layer,
            normalize=normalize,
            exact=False,
            context=replace(ctx, seed=resolve_seed(rng)),
            keep=keep,
        )
        rows, columns = np.zeros((2, cells.n_obs), bool)
        rows[draw_rows(inputs.source, cells.n_obs, n_cells, inputs.rng)] = True
        if inputs.has_target:
            columns[draw_rows(inputs.target, cells.n_obs, n_cells, inputs.rng)] = True
        else:
            columns = rows
        if isinstance(getattr(kernel, "within", None) or kernel, Knn):
            if inputs.levels is not None:
                rows = rows & np.isin(inputs.levels, inputs.levels[columns])
            inputs.source, inputs.target = rows, columns
        matrix = _part(checked_weights(kernel, inputs), rows, columns, inputs).astype(np.float64)
    if inputs.levels is not None:
        matrix *= inputs.levels[rows, None] == inputs.levels[columns]
    totals = matrix.sum(axis=1, keepdims=True)
    matrix /= np.where(totals > 0, totals, 1)
    return KernelSample(np.flatnonzero(rows), np.flatnonzero(columns), matrix)


def _part(
    weights: Weights, rows: NDArray[np.bool_], columns: NDArray[np.bool_], inputs: Inputs
) -> Any:
    of_sources, of_targets = rows[inputs.source], columns[inputs.target]
    if isinstance(weights, States):
        states = StatesOperator.of(weights, inputs)
        shares = states.given_cell[of_sources] @ sparse.diags_array(1 / states.totals)
        return dense(shares @ states.members[of_targets].T)
    if isinstance(weights, Decay):
        tiles = TileOperator.of(weights, rows, columns, exact=True)
        sides = tiles.scaled(tiles.sources), tiles.scaled(tiles.targets)
        return tile_weights(*sides, tiles.own, np.full(tiles.shape[0], NO_PEAK), tiles.metric)[0]
    return dense(row_normalized(weights, inputs)[of_sources][:, of_targets])
