"""The gene sets of a chosen file that the condition raises or lowers."""

import os
from functools import partial

import ipywidgets as widgets
import numpy as np
import pandas as pd

import cellsieve as cs
from cellsieve.compute import Executor
from cellsieve.errors import count
from cellsieve.results import ALPHA
from cellsieve.store import Data
from cellsieve_widgets.paths import PathBox, start_folder
from cellsieve_widgets.style import lean, notice, set_visible, text

from .base import View, box
from .comparisons import ComparisonChoice
from .controls import Download, csv_bytes
from .state import ViewState
from .table import Column, Table

_ENDINGS = (".gmt", ".gmx", ".txt", ".tsv", ".csv", ".xlsx", ".gz")
_COLUMNS = [
    Column("gene_set", "Gene set", "Its name in the file"),
    Column("n_genes", "Genes", "Those that these cells express", ","),
    Column("score", "Score", "A z-score, positive for a raised set", "+.1f"),
    Column("p_adjusted", "Adjusted p", "Benjamini-Hochberg, over all sets and comparisons", ".2g"),
    Column("leading_genes", "Leading genes", "Those that move most in the set's direction"),
]


class PathwayView(View):
    """The table of :func:`cellsieve.genes.pathways`, for a file of gene sets. Nothing is stored.

    Parameters
    ----------
    data
        An AnnData, the path of a zarr store, or a `ViewState` shared with other views.
    key
        The run of :func:`cellsieve.hidden`. By default, the one in the data.
    gene_sets
        The file to start with.
    executor
        Where passes over the data run. A `ViewState` brings its own.
    """

    def __init__(
        self,
        data: Data | ViewState,
        key: str | None = None,
        *,
        gene_sets: str | os.PathLike[str] = "",
        executor: Executor | None = None,
    ) -> None:
        super().__init__(data, executor, "cs-pathways")
        self._follow_run("hidden", key)
        self._found = pd.DataFrame()
        self.file = PathBox("Gene sets", "The path of a file, such as hallmarks.gmt", _ENDINGS)
        self.file.value = os.fspath(gene_sets)
        self.file.add_class("cs-path").observe(self._invalidate, "value")
        self.comparison = ComparisonChoice(self.state)
        self.outcome, self.table = lean(widgets.HTML), Table(None)
        self.csv = Download("pathways.csv", lambda: csv_bytes(self._found), self.jobs)
        bar = box([self.comparison, box([self.csv], "cs-files")], "cs-bar")
        self._results = box([bar, self.table], "cs-card")
        content = [box([self.file], "cs-bar"), self.jobs, self.outcome, self._results]
        self._fill(content, ["hidden_key", "comparison"], with_jobs=False)

    def _draw(self) -> None:
        state, key, path = self.state, self.state.hidden_key, self.file.path
        if key is None:
            self._instead("Pathways can be tested here once HiDDEN has run.")
            return
        self._instead(None)
        found, self.outcome.value = None, ""
        if os.path.isfile(path):  # noqa: PTH113  # Path.is_file raises for a name too long.
            work = partial(cs.genes.pathways, state.data, path, key, executor=state.executor)
            request = state.revision, key, path, os.stat(path).st_mtime_ns  # noqa: PTH116
            found = self.jobs.get(request, work, "Testing the gene sets")
        else:
            self.jobs.drop()
            advice = "Name a GMT file from MSigDB or Enrichr, or a table of sets and genes."
            where = f"A path starts in {start_folder()}."
            self.outcome.value = text(f"{'No such file. ' * bool(path)}{advice} {where}", "cs-help")
        set_visible(self._results, found is not None)
        if found is not None:
            self._show(found)

    def _show(self, found: pd.DataFrame) -> None:
        self._found, summary = found, self.state.hidden_run.summary
        rows = list(zip(summary["group"], summary["level"], strict=True))
        clearest = rows.index((found["group"].iloc[0], found["level"].iloc[0]))
        group, level = rows[self.comparison.follow(summary, clearest)]
        own = found[(found["group"] == group) & (found["level"] == level)]
        is_found = own["p_adjusted"] <= ALPHA
        self.outcome.value = notice(
            f"{is_found.sum():,} of {count(len(own), 'gene set')} raised or lowered at adjusted "
            f"p ≤ {ALPHA:g}, comparing all cells of the samples."
            if len(own)
            else "Not tested here, for want of cells, samples or expressed genes."
        )
        self.table.show(own.assign(tone=np.where(is_found, "good", "")), _COLUMNS)
