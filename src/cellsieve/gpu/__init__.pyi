from . import keops as keops
from .encoding import Encoding as Encoding
from .encoding import gene_ranges as gene_ranges
from .planning import MAX_TILE_SIDE as MAX_TILE_SIDE
from .tiles import GpuTiles as GpuTiles
from .tiles import near_rows as near_rows
