"""A UMAP of any matrix: fitted on a sample of cells, with the others placed among them."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block, Executor, check_cancelled, tracking
from ...decomposition import Components, pca
from ...errors import InputError, ResourceError, count
from ...matrix import Context, Expression
from . import umap_child

MAX_FITTED = 5_000
MAX_GENES = 2_000
N_COMPONENTS = 30
N_NEIGHBORS = 14
N_ANCHORS = 5
MIN_CELLS = 5

Floats = NDArray[np.float32]


def compute_layout(values: Expression, executor: Executor, most_fitted: int = MAX_FITTED) -> Floats:
    """Return two coordinates for each row of `values`; NaN for a row that holds NaN."""
    whole, genes = _usable(values, executor)
    values = values.select(columns=genes)
    fitted = np.sort(np.random.default_rng(0).permutation(whole)[:most_fitted])
    sample = values.select(rows=fitted)
    found = pca(sample, N_COMPONENTS, Context(executor))

    coordinates = np.full((values.shape[0], 2), np.nan, dtype=np.float32)
    coordinates[fitted] = _umap(found.coordinates)
    if len(others := np.setdiff1d(whole, fitted, assume_unique=True)):
        rest = values.select(rows=others)
        place = partial(_place, rest, found, coordinates[fitted])
        placed = executor.map(place, rest.blocks(executor), label="Placing the other cells")
        coordinates[others] = np.vstack(list(placed))
    return coordinates


def _usable(values: Expression, executor: Executor) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Find the rows without NaN, and the columns that vary most in them."""
    masks, moments = [], np.zeros((2, values.shape[1]))
    survey = partial(_moments, values)
    for mask, sums in executor.map(survey, values.blocks(executor), label="Choosing genes"):
        masks.append(mask)
        moments += sums
    whole = np.flatnonzero(np.concatenate(masks))
    if len(whole) < MIN_CELLS:
        raise InputError(
            f"A UMAP needs at least {MIN_CELLS} cells without missing values, but there are "
            f"{count(len(whole), 'cell')}."
        )
    mean, mean_square = moments / len(whole)
    variance = mean_square - mean**2
    if not (variance > 1e-12 * mean_square).any():
        raise InputError("Every cell has the same values, so there is nothing to lay out.")
    return whole, np.sort(np.argsort(-variance, kind="stable")[:MAX_GENES])


def _moments(values: Expression, block: Block) -> tuple[NDArray[np.bool_], NDArray[np.float64]]:
    matrix = values.read(block).astype(np.float64)
    with np.errstate(invalid="ignore"):
        whole = np.isfinite(matrix.sum(axis=1))
    matrix = matrix[whole]
    return whole, np.array([matrix.sum(axis=0), (matrix * matrix).sum(axis=0)])


def _nearest(among: Floats, k: int, of: Floats | None = None) -> Any:
    from sklearn.neighbors import NearestNeighbors

    return NearestNeighbors(n_neighbors=k, algorithm="brute").fit(among).kneighbors(of)


def _umap(components: Floats) -> Floats:
    distances, neighbors = _nearest(components, min(N_NEIGHBORS, len(components) - 1))
    start = np.random.default_rng(0).normal(scale=0.01, size=(len(components), 2))
    start[:, : components.shape[1]] += 3 * components[:, :2] / (components[:, 0].std() or 1)
    given = io.BytesIO()
    np.savez(given, neighbors=neighbors, distances=distances, start=start)
    pipe = subprocess.PIPE
    command = [sys.executable, "-P", umap_child.__file__]
    with (
        tracking("Laying out the UMAP", 1) as report,
        subprocess.Popen(command, stdin=pipe, stdout=pipe, stderr=pipe) as child,
        ThreadPoolExecutor(1) as pool,
    ):
        reply = pool.submit(child.communicate, given.getvalue())
        try:
            while not wait([reply], timeout=0.05).done:
                check_cancelled()
        finally:
            child.kill()
        report(1)
    layout, complaint = reply.result()
    if child.returncode:
        cause = complaint.decode(errors="replace").strip().rpartition("\n")[2]
        raise ResourceError(f"The UMAP stopped: {cause or 'its process was killed'}.")
    return np.frombuffer(layout, dtype=np.float32).reshape(-1, 2)


def _place(values: Expression, found: Components, positions: Floats, block: Block) -> Floats:
    """Put each cell at a weighted mean of its nearest fitted cells."""
    distances, anchors = _nearest(found.coordinates, N_ANCHORS, found.project(values.read(block)))
    near = positions[anchors]
    # Anchors in another island count for little, or cells would be strewn between islands.
    apart = ((near - near[:, :1]) ** 2).sum(axis=2)
    weights = np.exp(-apart / 2) / (distances + 1e-6)
    mean = np.einsum("ca,cad->cd", weights / weights.sum(axis=1, keepdims=True), near)
    return np.asarray(mean, dtype=np.float32)
