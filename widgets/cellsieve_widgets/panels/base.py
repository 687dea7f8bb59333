"""What both panels do: check a form, run it in the background, and show the runs."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from itertools import count
from typing import Any, ClassVar
from weakref import WeakKeyDictionary

import ipywidgets as widgets

from cellsieve.compute import Executor, notify
from cellsieve.errors import InputError, not_found
from cellsieve.results import HiddenResult, replacement_note
from cellsieve.store import Cells, Data, KeyTaken, keeping_results, open_cells

from ..calls import with_masks
from ..catalog import Catalog, KnownGenes
from ..forms.fields import Entry
from ..forms.form import Form
from ..jobs import JobBar
from ..style import group, lean, notice, stylesheet, text
from ..views import ViewState
from ..wording import LABELS
from . import shared_fields
from .runs import Runs

_CATALOGS: WeakKeyDictionary[ViewState, Catalog] = WeakKeyDictionary()


def catalog_of(state: ViewState) -> Catalog:
    """Return the one catalog that follows a state's data."""
    if state not in _CATALOGS:
        catalog = _CATALOGS[state] = Catalog(state.cells)
        state.observe(
            lambda change: catalog.read(only_results=change.owner.latest_key is not None),
            "revision",
        )
    return _CATALOGS[state]


class MethodPanel(widgets.VBox):  # type: ignore[misc]
    """A form for one method, its Run button, and its runs. A subclass makes the form."""

    #: The method as the papers write it, and what it is for.
    title: ClassVar[str]
    purpose: ClassVar[str]

    def __init__(self, data: Data | ViewState, *, executor: Executor | None = None) -> None:
        self.state = data if isinstance(data, ViewState) else ViewState(data, executor)
        self.catalog = catalog_of(self.state)
        self._layer = shared_fields.layer(self.catalog)
        self.form = self._make_form()
        self._layer.observe(lambda _: self.form.refresh(), "edits")
        self.runs = self._make_runs()
        self.name = Entry(LABELS["key_added"], "", default=self._free_name(self.state.cells))
        self.run_button = lean(widgets.Button).add_class("cs-run")
        self.reason = lean(widgets.HTML)
        self.jobs = JobBar(self.state.executor)

        launch = group([self.name, self.run_button], "cs-row")
        controls = [
            lean(widgets.HTML, text(self.purpose, "cs-purpose")),
            self.form,
            group([group([launch, self.reason], "cs-field"), self.jobs], "cs-launch"),
        ]
        self._results = self._make_results()
        super().__init__([stylesheet(), group(controls, "cs-stack"), self._results])
        self.add_class("cs-root").add_class("cs-panel").add_class(f"cs-{self.runs.method}-panel")

        self.run_button.on_click(self._press)
        self.form.observe(self._check, "edits")
        self.form.observe(self._drop_error, "edits")
        self.name.observe(self._check, "edits")
        self.name.observe(self._drop_error, "edits")
        self.jobs.observe(self._check, "running")
        self.catalog.observe(self._follow_data, "revision")
        self.runs.follow()
        self._check()

    @property
    def code(self) -> str:
        """The Python that repeats the run on show."""
        return str(self.runs.code.value)

    def fill(self, **arguments: Any) -> None:
        """Set fields of the form, by the names of the method's arguments."""
        fields = {**self.form.fields, "key_added": self.name}
        if unknown := next((name for name in arguments if name not in fields), None):
            raise not_found("field", unknown, fields)
        self.form.write(arguments)
        if "key_added" in arguments:
            self.name.write(arguments["key_added"])

    def run(self) -> None:
        """Start the method in the background, as the Run button does."""
        arguments = self._arguments()
        done = partial(self._show_result, arguments["key_added"])
        is_known = arguments["key_added"] in self.catalog.results
        work = partial(self.state.in_turn, partial(self._call, arguments, is_known))
        self.jobs.run(work, done, title=f"Starting {self.title}")

    def wait(self) -> None:
        """Block until the run has ended, and raise what stopped it, if anything did."""
        for jobs in (self.jobs, self.runs.jobs):
            jobs.wait()
            if jobs.error is not None:
                raise jobs.error

    def hand_over_results(self) -> widgets.Widget:
        """Take the results out of the panel, for a page that shows them elsewhere."""
        self.children: Sequence[widgets.Widget] = self.children[:-1]
        return group([self._results], *self._dom_classes, "cs-answer")

    def _known_genes(self) -> KnownGenes:
        return self.catalog.genes_of(self._layer.chosen)

    def _make_runs(self) -> Runs:
        raise NotImplementedError

    def _about_saving(self) -> str:
        return "Counts are never changed."

    def _make_results(self) -> widgets.Widget:
        return self.runs

    def _make_form(self) -> Form:
        raise NotImplementedError

    def _method(self, arguments: dict[str, Any]) -> Callable[..., object]:
        raise NotImplementedError

    def _arguments(self) -> dict[str, Any]:
        if self.jobs.running:
            raise InputError(f"{self.title} is running. Wait for it, or cancel it.")
        return self.form.read() | {"key_added": self.name.read()}

    def _call(self, arguments: dict[str, Any], is_known: bool) -> str:
        """Run the method, and return the name that its result got."""
        state, key = self.state, str(arguments["key_added"])
        values = with_masks(arguments, state.cells)
        try:
            # Another page or program may use the name until this run holds the lock.
            with nullcontext() if is_known else keeping_results():
                self._method(values)(data=state.data, **values, executor=state.executor)
        except KeyTaken:
            free = self._free_name(open_cells(state.data))
            notify(f"A result “{key}” was saved meanwhile, so this one is “{free}”.")
            return self._call(arguments | {"key_added": free}, is_known=False)
        return key

    def _press(self, _button: object) -> None:
        if not self.jobs.running:  # A double click sends two presses.
            with self.jobs.reporting():
                self.run()

    def _show_result(self, asked: str, key: str) -> None:
        self.state.show_run(key)
        if self.name.control.value.strip() == asked:
            self.name.write(self._free_name(self.state.cells))
        self.runs.look_closer()
        self.runs.reveal.scroll()

    def _free_name(self, cells: Cells) -> str:
        """Offer a new name for each run, so that none is lost and any two can be compared."""
        method = self.runs.method
        held = [*cells.keys("uns"), *cells.keys("obs"), *cells.keys("layers"), *cells.keys("obsm")]
        taken = {name.casefold() for name in held}
        names = (method if number == 1 else f"{method}_{number}" for number in count(1))
        ends = "score", "label", "probability", "state"
        claims = ([name, *(HiddenResult.field(name, end) for end in ends)] for name in names)
        return next(claim[0] for claim in claims if taken.isdisjoint(claim))

    def _drop_error(self, _change: object) -> None:
        """An error is about the settings that were run, not about those in the form now."""
        if self.jobs.error is not None:
            self.jobs.clear()

    def _follow_data(self, _change: object) -> None:
        self.form.refresh()
        self._check()

    def _check(self, _change: object = None) -> None:
        replaces = self.name.control.value.strip() in self.runs.names
        self.run_button.description = "Run and replace" if replaces else f"Run {self.title}"
        try:
            self._arguments()
        except InputError as error:
            self.run_button.disabled, self.run_button.tooltip = True, str(error)
            self.reason.value = text(error, "cs-help" if self.jobs.running else "cs-reason")
        else:
            self.run_button.disabled, self.run_button.tooltip = False, ""
            fate = "Replaces that result" if replaces else "Adds a result"
            self.reason.value = text(f"{fate}. {self._about_saving()}", "cs-help")
            if replaces and (note := replacement_note(self.catalog.cells, self.name.read())):
                self.reason.value += notice(note, "warning")
