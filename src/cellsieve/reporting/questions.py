"""The parts of a report on abundance, pathways, and ligands and receptors."""

from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from .. import plot
from ..genes import ligand_receptor, pathways
from ..labeling import abundance, abundance_in_words
from ..results import ALPHA, HiddenResult, MarkersResult
from .page import Page, Picture, Section, csv_url

_MAX_ROWS, _MAX_PICTURES = 15, 4
_METHODS = {
    "abundance": "Cell types' shares of each sample were compared by t-tests on the arcsine "
    "square root scale, after propeller (Phipson et al. 2022).",
    "pathways": "Gene sets were tested on pseudobulks, both between samples and against the other "
    "genes, after fry (Wu et al. 2010) and camera (Wu and Smyth 2012); the larger p-value counted.",
    "pairs": "A ligand-receptor pair took the marker test of its ligand or receptor, where the "
    "partner type expressed the other.",
}


@dataclass
class Answer:
    """The clearest `rows` of a table, all of which is at `url`."""

    rows: list[dict[Any, Any]]
    n_rows: int
    url: str
    pictures: list[Picture] = field(default_factory=list)

    @classmethod
    def of(cls, table: pd.DataFrame) -> "Answer":
        rows = table.sort_values("p_value", kind="stable").head(_MAX_ROWS)
        rows = rows.assign(is_found=rows["p_adjusted"] <= ALPHA)
        return cls(rows.to_dict("records"), len(table), csv_url(table))


def answers(
    section: Section, page: Page, run: HiddenResult, markers: MarkersResult | None
) -> dict[str, Answer]:
    """Answer what the run and the page's arguments allow, and add to its finding and methods."""
    found = {}
    if "abundance" in run.record:
        found["abundance"] = Answer.of(table := abundance(page.cells, run.key))
        section.finding = f"{section.finding} {abundance_in_words(table)}".strip()
        found["abundance"].pictures = section.draw(
            lambda ax: plot.abundance(page.cells, run.key, ax=ax),
            "Each cell type's share of each sample, with the arms' means and adjusted p-values.",
            (7.5, 1.4 + 0.42 * min(table["group"].nunique(), 30)),
        )
    with section.noting("The pathways are left out."):
        if page.gene_sets is not None:
            sets = pathways(page.cells, page.gene_sets, run.key, executor=page.executor)
            found["pathways"] = Answer.of(sets)
            shown = sets[sets["p_adjusted"] <= ALPHA].drop_duplicates(["group", "level"])
            for row in shown.head(_MAX_PICTURES).itertuples():
                found["pathways"].pictures += section.draw(
                    lambda ax, row=row: plot.pathways(  # type: ignore[misc]
                        sets, group=row.group, level=row.level, ax=ax
                    ),
                    "The gene sets that change most, with their leading genes. A hollow bar is "
                    "not significant.",
                    (9, 4),
                )
    with section.noting("The ligands and receptors are left out."):
        if page.pairs is not None:
            data = page.cells if markers is None else markers.holder
            pairs = ligand_receptor(data, page.pairs, run.key, executor=page.executor)
            found["pairs"] = Answer.of(pairs[pairs["p_adjusted"] <= ALPHA])
    section.methods = " ".join([section.methods, *map(_METHODS.__getitem__, found)])
    return found
