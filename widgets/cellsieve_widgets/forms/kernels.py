"""Forms that are generated from the kernels' fields, those of outside packages too."""

import inspect
from contextlib import suppress
from typing import Any

import ipywidgets as widgets

from cellsieve import kernels
from cellsieve.errors import InputError
from cellsieve.kernels import Option

from ..catalog import Catalog
from ..style import group, lean, set_visible
from ..wording import LABELS, in_form_words, label_of
from .fields import Checks, Choice, Entry, Field, Flag, Options
from .form import Form
from .genes import Genes, GeneSource

_TYPED_KINDS = {"int": int, "float": float, "text": str, "texts": list}
_SIGNAL_KINDS = ("columns", "genes")


def field_for(option: Option, catalog: Catalog, genes: GeneSource) -> Field:
    """Make the control that suits one field of a kernel."""
    label = label_of(option.name)
    help = option.help or f"The kernel's option {option.name}."
    ask = f"Choose “{label}”." if option.required else None
    optional: Options = [("None", None)] if option.default is None and not ask else []

    def signals() -> Options:
        embeddings = [(key, "embedding") for key in catalog.cells.keys("obsm")]
        return [*catalog.signal_options(), *embeddings]

    def one_of() -> Options:
        if option.kind == "column":
            return [*optional, *((f"{n} ({note})", n) for n, note in catalog.signal_options())]
        values = catalog.cells.keys("obsp") if option.kind == "obsp" else option.choices
        return [*optional, *((str(value), value) for value in values)]

    if option.kind in _TYPED_KINDS:
        return Entry(label, help, _TYPED_KINDS[option.kind], option.default, option.required)
    if option.kind == "bool":
        return Flag(label, help, bool(option.default))
    field: Field
    if option.nested is not None:
        field = NestedKernel(label, help, option.nested, catalog, genes, required=option.required)
    elif option.kind == "genes":
        field = Genes(label, help, genes, nothing=None if option.required else "None")
    elif option.kind == "columns":
        field = Checks(label, help, signals, ask=ask)
    else:
        field = Choice(label, help, one_of, ask=ask)
    if option.default is not None:
        field.write(option.default)
    return field


class KernelForm(Form):
    """The fields of one kernel class. Reads as a kernel."""

    def __init__(self, kernel: type, catalog: Catalog, genes: GeneSource) -> None:
        self._kernel = kernel
        self.options = kernels.options(kernel)
        usual, rare = (
            {o.name: field_for(o, catalog, genes) for o in self.options if o.advanced == advanced}
            for advanced in (False, True)
        )
        super().__init__(usual, rare, f"{kernel.__name__} options")

    def read(self) -> Any:
        values = super().read()
        try:
            return self._kernel(**values)
        except (ValueError, TypeError) as error:
            signals = [option.name for option in self.options if option.kind in _SIGNAL_KINDS]
            if signals and all(values[name] is None for name in signals):
                labels = " or ".join(f"“{self.fields[name].label}”" for name in signals)
                raise InputError(f"Choose {labels}.") from error
            raise InputError(in_form_words(error)) from error

    def write(self, value: Any) -> None:
        super().write({name: getattr(value, name) for name in self.fields})


class NestedKernel(Field):
    """A kernel that is an option of another. Its form is made when it is first wanted."""

    def __init__(
        self,
        label: str,
        help: str,
        kernel: type,
        catalog: Catalog,
        genes: GeneSource,
        *,
        required: bool,
    ) -> None:
        self._kernel, self._catalog, self._genes = kernel, catalog, genes
        self._form: KernelForm | None = None
        wanted = lean(widgets.Checkbox, description=label, indent=False, disabled=required)
        self._holder = group([], "cs-nested")
        set_visible(self._holder, False)
        super().__init__(label, help, wanted)
        self.children = (*self.children, self._holder)
        wanted.observe(self._toggle, "value")
        wanted.value = required

    def read(self) -> Any:
        return self._form.read() if self._form and self.control.value else None

    def write(self, value: Any) -> None:
        self.control.value = value is not None
        if self._form and value is not None:
            self._form.write(value)

    def refresh(self) -> None:
        if self._form:
            self._form.refresh()

    def _toggle(self, _change: object) -> None:
        if self._form is None:
            self._form = KernelForm(self._kernel, self._catalog, self._genes)
            self._form.observe(self.edited, "edits")
            self._holder.children = [self._form]
        set_visible(self._holder, self.control.value)
        self.edited()


class KernelChoice(Field):
    """Any installed kernel, with its form below. Reads as a kernel."""

    def __init__(self, catalog: Catalog, genes: GeneSource) -> None:
        self._catalog, self._genes = catalog, genes
        self._forms: dict[type, KernelForm] = {}
        names = [(name.capitalize(), kernel) for name, kernel in kernels.available().items()]
        self.choice = Choice(LABELS["kernel"], "", names)
        self._holder = group([])
        super().__init__("", "", group([self.choice, self._holder], "cs-stack"))
        self.choice.observe(self._switch, "edits")
        self._switch()

    @property
    def form(self) -> KernelForm:
        """The form of the chosen kernel."""
        return self._forms[self.choice.read()]

    def read(self) -> Any:
        return self.form.read()

    def write(self, value: Any) -> None:
        self.choice.write(type(value))
        self.form.write(value)

    def refresh(self) -> None:
        for form in self._forms.values():
            form.refresh()

    def _switch(self, _change: object = None) -> None:
        kernel = self.choice.read()
        self.choice.explain((inspect.getdoc(kernel) or "").partition("\n")[0])
        if kernel not in self._forms:
            self._forms[kernel] = KernelForm(kernel, self._catalog, self._genes)
            self.form.observe(self.edited, "edits")
        for earlier in self._holder.children:
            self._carry_signal(earlier)
        self._holder.children = [self.form]
        self.edited()

    def _carry_signal(self, earlier: KernelForm) -> None:
        """Trying another kernel on the same signal should take one click."""
        shared = {(o.name, o.kind) for o in earlier.options if o.kind in _SIGNAL_KINDS}
        for option in self.form.options:
            if (option.name, option.kind) in shared:
                with suppress(InputError):
                    value = earlier.fields[option.name].read()
                    if value is not None or not option.required:
                        self.form.fields[option.name].write(value)
