"""From normalised expression to a few coordinates a cell."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..matrix import Context, Source
from ._nmf import nmf
from ._pca import pca
from .scaling import Scaled, Scaling


@dataclass(frozen=True, eq=False)
class Embedding:
    """Cells × components `coordinates`, and the genes × components `loadings` behind them.

    For PCA the coordinates are `scaling.apply(cells) @ loadings`, less their mean.
    """

    coordinates: NDArray[np.float32]
    loadings: NDArray[np.float32]
    scaling: Scaling


def embed(source: Source, n_components: int, ctx: Context, *, reduce: str = "pca") -> Embedding:
    """Scale the genes, clip them at 10, and reduce them by "pca" or "nmf".

    Constant genes are left out. There are fewer than `n_components` if the data holds no more.
    """
    scaling = Scaling.measure(source, ctx)
    if not len(scaling.varying):
        coordinates, loadings = (np.zeros((n, 0), dtype=np.float32) for n in source.shape)
        return Embedding(coordinates, loadings, scaling)
    scaled = Scaled(source, scaling)
    if reduce == "nmf":
        return Embedding(*nmf(scaled, n_components, ctx, genes=scaling.varying), scaling)
    found = pca(scaled, n_components, ctx, genes=scaling.varying)
    return Embedding(found.coordinates, found.loadings, scaling)
