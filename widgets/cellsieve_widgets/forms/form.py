"""Fields put together, with the rare ones folded away."""

from collections.abc import Mapping, Sequence
from typing import Any

import ipywidgets as widgets

from ..style import group, lean, text
from .fields import Field


def fold(title: str, *children: widgets.Widget) -> widgets.Accordion:
    """Hide widgets behind a heading that opens."""
    body = group(children, "cs-stack")
    folded: widgets.Accordion = lean(widgets.Accordion, [body], titles=[title]).add_class("cs-fold")
    return folded


class Form(Field):
    """A field that reads as a dict of keyword arguments.

    Each field shows its argument's name, which is the way from the form to Python. What is in
    `lead` comes first, and is no argument.
    """

    def __init__(
        self,
        usual: Mapping[str, Field],
        rare: Mapping[str, Field],
        rare_title: str,
        lead: Sequence[widgets.Widget] = (),
    ) -> None:
        self.fields = {**usual, **rare}
        for name, field in self.fields.items():
            field.children = (*field.children, lean(widgets.HTML, text(name, "cs-argument")))
            field.observe(self.edited, "edits")
        folded = [fold(rare_title, *rare.values())] if rare else []
        super().__init__("", "", group([*lead, *usual.values(), *folded], "cs-stack"))

    def read(self) -> dict[str, Any]:
        return {name: field.read() for name, field in self.fields.items()}

    def write(self, value: Mapping[str, Any]) -> None:
        # One field's choices may follow from an earlier one, and the genes from the layer.
        with self.hold_trait_notifications():
            for name in sorted(self.fields, key=lambda name: name != "layer"):
                if name in value:
                    self.fields[name].write(value[name])

    def refresh(self) -> None:
        with self.hold_trait_notifications():
            for field in self.fields.values():
                field.refresh()
