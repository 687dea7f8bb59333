"""Fields: a control with its label and a line of help, which reads as one argument."""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import ipywidgets as widgets
import traitlets

from cellsieve.errors import InputError

from ..scripted import Scripted
from ..style import lean, plain_layout, text

Options = Sequence[tuple[str, Any]]

_UNCHOSEN = object()


class Field(widgets.VBox):  # type: ignore[misc]
    """One argument of a call. `edits` counts the user's changes."""

    edits = traitlets.Int(0)
    children: Sequence[widgets.Widget]

    def __init__(self, label: str, help: str, *controls: widgets.Widget) -> None:
        self.label = label
        self.control = controls[0]
        self.help = lean(widgets.HTML)
        super().__init__([*controls, self.help], layout=plain_layout())
        self.add_class("cs-field")
        self.explain(help)

    def explain(self, help: str) -> None:
        """Replace the line of help."""
        self.help.value = text(help, "cs-help") if help else ""

    def edited(self, _change: object = None) -> None:
        """Tell observers that the value may have changed."""
        self.edits += 1

    def read(self) -> Any:
        """Return the argument, or raise an `InputError` that says what the user has yet to do."""
        return self.control.value

    def write(self, value: Any) -> None:
        """Show an argument."""
        self.control.value = value

    def refresh(self) -> None:
        """Take the choices from the data again, keeping the user's if it is still there."""


class Flag(Field):
    """A tick box."""

    def __init__(self, label: str, help: str, default: bool = False) -> None:
        super().__init__(
            label, help, lean(widgets.Checkbox, default, description=label, indent=False)
        )
        self.control.observe(self.edited, "value")


class Entry(Field):
    """Typed text or a number. Left blank it is None, unless it is required."""

    def __init__(
        self, label: str, help: str, kind: type = str, default: Any = None, required: bool = False
    ) -> None:
        self._kind, self._required = kind, required or default is not None
        placeholder = "" if self._required else "Optional"
        super().__init__(
            label, help, lean(widgets.Text, description=label, placeholder=placeholder)
        )
        self.write(default)
        self.control.observe(self.edited, "value")

    def read(self) -> Any:
        typed = self.control.value.strip()
        if not typed:
            if self._required:
                raise InputError(f"Fill in “{self.label}”.")
            return None
        if self._kind is str:
            return typed
        if self._kind is list:
            return [part.strip() for part in typed.split(",") if part.strip()]
        try:
            number = self._kind(typed)
        except ValueError:
            number = math.nan
        if not math.isfinite(number):
            example = "a whole number, such as 15" if self._kind is int else "a number, such as 0.5"
            raise InputError(f"“{self.label}” must be {example}, not {typed!r}.")
        return number

    def write(self, value: Any) -> None:
        parts = [] if value is None else value if isinstance(value, list | tuple) else [value]
        self.control.value = ", ".join(map(str, parts))


class Choice(Field):
    """One of a list. With `ask`, none is chosen at first, and `ask` is why Run waits."""

    def __init__(
        self,
        label: str,
        help: str,
        options: Options | Callable[[], Options],
        *,
        ask: str | None = None,
    ) -> None:
        self._options = options if callable(options) else lambda: options
        self._ask = ask
        self._offered: list[tuple[str, Any]] = []
        super().__init__(label, help, lean(widgets.Dropdown, description=label))
        self.refresh()
        self.control.observe(self.edited, "value")

    @property
    def chosen(self) -> Any:
        """The value, or None while none is chosen."""
        value = self._offered[self.control.value or 0][1]
        return None if value is _UNCHOSEN else value

    def read(self) -> Any:
        value = self._offered[self.control.value or 0][1]
        if value is _UNCHOSEN:
            raise InputError(self._ask)
        return value

    def write(self, value: Any) -> None:
        if self._position(value) is None:
            self._offer([*self._offered, (str(value), value)], value)
        self.control.value = self._position(value)

    def refresh(self) -> None:
        current = self._offered[self.control.value or 0][1] if self._offered else _UNCHOSEN
        self._offer([*([("Choose…", _UNCHOSEN)] if self._ask else []), *self._options()], current)

    def _position(self, value: Any) -> int | None:
        values = (each for _, each in self._offered)
        return next((position for position, each in enumerate(values) if each == value), None)

    def _offer(self, options: list[tuple[str, Any]], value: Any) -> None:
        if options == self._offered:
            return
        # The control holds positions, since to ipywidgets a value of None means no choice.
        with self.hold_trait_notifications(), self.control.hold_sync():
            self._offered = options
            self.control.options = [(words, at) for at, (words, _) in enumerate(options)]
            self.control.value = self._position(value) or 0


class _Checklist(Scripted):
    _esm = Path(__file__).with_name("checklist.js").read_text(encoding="utf-8")
    title = traitlets.Unicode().tag(sync=True)
    options: Any = traitlets.List().tag(sync=True)
    checked: Any = traitlets.List().tag(sync=True)


class Checks(Field):
    """Any number of names, each with a note. With `ask`, at least one is needed."""

    def __init__(
        self, label: str, help: str, options: Callable[[], Options], *, ask: str | None = None
    ) -> None:
        self._options, self._ask = options, ask
        super().__init__(label, help, lean(_Checklist, title=label))
        self.refresh()
        self.control.observe(self.edited, "checked")

    @property
    def chosen(self) -> list[str]:
        """The ticked names."""
        names = [name for name, _ in self.control.options]
        return [names[position] for position in self.control.checked if position < len(names)]

    def read(self) -> Any:
        if not self.chosen and self._ask:
            raise InputError(self._ask)
        return self.chosen[0] if len(self.chosen) == 1 else self.chosen or None

    def write(self, value: Any) -> None:
        wanted = [] if value is None else value if isinstance(value, list | tuple) else [value]
        positions = {name: at for at, (name, _) in enumerate(self.control.options)}
        self.control.checked = [positions[name] for name in map(str, wanted) if name in positions]

    def refresh(self) -> None:
        chosen = self.chosen
        with self.hold_trait_notifications(), self.control.hold_sync():
            self.control.options = [list(option) for option in self._options()]
            self.write(chosen)
