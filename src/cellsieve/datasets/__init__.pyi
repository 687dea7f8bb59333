from .pbmc import planted_pbmc as planted_pbmc
from .simulated import example as example
