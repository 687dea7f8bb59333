from .cells import before_after as before_after
from .cells import embedding as embedding
from .heat import kernel as kernel
from .labels import purity as purity
from .labels import scan as scan
from .labels import scores as scores
from .volcano import markers as markers
