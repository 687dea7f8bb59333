"""The shared look, and the HTML fragments that carry text from the data."""

from collections.abc import Iterable, Sequence
from html import escape
from importlib.resources import files
from typing import Literal

import ipywidgets as widgets

Kind = Literal["info", "good", "warning", "error"]


def stylesheet() -> widgets.HTML:
    """Return a hidden widget that styles every box of the class ``cs-root``."""
    css = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    return widgets.HTML(f"<style>{css}</style>", layout={"display": "none"})


def text(content: object, css_class: str) -> str:
    """Write `content` as text in a block of the given class."""
    return f'<div class="{css_class}">{escape(str(content))}</div>'


def notice(content: object, kind: Kind = "info") -> str:
    """Write `content` as text in a tinted box."""
    role = "alert" if kind == "error" else "status"
    return f'<div class="cs-notice cs-{kind}" role="{role}">{escape(str(content))}</div>'


def link(words: str, address: str) -> str:
    """Write a link that opens in a new tab."""
    return f'<a href="{escape(address)}" target="_blank" rel="noopener">{escape(words)}</a>'


def table(header: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    """Write a small table whose cells are all text."""

    def line(tag: str, cells: Sequence[object]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"

    body = "".join(line("td", row) for row in rows)
    return f'<table class="cs-table">{line("th", header)}{body}</table>'


def set_visible(widget: widgets.DOMWidget, visible: object) -> None:
    """Show a widget, or take it out of the layout."""
    widget.layout.display = None if visible else "none"
