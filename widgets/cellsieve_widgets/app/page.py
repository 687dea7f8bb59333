"""What the kernel behind each visit shows."""

import os

import ipywidgets as widgets

from cellsieve.errors import CellsieveError

from ..jobs import explain
from ..style import stylesheet
from ..workbench import Workbench
from .memory import FormMemory


def build() -> widgets.Widget:
    """Open the store that the server names in the environment, so that its path is never code."""
    try:
        executor = None
        if scheduler := os.environ["CELLSIEVE_APP_SCHEDULER"]:
            from cellsieve_scale import connect

            executor = connect(scheduler)
        workbench = Workbench(os.environ["CELLSIEVE_APP_DATA"], executor=executor)
        workbench.children = [*workbench.children, FormMemory(workbench)]
        return workbench
    except CellsieveError as error:
        return widgets.VBox([stylesheet(), widgets.HTML(explain(error))]).add_class("cs-root")
