"""The choice of a file."""

import os
from collections.abc import Sequence
from typing import Any

from cellsieve.errors import InputError

from ..paths import PathBox
from .fields import Field


class File(Field):
    """Reads as the path of a file or a store, or None while blank."""

    def __init__(self, label: str, help: str, example: str, endings: Sequence[str]) -> None:
        super().__init__(label, help, PathBox(label, example, endings))
        self.control.observe(self.edited, "value")

    def read(self) -> Any:
        if not (path := self.control.path) or "://" in path:
            return path or None
        if not os.path.exists(path):  # noqa: PTH110  # Path.exists raises for a name too long.
            raise InputError(f"“{self.label}”: there is no file {path!r}.")
        return path

    def write(self, value: Any) -> None:
        self.control.value = "" if value is None else str(value)
