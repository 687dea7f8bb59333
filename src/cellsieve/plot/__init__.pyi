from .cells import before_after as before_after
from .cells import embedding as embedding
