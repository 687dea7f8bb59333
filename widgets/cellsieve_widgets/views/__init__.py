"""Linked views of the cells and the results. Each works alone, as ``View(data)``."""

from .embedding import EmbeddingView
from .kernel import KernelView
from .markers import MarkerView
from .scores import ScoreView
from .selection import SelectionView
from .state import ViewState

__all__ = ["EmbeddingView", "KernelView", "MarkerView", "ScoreView", "SelectionView", "ViewState"]
