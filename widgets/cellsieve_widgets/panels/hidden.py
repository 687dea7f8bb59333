"""The panel that runs HiDDEN."""

import inspect
from collections.abc import Callable
from typing import Any

import ipywidgets as widgets

import cellsieve as cs
from cellsieve.errors import InputError

from .. import guesses
from ..catalog import Column
from ..forms.covariates import Covariates
from ..forms.fields import Checks, Choice, Entry, Field, Options
from ..forms.files import File
from ..forms.form import Form
from ..forms.genes import Genes
from ..forms.terms import Controls, Interaction, level_options
from ..style import Tabs, set_visible
from ..wording import LABELS, options_of
from . import shared_fields
from .base import MethodPanel
from .design import DesignView
from .hidden_runs import HiddenRuns

_COMPONENTS: Options = [
    *options_of("n_pcs"),
    *((str(number), number) for number in (2, 5, 10, 15, 20, 30, 40, 50, 60)),
]
# The options of learning, with their defaults. Stored states have been learnt already.
_LEARNING = {
    name: each.default
    for name, each in inspect.signature(cs.hidden).parameters.items()
    if name not in inspect.signature(cs.transfer).parameters
}


class HiddenPanel(MethodPanel):
    """A form that runs `cellsieve.hidden` in the background, beside the design and the results.

    Parameters
    ----------
    data
        An AnnData, the path of a zarr store, or a `ViewState` shared with views.
    executor
        Where runs go: `None` for threads, or `cellsieve_scale.connect(...)`.
    """

    runs: HiddenRuns
    title = "HiDDEN"
    purpose = "Only some cells of a diseased or treated sample respond. HiDDEN finds which."

    def _make_form(self) -> Form:
        catalog = self.catalog
        self._condition = Choice(
            LABELS["condition"],
            "The column that tells cases from controls.",
            catalog.label_options,
            ask="Choose the column that holds the condition.",
        )
        self._control = Controls(self._column)
        sample = Choice(
            LABELS["sample_key"],
            "The replicates: donors, patients or mice.",
            lambda: [*catalog.label_options(), *options_of("sample_key")],
            ask="Choose the column of donors or samples, or say that there is none.",
        )
        cell_type = Choice(
            LABELS["groupby"],
            "Each is compared with its own controls.",
            lambda: [*catalog.label_options(), *options_of("groupby")],
            ask="Choose the column of cell types, or say that all cells are one type.",
        )
        usual: dict[str, Field] = {
            "condition": self._condition,
            "control": self._control,
            "sample_key": sample,
            "groupby": cell_type,
            "covariates": Covariates(
                LABELS["covariates"], "What differs between arms, beside disease.", catalog
            ),
        }
        form = Form(usual, self._rare_fields(), "More options")
        self._condition.observe(self._offer_levels, "edits")
        self._fit.observe(self._offer_known_cases, "edits")
        self._states.observe(self._offer_learning, "edits")
        self._levels_of: str | None = None
        set_visible(self._states_key, False)
        self._offer_known_cases()

        likely = {
            "condition": guesses.condition_column(catalog),
            "sample_key": guesses.sample_column(catalog),
            "groupby": guesses.cell_type_column(catalog),
        }
        form.write({name: column for name, column in likely.items() if column is not None})
        return form

    def _make_runs(self) -> HiddenRuns:
        return HiddenRuns(self.state, self.catalog, self._reuse)

    def _reuse(self, arguments: dict[str, Any]) -> None:
        """An argument that a run does not record must not stay as the form had it."""
        self.form.write(dict.fromkeys(["interaction", "states", "key"]) | arguments)

    def _make_results(self) -> widgets.Widget:
        self.design = DesignView(self.state, self.form)
        self.pages = Tabs({"Answer": self.runs, "Design": self.design})
        self.design.observe(self._check, "obstacle")
        self.design.observe(lambda _: self.pages.open_page(self.design), "changes")
        self.state.observe(self._open_result, "revision")
        self._open_result()
        return self.pages

    def _open_result(self, change: object = None) -> None:
        """Until there is a result, the design is the only page."""
        key = self.state.hidden_key
        (self.pages.remove_class if key else self.pages.add_class)("cs-no-result")
        if key is None:
            self.pages.open_page(self.design)
        elif change is None or self.state.latest_key == key:
            self.pages.open_page(self.runs)

    def _rare_fields(self) -> dict[str, Field]:
        catalog = self.catalog

        def optional_column() -> Options:
            return [("None", None), *catalog.label_options()]

        self._fit = shared_fields.one_of("fit", "How several case levels share a model.")
        self._known_case = Checks(
            LABELS["known_case"],
            "Levels that join every fit, such as advanced disease.",
            lambda: self._levels() if self._fit.chosen == "per_sample" else [],
        )
        self._states = File(
            LABELS["states"],
            "Test only these, which takes fewer samples.",
            "Optional: the path of states.json",
            [".json"],
        )
        self._states_key = Entry(LABELS["key"], "Its name, if that store has several runs.")
        return {
            "interaction": Interaction(catalog),
            "states": self._states,
            "key": self._states_key,
            "pair_key": Choice(
                LABELS["pair_key"],
                "The donor, if its samples have ids of their own.",
                optional_column,
            ),
            "strata_key": Choice(
                LABELS["strata_key"],
                "Match controls by time point or batch.",
                optional_column,
            ),
            "mask_obs": shared_fields.cohort("mask_obs", "The others get no score.", catalog),
            "mask_var": Genes(
                LABELS["mask_var"],
                "The genes to learn from.",
                self._known_genes,
                nothing="All genes",
            ),
            "layer": self._layer,
            "normalize": shared_fields.normalize(),
            "use_rep": shared_fields.embedding(
                "use_rep", "Learn from coordinates that you already have.", catalog
            ),
            "reduce": shared_fields.one_of("reduce", "Thousands of genes become a few components."),
            "n_pcs": Choice(
                LABELS["n_pcs"], "More see finer effects, and more noise.", _COMPONENTS
            ),
            "classifier": shared_fields.one_of(
                "classifier", "The model that scores how case-like a cell is."
            ),
            "binarize": shared_fields.one_of(
                "binarize", "The paper’s rules split the cases in two, effect or not."
            ),
            "call": shared_fields.one_of(
                "call", "Calls without a significant effect may be noise."
            ),
            "fit": self._fit,
            "known_case": self._known_case,
            "rng": shared_fields.seed(),
            "device": shared_fields.device(),
        }

    def _column(self) -> Column | None:
        return self.catalog.columns.get(self._condition.chosen)

    def _levels(self) -> Options:
        return level_options(self._column())

    def _offer_levels(self, _change: object) -> None:
        column = self._column()
        if column is not None and column.name == self._levels_of:
            return
        self._levels_of = column.name if column else None
        self._known_case.refresh()
        self._control.refresh()
        self._control.write(guesses.control_levels(column) if column else [])

    def _offer_known_cases(self, _change: object = None) -> None:
        self._known_case.refresh()
        set_visible(self._known_case, self._fit.chosen == "per_sample")

    def _offer_learning(self, _change: object) -> None:
        path = self._states.control.path
        if path:
            self.form.write(_LEARNING)
        for name in _LEARNING:
            set_visible(self.form.fields[name], not path)
        self._offer_known_cases()
        set_visible(self._states_key, ".zarr" in path)

    def _method(self, arguments: dict[str, Any]) -> Callable[..., object]:
        return cs.transfer if "states" in arguments else cs.hidden

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        unused = ("states", "key") if arguments["states"] is None else _LEARNING
        arguments = {name: value for name, value in arguments.items() if name not in unused}
        if arguments["control"] is not None and len(self._control.chosen) == len(self._levels()):
            raise InputError("Every level is ticked as a control. Leave at least one as a case.")
        if self.design.obstacle:
            raise InputError(self.design.obstacle)
        return arguments
