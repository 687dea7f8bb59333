"""The panel that runs HiDDEN."""

from typing import Any

from cellsieve.errors import InputError, count
from cellsieve.labeling import CHOICES

from .. import guesses
from ..forms.covariates import Covariates
from ..forms.fields import Checks, Choice, Field, Options
from ..forms.form import Form
from ..forms.genes import Genes
from ..style import set_visible
from . import shared_fields
from .base import MethodPanel
from .hidden_runs import HiddenRuns


def _choices(option: str) -> Options:
    return [(name, value) for value, name in CHOICES[option].items()]


_COMPONENTS: Options = [
    *_choices("n_pcs"),
    *((str(number), number) for number in (2, 5, 10, 15, 20, 30, 40, 50, 60)),
]


class HiddenPanel(MethodPanel):
    """A form that runs `cellsieve.hidden` in the background, with its results below.

    Parameters
    ----------
    data
        An AnnData, the path of a zarr store, or a `ViewState` shared with views.
    executor
        Where runs go: `None` for threads, or `cellsieve_scale.connect(...)`.
    """

    runs_class = HiddenRuns
    title = "HiDDEN"
    purpose = "Only some cells of a diseased or treated sample respond. HiDDEN finds which."

    def _make_form(self) -> Form:
        catalog = self.catalog
        self._condition = Choice(
            "Condition",
            "The column that tells cases from controls.",
            catalog.label_options,
            ask="Choose the column that holds the condition.",
        )
        self._control = Checks(
            "Controls",
            "Tick the healthy or untreated. The rest are cases.",
            self._levels,
            ask="Tick the level that is the control.",
        )
        sample = Choice(
            "Sample",
            "The replicates: donors, patients or mice.",
            lambda: [*catalog.label_options(), ("None: cells are the replicates", None)],
            ask="Choose the column of donors or samples, or say that there is none.",
        )
        cell_type = Choice(
            "Cell type",
            "Each type is compared with its own controls.",
            lambda: [*catalog.label_options(), ("None: all cells are one type", None)],
            ask="Choose the column of cell types, or say that all cells are one type.",
        )
        usual: dict[str, Field] = {
            "condition": self._condition,
            "control": self._control,
            "sample_key": sample,
            "groupby": cell_type,
            "covariates": Covariates(
                "Allow for", "Differences between the arms that are not the disease.", catalog
            ),
        }
        form = Form(usual, self._rare_fields(), "More options")
        self._condition.observe(self._offer_levels, "edits")
        self._fit.observe(self._offer_known_cases, "edits")
        self._levels_of: str | None = None
        self._offer_known_cases()

        likely = {
            "condition": guesses.condition_column(catalog),
            "sample_key": guesses.sample_column(catalog),
            "groupby": guesses.cell_type_column(catalog),
        }
        form.write({name: column for name, column in likely.items() if column is not None})
        return form

    def _rare_fields(self) -> dict[str, Field]:
        catalog = self.catalog

        def optional_column() -> Options:
            return [("None", None), *catalog.label_options()]

        self._fit = Choice("Fit", "How several case levels share a model.", _choices("fit"))
        self._known_case = Checks(
            "Known cases",
            "Levels that join every fit, such as advanced disease.",
            lambda: self._levels() if self._fit.chosen == "per_sample" else [],
        )
        return {
            "pair_key": Choice(
                "Paired by", "The donor, if its samples have ids of their own.", optional_column
            ),
            "strata_key": Choice(
                "Compare within",
                "Match controls by time point or batch.",
                optional_column,
            ),
            "mask_obs": shared_fields.cohort("Cells", "The others get no score.", catalog),
            "mask_var": Genes("Genes", "The genes to learn from.", catalog, nothing="All genes"),
            "layer": shared_fields.layer(catalog),
            "normalize": shared_fields.normalize(),
            "use_rep": shared_fields.embedding(
                "Embedding", "Learn from coordinates that you already have.", catalog
            ),
            "reduce": Choice(
                "Summarise genes by",
                "Thousands of genes become a few components.",
                _choices("reduce"),
            ),
            "n_pcs": Choice("Components", "More see finer effects, and more noise.", _COMPONENTS),
            "classifier": Choice(
                "Classifier",
                "The model that scores how case-like a cell is.",
                _choices("classifier"),
            ),
            "binarize": Choice(
                "From scores to labels",
                "The paper’s rules split the cases in two, effect or not.",
                _choices("binarize"),
            ),
            "call": Choice(
                "Call cells affected",
                "Calls without a significant effect may be noise.",
                _choices("call"),
            ),
            "fit": self._fit,
            "known_case": self._known_case,
            "rng": shared_fields.seed(),
            "device": shared_fields.device(),
        }

    def _levels(self) -> Options:
        column = self.catalog.columns.get(self._condition.chosen)
        return [(level, count(n, "cell")) for level, n in column.counts.items()] if column else []

    def _offer_levels(self, _change: object) -> None:
        column = self.catalog.columns.get(self._condition.chosen)
        if column is not None and column.name == self._levels_of:
            return
        self._levels_of = column.name if column else None
        self._known_case.refresh()
        self._control.refresh()
        self._control.write(guesses.control_levels(column) if column else None)

    def _offer_known_cases(self, _change: object = None) -> None:
        self._known_case.refresh()
        set_visible(self._known_case, self._fit.chosen == "per_sample")

    def _arguments(self) -> dict[str, Any]:
        arguments = super()._arguments()
        if len(self._control.chosen) == len(self._levels()):
            raise InputError("Every level is ticked as a control. Leave at least one as a case.")
        return arguments
