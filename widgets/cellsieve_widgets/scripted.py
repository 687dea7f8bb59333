"""The base of every widget that has a script of its own."""

from pathlib import Path
from typing import Any
from uuid import uuid4

import traitlets
from anywidget import AnyWidget

_RECOVERY = Path(__file__).with_name("scripted.js").read_text(encoding="utf-8")


class Scripted(AnyWidget):
    """An anywidget that works however late a busy browser loads its script.

    A subclass's `_esm` has a default export with a `render` and no `initialize`.
    """

    _own_id = traitlets.Unicode().tag(sync=True)

    def __init_subclass__(cls, **options: Any) -> None:
        # anywidget makes a subclass for each widget, in which the script is a trait.
        if isinstance(script := cls.__dict__.get("_esm"), str):
            cls._esm = script.replace("export default", "const own =") + _RECOVERY
        super().__init_subclass__(**options)

    def __init__(self, **options: Any) -> None:
        own_id = uuid4().hex
        super().__init__(model_id=own_id, _own_id=own_id, **options)
