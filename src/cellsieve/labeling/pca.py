"""Principal components of scaled expression, which is never centred and so stays sparse."""

from collections.abc import Callable
from itertools import count
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..compute import array_module, check_cancelled
from ..store import Matrix, dense
from .krylov import leading_eigenvectors
from .passes import Passes
from .scaling import column_sums

Floats = NDArray[np.float32]

# Up to here one pass for the genes × genes matrix is cheaper than a pass for each product with it.
MOST_GENES_IN_GRAM = 3000
_GRAM_TILE_ROWS = 2048


def principal_components(
    passes: Passes, genes: NDArray[np.intp], n_components: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the cells' centred coordinates, and loadings that are zero outside `genes`."""
    if len(genes) <= MOST_GENES_IN_GRAM:
        multiply = _through_gram(passes, genes)
    else:
        passes = passes.held()
        multiply = _through_passes(passes, genes)
    _, vectors = leading_eigenvectors(multiply, len(genes), n_components, rng)
    loadings = _on_all_genes(vectors, genes, passes)
    coordinates = passes.rows(_project, loadings, width=loadings.shape[1], label="Projecting cells")
    coordinates -= coordinates.mean(axis=0, dtype=np.float64).astype(np.float32)
    return coordinates, loadings


def _through_gram(passes: Passes, genes: NDArray[np.intp]) -> Callable[[Floats], Floats]:
    gram, sums = passes.total(_gram, genes, label="Finding components")
    gram -= np.outer(sums, sums / passes.source.shape[0])
    scatter = gram.astype(np.float32)
    return lambda vectors: scatter @ vectors


def _through_passes(passes: Passes, genes: NDArray[np.intp]) -> Callable[[Floats], Floats]:
    (sums,) = passes.total(_sums, label="Centring genes")
    mean = sums / passes.source.shape[0]
    rounds = count(1)

    def multiply(vectors: Floats) -> Floats:
        vectors = _on_all_genes(vectors, genes, passes)
        centre = (mean @ vectors).astype(np.float32)
        label = f"Finding components, round {next(rounds)}"
        (product,) = passes.total(_scatter_times, vectors, centre, label=label)
        return product[genes].astype(np.float32)

    return multiply


def _on_all_genes(vectors: Floats, genes: NDArray[np.intp], passes: Passes) -> Floats:
    padded = np.zeros((passes.source.shape[1], vectors.shape[1]), dtype=np.float32)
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
    return (column_sums(block),)


def _scatter_times(block: Matrix, vectors: Any, centre: Any) -> tuple[Any]:
    # Centring one side is enough, as the centred coordinates of all blocks sum to zero.
    return (block.T @ (block @ vectors - centre),)


def _project(block: Matrix, loadings: Any) -> tuple[Any]:
    return (block @ loadings,)
