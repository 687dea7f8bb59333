"""A UMAP of any matrix: fitted on a sample of cells, with the others placed among them."""

import io
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Block, Executor, Threads, check_cancelled, tracking
from ...decomposition import Components, pca
from ...errors import InputError, ResourceError, count
from ...filtering import draw_rows
from ...matrix import Context, Expression, MemorySource, Rows, stack_rows
from ...neighbors import knn
from . import umap_child

MAX_FITTED = 5_000
MAX_GENES = 2_000
N_COMPONENTS = 30
N_NEIGHBORS = 14
N_ANCHORS = 5
MIN_CELLS = 5

Floats = NDArray[np.float32]


def compute_layout(values: Expression, executor: Executor, max_fitted: int = MAX_FITTED) -> Floats:
    """Return two coordinates for each row of `values`; NaN for a row that holds NaN."""
    fitted, genes = _sample(values, executor, max_fitted)
    values = values.select(columns=genes)
    sample = values.select(rows=fitted)
    parts = executor.map(sample.read, sample.blocks(executor), label="Reading a sample")
    ctx = Context(Threads())
    found = pca(MemorySource(stack_rows(list(parts))), N_COMPONENTS, ctx)
    positions = _umap(found.coordinates, ctx)

    coordinates = np.empty((values.shape[0], 2), dtype=np.float32)
    if len(fitted) < len(coordinates):
        blocks, place = values.blocks(executor), partial(_place, values, found, positions)
        coordinates = np.vstack(list(executor.map(place, blocks, label="Placing the other cells")))
    coordinates[fitted] = positions
    return coordinates


def _sample(values: Expression, executor: Executor, size: int) -> tuple[Rows, Rows]:
    """Draw rows without NaN, and find the columns that vary most in them."""
    n_rows, rng = values.shape[0], np.random.default_rng(0)
    rows = draw_rows(None, n_rows, size, rng)
    moments = _moments(values.select(rows=rows), executor)
    if not np.isfinite(moments).all():
        whole = executor.map(partial(_is_whole, values), values.blocks(executor), label="Checking")
        rows = draw_rows(np.concatenate(list(whole)), n_rows, size, rng)
        moments = _moments(values.select(rows=rows), executor)
    if len(rows) < MIN_CELLS:
        raise InputError(
            f"A UMAP needs at least {MIN_CELLS} cells without missing values, but there are "
            f"{count(len(rows), 'cell')}."
        )
    mean, mean_square = moments / len(rows)
    variance = mean_square - mean**2
    if not (variance > 1e-12 * mean_square).any():
        raise InputError("Every cell has the same values, so there is nothing to lay out.")
    return rows, np.sort(np.argsort(-variance, kind="stable")[:MAX_GENES])


def _moments(values: Expression, executor: Executor) -> NDArray[np.float64]:
    parts = executor.map(partial(_sums, values), values.blocks(executor), label="Choosing genes")
    return sum(parts, np.zeros((2, values.shape[1])))


def _sums(values: Expression, block: Block) -> NDArray[np.float64]:
    matrix = values.read(block).astype(np.float64)
    with np.errstate(invalid="ignore"):
        return np.array([matrix.sum(axis=0), (matrix * matrix).sum(axis=0)])


def _is_whole(values: Expression, block: Block) -> NDArray[np.bool_]:
    with np.errstate(invalid="ignore"):
        return np.asarray(np.isfinite(values.read(block).sum(axis=1)))


def _nearest(queries: Floats, targets: Floats, k: int, ctx: Context) -> tuple[Any, Any]:
    """Return the distances to each query's `k` nearest targets, and their rows, nearest first."""
    rows = knn(queries, targets, k, ctx, exact=True, rng=np.random.default_rng(0))[0]
    distances = np.linalg.norm(targets[rows] - queries[:, None], axis=2)
    order = np.argsort(distances, axis=1, kind="stable")
    return np.take_along_axis(distances, order, 1), np.take_along_axis(rows, order, 1)


def _umap(components: Floats, ctx: Context) -> Floats:
    k = min(N_NEIGHBORS, len(components) - 1)
    distances, neighbors = _nearest(components, components, k + 1, ctx)
    # Among identical cells, a cell need not come first in its own list.
    others = np.argsort(neighbors == np.arange(len(components))[:, None], 1, kind="stable")[:, :k]
    distances, neighbors = (np.take_along_axis(each, others, 1) for each in (distances, neighbors))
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
    with np.errstate(invalid="ignore"):
        projected = found.project(values.read(block))
    whole = np.isfinite(projected).all(axis=1)
    placed = np.full((len(whole), 2), np.nan, dtype=np.float32)
    ctx = Context(Threads(1))
    distances, anchors = _nearest(projected[whole], found.coordinates, N_ANCHORS, ctx)
    near = positions[anchors]
    # Anchors in another island count for little, or cells would be strewn between islands.
    apart = ((near - near[:, :1]) ** 2).sum(axis=2)
    weights = np.exp(-apart / 2) / (distances + 1e-6)
    placed[whole] = np.einsum("ca,cad->cd", weights / weights.sum(axis=1, keepdims=True), near)
    return placed
