"""Linked views of the cells and the results. Each works alone, as ``View(data)``."""

from .embedding import EmbeddingView
from .state import ViewState

__all__ = ["EmbeddingView", "ViewState"]
