"""Kernels: how alike two cells are under the signal that SiFT removes."""

from .distance import Distance
from .fields import Option, options
from .forms import Decay, Kernel, Metric, States, Weights
from .inputs import Inputs
from .knn import Knn
from .mapping import Mapping
from .precomputed import Precomputed
from .registry import available, describe, rebuild

__all__ = [
    "Decay",
    "Distance",
    "Inputs",
    "Kernel",
    "Knn",
    "Mapping",
    "Metric",
    "Option",
    "Precomputed",
    "States",
    "Weights",
    "available",
    "describe",
    "options",
    "rebuild",
]
