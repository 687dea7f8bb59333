from . import keops as keops
from . import racing as racing
from .encoding import Encoding as Encoding
from .encoding import gene_ranges as gene_ranges
from .tiles import GpuTiles as GpuTiles
