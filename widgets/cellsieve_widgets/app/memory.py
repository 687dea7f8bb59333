"""Keep the forms across a reload of the app's page, which gets a new kernel."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any

import traitlets

from cellsieve import kernels
from cellsieve.errors import InputError
from cellsieve.reporting import Cohort

from ..panels.base import MethodPanel
from ..scripted import Scripted
from ..workbench import Workbench


class FormMemory(Scripted):
    """Sends every edit to the browser, and fills the forms from what an earlier page sent."""

    _esm = Path(__file__).with_name("memory.js").read_text(encoding="utf-8")
    store = traitlets.Unicode().tag(sync=True)
    forms = traitlets.Unicode().tag(sync=True)

    def __init__(self, workbench: Workbench) -> None:
        super().__init__(store=str(workbench.state.cells.location), layout={"display": "none"})
        self._dock = workbench.dock
        for panel in self._dock.children:
            panel.form.observe(self._keep, "edits")
            panel.name.observe(self._keep, "edits")
            panel.jobs.observe(self._keep, "running")
        self._dock.observe(self._keep, "selected_index")
        self.on_msg(self._restore)

    def _keep(self, _change: object) -> None:
        forms = [_settings(panel) for panel in self._dock.children]
        self.forms = json.dumps({"open": self._dock.selected_index, "forms": forms}, default=_plain)

    def _restore(self, _widget: object, kept: str, _buffers: object) -> None:
        content = json.loads(kept)
        for panel, settings in zip(self._dock.children, content["forms"], strict=True):
            with panel.jobs.reporting():
                panel.fill(**{name: _restored(value) for name, value in settings.items()})
        self._dock.selected_index = content["open"]


def _settings(panel: MethodPanel) -> dict[str, Any]:
    settings = {}
    for name, field in {**panel.form.fields, "key_added": panel.name}.items():
        with suppress(InputError):  # It is not filled in yet.
            settings[name] = field.read()
    return settings


def _plain(value: Any) -> dict[str, Any]:
    if isinstance(value, Cohort):
        return {"column": value.column, "values": value.values}
    return kernels.describe(value)


def _restored(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    if "column" in value:
        return Cohort(value["column"], tuple(value["values"]))
    return kernels.rebuild(value)
