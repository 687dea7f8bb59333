from .driver import hidden as hidden
from .purity import purity as purity
from .stored import relabel as relabel
from .stored import stored_design as stored_design
