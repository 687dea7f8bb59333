"""Principal components of a source, which is never centred and so stays sparse."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import array_module, check_cancelled
from ..matrix import (
    Context,
    Matrix,
    Source,
    Tiles,
    dense,
    held,
    map_rows,
    sum_blocks,
    times,
    transposed_times,
)
from .krylov import leading_eigenvectors, random_start
from .scaling import column_sums

Floats = NDArray[np.float32]

# Up to here one pass for the genes × genes matrix is cheaper than a pass for each product with it.
MAX_GENES_IN_GRAM = 3000
_GRAM_TILE_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Components:
    """Cells × components `coordinates`, and the genes × components `loadings` behind them."""

    coordinates: Floats
    loadings: Floats
    #: What was subtracted from `rows @ loadings` to centre the coordinates.
    offset: Floats

    def project(self, rows: Matrix) -> Floats:
        """Return the coordinates of other cells."""
        return np.asarray(rows @ self.loadings - self.offset)


def pca(
    source: Source, n_components: int, ctx: Context, *, genes: NDArray[np.intp] | None = None
) -> Components:
    """Find centred principal components, fewer than `n_components` if the rank is lower.

    The loadings are zero outside `genes`.
    """
    genes = np.arange(source.shape[1]) if genes is None else genes
    if len(genes) <= MAX_GENES_IN_GRAM:
        multiply = _through_gram(source, ctx, genes)
    else:
        source = held(source, ctx)
        multiply = _through_passes(source, ctx, genes)
    start = random_start(len(genes), n_components, np.random.default_rng(ctx.seed))
    _, vectors = leading_eigenvectors(multiply, start, n_components)
    loadings = _on_all_genes(vectors, genes, source)
    width = loadings.shape[1]
    coordinates = map_rows(source, _project, ctx, loadings, width=width, label="Projecting cells")
    offset = coordinates.mean(axis=0, dtype=np.float64).astype(np.float32)
    coordinates -= offset
    return Components(coordinates, loadings, offset)


def _through_gram(
    source: Source, ctx: Context, genes: NDArray[np.intp]
) -> Callable[[Floats], Floats]:
    gram, sums = sum_blocks(source, _gram, ctx, genes, label="Finding components")
    gram -= np.outer(sums, sums / source.shape[0])
    scatter = gram.astype(np.float32)
    return lambda vectors: scatter @ vectors


def _through_passes(
    source: Source, ctx: Context, genes: NDArray[np.intp]
) -> Callable[[Floats], Floats]:
    (sums,) = sum_blocks(source, _sums, ctx, label="Centring genes")
    mean = sums / source.shape[0]
    rounds = count(1)

    def multiply(vectors: Floats) -> Floats:
        vectors = _on_all_genes(vectors, genes, source)
        center = (mean @ vectors).astype(np.float32)
        label = f"Finding components, round {next(rounds)}"
        (product,) = sum_blocks(source, _scatter_times, ctx, vectors, center, label=label)
        return product[genes].astype(np.float32)

    return multiply


def _on_all_genes(vectors: Floats, genes: NDArray[np.intp], source: Source) -> Floats:
    padded = np.zeros((source.shape[1], vectors.shape[1]), dtype=np.float32)
    padded[genes] = vectors
    return padded


def _gram(block: Matrix, genes: Any) -> tuple[Any, Any]:
    block = block if len(genes) == block.shape[1] else block[:, genes]
    gram = array_module(block).zeros((len(genes), len(genes)), dtype=np.float32)
    for start in range(0, block.shape[0], _GRAM_TILE_ROWS):
        check_cancelled()
        tile = dense(block[start : start + _GRAM_TILE_ROWS])
        gram += tile.T @ tile
    return gram, column_sums(block)


def _sums(block: Matrix) -> tuple[Any]:
    if isinstance(block, Tiles):
        return (transposed_times(block, np.ones((block.shape[0], 1)))[:, 0],)
    return (column_sums(block),)


def _scatter_times(block: Matrix, vectors: Any, center: Any) -> tuple[Any]:
    # Centring one side is enough, as the centred coordinates of all blocks sum to zero.
    return (transposed_times(block, times(block, vectors) - center),)


def _project(block: Matrix, loadings: Any) -> tuple[Any]:
    return (times(block, loadings),)
