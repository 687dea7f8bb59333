from ._markers import markers as markers
from ._markers import stored_markers as stored_markers
from .gene_sets import Overlap as Overlap
from .gene_sets import enrichment as enrichment
from .gene_sets import overlap as overlap
from .gmt import read_gmt as read_gmt
from .selections import contrast as contrast
from .signatures import signature_activity as signature_activity
