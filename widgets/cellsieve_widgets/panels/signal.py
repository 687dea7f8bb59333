"""The SiFT form's first question, whose answer sets up a kernel."""

from functools import partial
from typing import Any

import ipywidgets as widgets

import cellsieve as cs
from cellsieve.errors import InputError
from cellsieve.reporting import Cohort

from .. import guesses
from ..catalog import Catalog
from ..forms.fields import Choice
from ..forms.genes import Genes
from ..forms.kernels import KernelChoice
from ..jobs import JobBar
from ..style import lean, set_visible
from ..views import ViewState
from ..wording import LABELS

_COMPONENTS = "X_pca"
_ANSWERS = [
    ("A column that holds it", "column"),
    ("Its marker genes", "genes"),
    ("Reference cells that show it alone", "reference"),
]


class KnownSignal(Choice):
    """What the user knows of the signal. It follows a `kernel` or `target` that is set directly."""

    def __init__(
        self,
        state: ViewState,
        catalog: Catalog,
        kernel: KernelChoice,
        target: Choice,
        layer: Choice,
    ) -> None:
        super().__init__("What you know of the signal", "", _ANSWERS)
        self._state, self._catalog = state, catalog
        self._kernel, self._target, self._layer = kernel, target, layer
        self._is_setting = False
        self.jobs = JobBar(state.executor)
        self.components_button = lean(
            widgets.Button,
            description="Compute principal components",
            tooltip=f"Cells are matched to reference cells in them. Saved as {_COMPONENTS}.",
        )
        self.components_button.on_click(self._compute)
        self.children = (*self.children, self.components_button, self.jobs)
        self.observe(self._set_up, "edits")
        for field in (kernel, target):
            field.observe(self._follow, "edits")
        catalog.observe(self._show, "revision")
        self.jobs.observe(self._show, "running")
        self._show()

    def check(self) -> None:
        """Ask for the reference cells and a way to match them, if the filter is to use some."""
        if self.chosen != "reference":
            return
        if self._target.chosen is None:
            raise InputError(f"Choose “{LABELS['target']}”.")
        try:
            self._kernel.read()
        except InputError as error:
            if _COMPONENTS in self._catalog.cells.keys("obsm"):
                raise
            raise InputError(f"{error} Or press “{self.components_button.description}”.") from error

    def _set_up(self, _change: object) -> None:
        if self._is_setting:
            return
        known, kernel = self.chosen, self._kernel
        self._is_setting = True
        try:
            self._target.write(self._controls() if known == "reference" else None)
            kernel.choice.write(cs.kernels.Mapping if known == "column" else cs.kernels.Knn)
            genes: list[str] | None = [] if known == "genes" else None
            on = _COMPONENTS if known == "reference" else None
            for name, value in {"on": on, "genes": genes}.items():
                if name in kernel.form.fields:
                    kernel.form.fields[name].write(value)
        finally:
            self._is_setting = False
        self._show()

    def _follow(self, change: Any) -> None:
        if self._is_setting:
            return
        genes = self._kernel.form.fields.get("genes")
        known = "genes" if isinstance(genes, Genes) and genes.is_used else "column"
        is_choosing = self.chosen == "reference" and change.owner is self._kernel
        if self._target.chosen is not None or is_choosing:
            known = "reference"
        self._is_setting = True
        try:
            self.write(known)
        finally:
            self._is_setting = False
        self._show()

    def _controls(self) -> Cohort | None:
        """Give the cells that are named as controls, if one level is."""
        column = self._catalog.columns.get(guesses.condition_column(self._catalog) or "")
        if column is None or len(levels := guesses.control_levels(column)) != 1:
            return None
        cohort = Cohort(column.name, tuple(column.spellings[levels[0]]))
        return cohort if any(cohort == each for _, each in self._catalog.cohort_options()) else None

    def _show(self, _change: object = None) -> None:
        is_reference = self.chosen == "reference"
        is_lacking = _COMPONENTS not in self._catalog.cells.keys("obsm")
        set_visible(self._target, is_reference)
        set_visible(self.components_button, is_reference and is_lacking and not self.jobs.running)

    def _compute(self, _button: object) -> None:
        state = self._state
        options = {"layer": self._layer.chosen, "key_added": _COMPONENTS}
        write = partial(cs.pca, state.data, **options, executor=state.executor)
        self.jobs.run(partial(state.in_turn, write), self._tick, title="Computing components")

    def _tick(self, _result: object) -> None:
        self._state.refresh()
        if (on := self._kernel.form.fields.get("on")) is not None:
            on.write(_COMPONENTS)
