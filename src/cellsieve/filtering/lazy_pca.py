"""Principal components of a lazy filter, without its residuals.

`(X − K·X)·V = X·V − K·(X·V)`, so `X` stays sparse and `K` meets only a few columns.
"""

from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import ONE_BLAS_THREAD, Block, Device, device_turn, to_device, to_host
from ..decomposition import Components, leading_eigenvectors, random_start
from ..matrix import (
    Context,
    Matrix,
    Source,
    held,
    map_rows,
    sum_blocks,
    times,
    transposed_times,
)
from ..stats import spans
from .lazy import LazyResiduals, StoredKernel
from .operators.base import Narrow
from .operators.states import StatesOperator

# The compiled products are quickest on rows of whole vector registers.
_LANES = 16
# Each round is a pass over the atlas. This finds more of the variance than scanpy's solver does.
_MIN_GAIN = 0.02
_N_PROBES = 14


def lazy_pca(residuals: LazyResiduals, n_components: int, ctx: Context) -> tuple[Components, float]:
    """Find centred components of the filtered cells, fewer if the rank is lower.

    Also return the variance that they leave: an estimate from random directions (Hutchinson 1990).
    """
    kernel, values = residuals.kernel, residuals.values(ctx)
    products: _ThroughStates | _ThroughKernel
    if isinstance(kernel.operator, StatesOperator) and kernel.table is not None:
        given_cell = ctx.scratch.put_rows(kernel.operator.given_cell)
        sources = held(values.select(rows=kernel.source), ctx)
        products = _ThroughStates(sources, given_cell, kernel.table, ctx)
    else:
        used = values.select(rows=kernel.source | kernel.target)
        products = _ThroughKernel(held(used, ctx), kernel, ctx)
    rounds = count(1)

    def scatter_times(vectors: Narrow) -> Narrow:
        # One column is always spare.
        padded = np.pad(vectors, ((0, 0), (0, _LANES - vectors.shape[1] % _LANES)))
        product = products.scatter_times(padded, f"Finding components, round {next(rounds)}")
        return product[:, : vectors.shape[1]].astype(np.float32)

    rng = np.random.default_rng(ctx.seed)
    start = random_start(residuals.shape[1], n_components, rng, _LANES)
    if kernel.table is not None and kernel.table.any():
        # Genes that are expressed more vary more, and leaning to them saves about a round.
        levels = np.abs(kernel.table).mean(axis=0)
        start *= 1 + levels[:, None] / levels.mean()
    with ONE_BLAS_THREAD:  # Between passes, idle BLAS threads would spin on the workers' cores.
        _, loadings = leading_eigenvectors(scatter_times, start, n_components, _MIN_GAIN)
    n_found = loadings.shape[1]
    probes = rng.choice(np.array([-1, 1], np.float32), (len(loadings), _N_PROBES))
    probes -= loadings @ (loadings.T @ probes)
    coordinates = products.times(np.hstack([loadings, probes]), "Projecting cells")
    offset = coordinates.mean(axis=0, dtype=np.float64).astype(np.float32)
    coordinates -= offset
    probed = coordinates[:, n_found:]
    squares = np.einsum("ij,ij->", probed, probed, dtype=np.float64)
    found = Components(_first_columns(coordinates, n_found), loadings, offset[:n_found])
    return found, float(squares / _N_PROBES / max(len(probed) - 1, 1))


def _first_columns(x: Narrow, width: int) -> Narrow:
    """Make them contiguous by overwriting `x`, since a copy would take gigabytes for an atlas."""
    packed = x.reshape(-1)[: len(x) * width].reshape(len(x), width)
    for rows in spans(len(x)):
        packed[rows] = x[rows, :width]
    return packed


@dataclass(frozen=True, eq=False)
class _ThroughStates:
    """The residuals as `X − G·M`, for weights `G` on states whose means are `M`.

    A product is one pass, and nothing with a row for each cell is held between blocks.
    """

    values: Source
    given_cell: Source
    means: NDArray[np.float32]
    ctx: Context

    def times(self, vectors: Narrow, label: str) -> Narrow:
        shared, width = self._shared(vectors), vectors.shape[1]
        return map_rows(self.values, _less_states, self.ctx, *shared, width=width, label=label)

    def scatter_times(self, vectors: Narrow, label: str) -> NDArray[Any]:
        shared = self._shared(vectors)
        of_genes, of_states = sum_blocks(
            self.values, _there_and_back, self.ctx, *shared, label=label
        )
        sums = of_genes[:, -1] - self.means.T @ of_states[:, -1]
        center = sums @ vectors / self.values.shape[0]
        of_genes -= np.vstack([self.means, sums]).T @ np.vstack([of_states, center])
        return of_genes

    def _shared(self, vectors: Narrow) -> tuple[Narrow, Source, Narrow]:
        return vectors, self.given_cell, self.means @ vectors


def _times(block: Matrix, vectors: Any) -> tuple[Any]:
    return (times(block, vectors),)


def _less_states(block: Matrix, vectors: Any, given_cell: Matrix, of_states: Any) -> tuple[Any]:
    return (times(block, vectors) - times(given_cell, of_states),)


def _there_and_back(
    block: Matrix, vectors: Any, given_cell: Matrix, of_states: Any
) -> tuple[Any, Any]:
    (coordinates,) = _less_states(block, vectors, given_cell, of_states)
    coordinates[:, -1] = 1  # The spare column brings back the sums, for centring.
    return transposed_times(block, coordinates), transposed_times(given_cell, coordinates)


@dataclass(frozen=True, eq=False)
class _ThroughKernel:
    """Any `K`, on the `values` of all its cells. A product is two passes."""

    values: Source
    kernel: StoredKernel
    ctx: Context

    def times(self, vectors: Narrow, label: str) -> Narrow:
        ctx, (source, target) = self.ctx, self._sides()
        plain = map_rows(self.values, _times, ctx, vectors, width=vectors.shape[1], label=label)
        return np.asarray(plain[source] - self.kernel.operator.times(plain[target], ctx))

    def scatter_times(self, vectors: Narrow, label: str) -> NDArray[Any]:
        ctx, (source, target) = self.ctx, self._sides()
        coordinates = self.times(vectors, label)
        coordinates -= coordinates.mean(axis=0, dtype=np.float64).astype(np.float32)
        weights = np.zeros((self.values.shape[0], vectors.shape[1]), np.float32)
        weights[source] = coordinates
        weights[target] -= self.kernel.operator.transposed_times(coordinates, ctx)
        blocks = self.values.blocks(ctx.executor)
        items = ((block, weights[block.rows]) for block in blocks)
        task = partial(_back, self.values, ctx.device)
        parts = ctx.executor.map(task, items, label=label, total=len(blocks))
        return sum(parts, np.zeros(vectors.shape))

    def _sides(self) -> list[Any]:
        used = self.kernel.source | self.kernel.target
        masks = self.kernel.source[used], self.kernel.target[used]
        return [slice(None) if mask.all() else mask for mask in masks]


def _back(values: Source, device: Device, item: tuple[Block, Narrow]) -> Any:
    block, weights = item
    rows = values.read(block)
    with device_turn(device) as own:
        return to_host(transposed_times(to_device(rows, own), to_device(weights, own)))
