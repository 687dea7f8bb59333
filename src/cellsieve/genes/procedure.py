"""What every marker test does, and the table it ends in."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..matrix import Matrix
from ..stats import Floats
from ..store import GeneIndex
from .comparisons import LabeledCells
from .equal_depth import CellDepths
from .moments import DESCRIBED, EffectScale, Measures, describe


class Procedure(ABC):
    """A test of one comparison: set up from its labels, measured on strips, concluded once."""

    #: The adjusted p-value under which a gene is a marker, unless the user names another.
    alpha = 0.05
    #: Why this comparison cannot be tested, if it cannot.
    skip_reason = ""
    #: Whether it allows for depth and for a filter that knew the design.
    is_controlled = False

    @abstractmethod
    def __init__(self, cells: LabeledCells, depths: CellDepths | None) -> None: ...

    @property
    def bytes_per_gene(self) -> int:
        """The size of the tables that `measure` builds for each gene."""
        return 0

    @abstractmethod
    def measure(self, x: Matrix, genes: NDArray[np.uint32]) -> Measures:
        """Reduce the comparison's cells × a strip of numbered genes to a few numbers a gene."""

    def pool(self, measures: Measures, scale: EffectScale) -> Measures:
        """Add what is learnt from all genes together, whichever of them are asked for."""
        return measures

    @abstractmethod
    def conclude(self, measures: Measures, scale: EffectScale, alpha: float) -> pd.DataFrame:
        """Turn the measures of the genes asked for into a table with one row for each."""


def gene_table(
    described: Measures,
    scale: EffectScale,
    score: Floats,
    p_value: Floats,
    p_adjusted: Floats,
    p_adjusted_original: Floats,
    alpha: float,
) -> pd.DataFrame:
    """Lay out a test's results beside the means and shares from `describe`."""
    return pd.DataFrame(
        {
            "effect": scale.effect(described["mean"], described["mean_rest"], described["sizes"]),
            "score": score,
            "p_value": p_value,
            "p_adjusted": p_adjusted,
            "p_adjusted_original": p_adjusted_original,
            "significant": p_adjusted < alpha,
            "only_refined": (p_adjusted < alpha) & (p_adjusted_original >= alpha),
            **{name: described[name] for name in DESCRIBED},
        }
    )


def gene_columns(genes: GeneIndex, chosen: Any = slice(None)) -> dict[str, Any]:
    """Give each gene's symbol, and its `gene_id` too where the data names it otherwise."""
    names = {"gene": genes.symbols}
    if not genes.symbols.equals(genes.names):
        names["gene_id"] = genes.names
    return {
        name: np.asarray(each[chosen].astype(str), dtype=object) for name, each in names.items()
    }


def ranked(
    table: pd.DataFrame, genes: dict[str, Any], group: str, level: str, state: str
) -> pd.DataFrame:
    """Name the rows of one test's table, and put the highest score first."""
    names = {"group": group, "level": level, "state": state, **genes}
    named = pd.concat([pd.DataFrame(names, dtype=object), table], axis=1)
    return named.sort_values("score", ascending=False, kind="stable", ignore_index=True)


def empty_table() -> pd.DataFrame:
    """Give the table's columns with no rows."""
    nothing = np.empty(0)
    described = describe(np.empty((0, 0)), nothing > 0)
    table = gene_table(described, EffectScale(None), nothing, nothing, nothing, nothing, 0)
    return ranked(table, {"gene": nothing}, "", "", "")
