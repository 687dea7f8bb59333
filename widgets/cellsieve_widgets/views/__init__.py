"""Linked views of the cells and the results. Each works alone, as ``View(data)``."""

from .abundance import AbundanceView
from .embedding import EmbeddingView
from .kernel import KernelView
from .markers import MarkerView
from .pathways import PathwayView
from .scores import ScoreView
from .selection import SelectionView
from .state import ViewState

__all__ = [
    "AbundanceView",
    "EmbeddingView",
    "KernelView",
    "MarkerView",
    "PathwayView",
    "ScoreView",
    "SelectionView",
    "ViewState",
]
