"""The choice of a file on the computer that holds the data."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import ipywidgets as widgets

from cellsieve.errors import InputError

from ..style import plain_layout
from .fields import Field

MAX_SUGGESTIONS = 50


class PathBox(widgets.Combobox):  # type: ignore[misc]
    """A box that suggests folders, and files with one of the `endings`, as a path is typed.

    A path, unlike an upload, has no limit of size and can stand in the code that repeats a run.
    """

    def __init__(self, label: str, example: str, endings: Sequence[str]) -> None:
        super().__init__(description=label, placeholder=example, layout=plain_layout())
        self._endings = tuple(endings)
        self.observe(self._suggest, "value")
        self._suggest()

    @property
    def path(self) -> str:
        """What is typed, without the quotes that Windows puts round a copied path."""
        return os.path.expanduser(self.value.strip().strip('"'))  # noqa: PTH111

    def _suggest(self, _change: object = None) -> None:
        folder, start = os.path.split(self.value)
        try:
            with os.scandir(os.path.expanduser(folder) or ".") as entries:  # noqa: PTH111
                names = [
                    each.name + os.sep * each.is_dir()
                    for each in entries
                    if each.name.startswith(start)
                    and not each.name.startswith(".")
                    and (each.is_dir() or each.name.lower().endswith(self._endings))
                ]
        except (OSError, ValueError):
            names = []
        lead = self.value.removesuffix(start)
        self.options = [lead + name for name in sorted(names)[:MAX_SUGGESTIONS]]


class File(Field):
    """Reads as the path of a file or a store, or None while blank."""

    def __init__(self, label: str, help: str, example: str, endings: Sequence[str]) -> None:
        super().__init__(label, help, PathBox(label, example, endings))
        self.control.observe(self.edited, "value")

    def read(self) -> Any:
        if not (path := self.control.path) or "://" in path:
            return path or None
        if not os.path.exists(path):  # noqa: PTH110  # Path.exists raises for a name too long.
            raise InputError(f"“{self.label}”: there is no file {path!r} (from {Path.cwd()}).")
        return path

    def write(self, value: Any) -> None:
        self.control.value = "" if value is None else str(value)
