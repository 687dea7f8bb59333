"""A box for the path of a file on the computer that holds the data."""

import os
from collections.abc import Sequence
from pathlib import Path

import ipywidgets as widgets

from .style import plain_layout

MAX_SUGGESTIONS = 50


def start_folder() -> str:
    """Say where a relative path starts. The app's kernel itself runs in a temporary folder."""
    return os.environ.get("CELLSIEVE_APP_FOLDER") or str(Path.cwd())


def _whole(path: str) -> str:
    return os.path.join(start_folder(), os.path.expanduser(path))  # noqa: PTH111, PTH118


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
        typed: str = self.value.strip().strip('"')
        return typed if not typed or "://" in typed else _whole(typed)

    def _suggest(self, _change: object = None) -> None:
        folder, start = os.path.split(self.value)
        try:
            with os.scandir(_whole(folder)) as entries:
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
