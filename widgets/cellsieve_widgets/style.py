"""The shared look, and the HTML fragments that carry text from the data."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from importlib.resources import files
from typing import Any, Literal

import ipywidgets as widgets

Kind = Literal["info", "good", "warning", "error"]


_SHARED: dict[Callable[[], Any], Any] = {}


def _shared(make: Callable[[], Any]) -> Any:
    """Return the one widget that `make` gives, or a new one if that has been closed."""
    if make not in _SHARED or _SHARED[make].comm is None:
        _SHARED[make] = make()
    return _SHARED[make]


def plain_layout() -> widgets.Layout:
    """Return the layout that widgets share when the stylesheet places them. Do not change it."""
    return _shared(widgets.Layout)


def lean(kind: Any, *arguments: Any, **options: Any) -> Any:
    """Make a widget without a layout and a style of its own.

    Those are two more widgets to load, and most of the bytes in a saved notebook.
    """
    if hasattr(kind, "style"):
        options["style"] = _shared(kind.style.klass)
    return kind(*arguments, layout=plain_layout(), **options)


def group(children: Sequence[widgets.Widget], *css_classes: str) -> widgets.VBox:
    """Put widgets in a box that the stylesheet lays out."""
    return lean(widgets.VBox, children, _dom_classes=css_classes)


class Tabs(widgets.Tab):  # type: ignore[misc]
    """Pages under their titles."""

    def __init__(self, pages: Mapping[str, widgets.Widget]) -> None:
        super().__init__(list(pages.values()), titles=list(pages), layout=plain_layout())
        self.add_class("cs-tabs")

    @property
    def page(self) -> widgets.Widget:
        """The page that is open."""
        return self.children[self.selected_index or 0]

    def open_page(self, page: widgets.Widget) -> None:
        """Bring a page to the front."""
        self.selected_index: int | None = self.children.index(page)


def stylesheet() -> widgets.HTML:
    """Return a hidden widget that styles every box of the class ``cs-root``."""
    return _shared(_read_stylesheet)


def _read_stylesheet() -> widgets.HTML:
    sheets = files(__package__) / "views" / "web" / "views.css", files(__package__) / "style.css"
    css = "".join(each.read_text(encoding="utf-8") for each in sheets)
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


class _Hidden(widgets.Layout):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(display="none")


def set_visible(widget: widgets.DOMWidget, visible: object) -> None:
    """Show a widget, or take it out of the layout."""
    # A layout of its own for each hidden widget would be a sixth of a saved notebook.
    if widget.layout is plain_layout() or isinstance(widget.layout, _Hidden):
        widget.layout = plain_layout() if visible else _shared(_Hidden)
        return
    widget.layout.display = None if visible else "none"
