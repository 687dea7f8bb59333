"""Which bricks of a grid hold targets, and which cells the grid serves well enough."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...compute import Executor, even_blocks
from .lattice import Lattice

# A second sum, over this many more length scales, shows what the grid's reach leaves out.
_FURTHER = 1.3
_MAX_LOST = 3e-4
_MAX_RIPPLE = 2e-4
# With more nodes than this for each target, a cell has next to no neighbours to average.
_NODES_PER_TARGET = 4
_ROWS = 2048


@dataclass(frozen=True, eq=False)
class Survey:
    """What the grid makes of a gene that is one in every cell."""

    #: The bricks that both a target and a well-served source reach, in order.
    bricks: NDArray[np.int64]
    #: For each source, the sum of its weights.
    totals: NDArray[np.float32]
    #: For each source, the weight on itself that must be taken out again.
    own: NDArray[np.float32]
    #: For each source, the share of its weight that is out of reach.
    lost: NDArray[np.float32]
    outliers: NDArray[np.bool_]
    n_contacts: int


def survey(
    lattice: Lattice,
    sources: NDArray[Any],
    targets: NDArray[Any],
    leaves_itself_out: NDArray[np.bool_],
    threads: Executor,
) -> Survey | None:
    """Survey the grid for points in length scales. None says that it would be too large."""
    label = "Laying a grid"
    found: dict[int, Any] = {}
    order = lattice.order(targets)
    parts = (targets[order[block.rows]] for block in even_blocks(len(targets), _ROWS))
    for bricks, sums in threads.map(partial(_spread, lattice), parts, label=label):
        for brick, part in zip(bricks.tolist(), sums, strict=True):
            found[brick] = found.get(brick, 0) + part
        if len(found) * lattice.nodes_per_brick > _NODES_PER_TARGET * len(targets):
            return None
    bricks = np.array(sorted(found))
    densities = np.array([found[brick] for brick in bricks.tolist()], np.float32)

    # A row needs enough weight to drown what lies beyond even the second sum, and to average out
    # the ripple.
    unseen = np.exp(-((lattice.reach + _FURTHER) ** 2)) * len(targets)
    least = lattice.unit * max(1, unseen / _MAX_LOST, lattice.ripple / _MAX_RIPPLE)
    collect = partial(_collect, lattice, bricks, densities, least, sources, leaves_itself_out)
    order = lattice.order(sources)
    rows = [order[block.rows] for block in even_blocks(len(sources), _ROWS)]
    results = list(threads.map(collect, rows, label=label))
    *by_source, used, n_contacts = map(np.hstack, zip(*results, strict=True))
    places = np.argsort(order)
    totals, own, lost, outliers = (numbers[places] for numbers in by_source)
    return Survey(np.unique(used), totals, own, lost, outliers, int(n_contacts.sum()))


def _spread(lattice: Lattice, points: NDArray[Any]) -> tuple[NDArray[np.int64], NDArray[Any]]:
    """Sum `φ` over points at each node: those within reach, and those further away."""
    contacts = lattice.contacts(points, lattice.reach + _FURTHER)
    weights = lattice.weights(contacts.offsets)
    near = contacts.gaps <= lattice.reach
    sides = np.array([near, ~near], np.float32)
    bricks = np.unique(contacts.bricks)
    sums = [sides[:, pairs] @ weights[pairs] for _, pairs in contacts.among(bricks)]
    return bricks, np.array(sums, np.float64)


def _collect(
    lattice: Lattice,
    bricks: NDArray[np.int64],
    densities: NDArray[np.float32],
    least: float,
    sources: NDArray[Any],
    leaves_itself_out: NDArray[np.bool_],
    rows: NDArray[np.intp],
) -> tuple[Any, ...]:
    points = sources[rows]
    contacts = lattice.contacts(points, lattice.reach + _FURTHER)
    weights = lattice.weights(contacts.offsets)
    near = contacts.gaps <= lattice.reach
    sums = np.zeros((len(weights), 2), np.float32)
    for place, pairs in contacts.among(bricks):
        sums[pairs] = weights[pairs] @ densities[place].T

    def by_cell(values: NDArray[Any]) -> NDArray[Any]:
        return np.bincount(contacts.cells, values, len(points))

    own = np.zeros(len(points))
    if leaves_itself_out[rows].any():
        own = by_cell(near * np.einsum("ij,ij->i", weights, weights)) * leaves_itself_out[rows]
    totals = by_cell(near * sums[:, 0]) - own
    lost = by_cell(~near * sums[:, 0] + sums[:, 1]) / np.maximum(totals, least)
    outliers = (totals < least) | (lost > _MAX_LOST) | ~lattice.covers(points)
    used = contacts.bricks[near & (sums[:, 0] > 0) & ~outliers[contacts.cells]]
    numbers = (part.astype(np.float32) for part in (np.maximum(totals, least), own, lost))
    return *numbers, outliers, np.unique(used), len(used)
