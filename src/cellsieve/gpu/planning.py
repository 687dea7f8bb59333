"""Fit the tile loop into a card's memory."""

from dataclasses import dataclass

from ..errors import ResourceError
from .encoding import ALIGNMENT

#: Threads that read and upload tiles. Each keeps up to three in flight.
READERS = 2

MAX_TILE_SIDE = 8192
_USABLE_SHARE = 0.8


@dataclass(frozen=True)
class TilePlan:
    """The shape of a tile of weights, and how many tiles of targets stay on the card."""

    rows: int
    columns: int
    n_resident: int


@dataclass(frozen=True)
class Shape:
    """What the memory of a job depends on."""

    n_genes: int
    n_dimensions: int
    item_bytes: int
    #: The most targets that one read may hold in main memory.
    max_columns: int

    def tile_bytes(self, columns: int) -> int:
        return columns * (self.n_genes * self.item_bytes + 12 * self.n_dimensions)

    def working_bytes(self, rows: int, columns: int) -> int:
        """Weights, sums and their decoding, tiles in flight, and each reader's temporaries."""
        strip = rows * (columns * self.item_bytes + 16 * self.n_genes + 8 * self.n_dimensions + 24)
        in_flight = (3 * READERS + 1) * self.tile_bytes(columns)
        return strip + in_flight + READERS * 20 * columns * self.n_genes


def plan_tiles(free_bytes: int, shape: Shape) -> TilePlan:
    """Take the largest tiles that fit, and keep as many targets as the rest of the memory holds."""
    budget = int(free_bytes * _USABLE_SHARE)
    widest = max(ALIGNMENT, shape.max_columns // ALIGNMENT * ALIGNMENT)
    side = MAX_TILE_SIDE
    while (working := shape.working_bytes(side, min(side, widest))) > budget:
        side //= 2
        if side < ALIGNMENT:
            raise ResourceError(
                "The GPU has too little free memory for even the smallest tile. Stop the other "
                'programs that use it, or pass device="cpu".'
            )
    columns = min(side, widest)
    return TilePlan(side, columns, (budget - working) // shape.tile_bytes(columns))
