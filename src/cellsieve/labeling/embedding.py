"""From normalised expression to a few coordinates a cell."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ..compute import Device, Executor
from ..store import Source
from .nmf import nonnegative_factors
from .options import MOST_SCANNED
from .passes import Passes
from .pca import principal_components
from .scaling import Scaled, Scaling


@dataclass(frozen=True, eq=False)
class Embedding:
    """Cells × components `coordinates`, and the genes × components `loadings` behind them.

    For PCA the coordinates are `scaling.apply(cells) @ loadings`, less their mean.
    """

    coordinates: NDArray[np.float32]
    loadings: NDArray[np.float32]
    scaling: Scaling


def embed(
    source: Source,
    *,
    n_components: int = MOST_SCANNED,
    reduce: str = "pca",
    seed: int = 0,
    executor: Executor,
    device: Device = "cpu",
) -> Embedding:
    """Scale the genes, clip them at 10, and reduce them by "pca" or "nmf".

    Constant genes are left out. There are fewer than `n_components` if the data holds no more.
    """
    scaling = Scaling.measure(Passes(source, executor, device))
    if not len(scaling.varying):
        coordinates, loadings = (np.zeros((n, 0), dtype=np.float32) for n in source.shape)
        return Embedding(coordinates, loadings, scaling)
    solve = principal_components if reduce == "pca" else nonnegative_factors
    passes = Passes(Scaled(source, scaling), executor, device)
    rng = np.random.default_rng(seed)
    return Embedding(*solve(passes, scaling.varying, n_components, rng), scaling)
