"""Serve Jupyter, and run code in a notebook that is open in a page."""

import json
import pickle
from contextlib import contextmanager

import nbformat

from tests.browser.driving import serving

# Neither news nor updates may be fetched.
QUIET = {"@jupyterlab/apputils-extension:notification": {"fetchNews": "false"}}
KERNEL = {"name": "python3", "display_name": "Python 3", "language": "python"}
IMPORTS = """import pickle, pathlib, cellsieve as cs
from cellsieve_widgets import *
from cellsieve_widgets.views import *
%xmode minimal"""
RUN_ASIDE = """async (code) => {
  const { kernel } = jupyterapp.shell.currentWidget.sessionContext.session;
  return (await kernel.requestExecute({ code }).done).content;
}"""
RUN_IN_CELL = """async (code) => {
  const notebook = jupyterapp.shell.currentWidget.content;
  notebook.activeCellIndex = 0;
  notebook.activeCell.model.sharedModel.setSource(code);
  await jupyterapp.commands.execute("notebook:run-cell");
  return notebook.activeCell.model.outputs.toJSON().find((each) => each.output_type === "error");
}"""


@contextmanager
def serving_jupyter(folder):
    """Yield the address of JupyterLab, whose server has Notebook 7 too."""
    settings = folder / ".settings"
    for plugin, values in QUIET.items():
        file = settings / f"{plugin.replace(':', '/')}.jupyterlab-settings"
        file.parent.mkdir(parents=True)
        file.write_text(json.dumps(values))
    options = ["--no-browser", "--allow-root", "--ip=127.0.0.1"]
    for app in ("LabApp", "JupyterNotebookApp"):
        options.append(f"--{app}.expose_app_in_browser=True")
    environment = {"JUPYTERLAB_SETTINGS_DIR": str(settings)}
    with serving("jupyter-lab", *options, folder=folder, **environment) as (_, address):
        yield address


def open_notebook(page, address, route, file, sources):
    """Write a notebook, open it under "lab/tree" or "notebooks", and wait for its kernel."""
    cells = [nbformat.v4.new_code_cell(source) for source in sources]
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"kernelspec": KERNEL}), file)
    page.goto(address.replace("/lab?", f"/{route}/{file.name}?"))
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )


class Notebook:
    """One cell in Notebook 7, which tests fill in turn: a new page and kernel take far longer."""

    def __init__(self, page, address, folder):
        self._page, self._folder = page, folder
        open_notebook(page, address, "notebooks", folder / "shared.ipynb", [""])
        self.run(IMPORTS)

    def run(self, code):
        """Run code in the kernel, and leave the cell's output as it is."""
        reply = self._page.evaluate(RUN_ASIDE, code)
        assert reply["status"] == "ok", "\n".join(reply.get("traceback", []))

    def show(self, code, data):
        """Replace the cell's output by that of `code`, in which `data` is a copy of this one."""
        (self._folder / "data.pickle").write_bytes(pickle.dumps(data))
        self.run("data = pickle.loads(pathlib.Path('data.pickle').read_bytes())")
        error = self._page.evaluate(RUN_IN_CELL, code)
        assert not error, "\n".join(error["traceback"])
