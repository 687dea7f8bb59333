"""Calibrated labels, as array functions of one fit's embedding and its design."""

from .components import CRITERION
from .design import Design
from .effect import Evidence, effect_test
from .scoring import Scores, score_cells
from .split import Split, split_scores

__all__ = [
    "CRITERION",
    "Design",
    "Evidence",
    "Scores",
    "Split",
    "effect_test",
    "score_cells",
    "split_scores",
]
