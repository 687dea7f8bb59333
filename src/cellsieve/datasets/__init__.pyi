from .hybrids import hybrid_mixture as hybrid_mixture
from .pbmc import planted_pbmc as planted_pbmc
from .public import kang_2018 as kang_2018
from .simulated import atlas as atlas
from .simulated import example as example
