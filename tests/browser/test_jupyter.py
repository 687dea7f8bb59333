"""The workbench in JupyterLab and Notebook 7, before and after the page reloads."""

import re

import pytest
from playwright.sync_api import expect

from tests.browser.driving import choose
from tests.browser.notebooks import open_notebook, serving_jupyter

CELLS = (
    """import ipywidgets, cellsieve as cs
from cellsieve_widgets import Workbench
pbmc = cs.datasets.example(n_cells=900, n_genes=200, strength=2)
workbench = Workbench(pbmc)
seen = ipywidgets.Label("Python sees nothing")
def report(change):
    seen.value = f"Python sees {pbmc[change.new].n_obs} cells"
workbench.observe(report, "selection")
display(seen)""",
    "workbench",
)


@pytest.fixture(scope="module")
def jupyter(tmp_path_factory):
    folder = tmp_path_factory.mktemp("jupyter")
    with serving_jupyter(folder) as address:
        yield folder, address


@pytest.mark.parametrize("route", ["lab/tree", "notebooks"], ids=["JupyterLab", "Notebook 7"])
@pytest.mark.slow
def test_it_is_live_before_and_after_a_reload(jupyter, visit, route):
    folder, address = jupyter
    file, page = folder / f"{route[:3]}.ipynb", visit.page
    open_notebook(page, address, route, file, CELLS)
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")

    visit.hidden.get_by_role("button", name="Run HiDDEN").click()
    expect(visit.hidden.locator(".cs-code")).to_contain_text("pbmc,")
    expect(page.locator(".cs-scores .cs-plot[data-ready]").first).to_be_visible()
    lasso_reaches_python(visit, 0.5)
    page.evaluate("jupyterapp.commands.execute('docmanager:save')")
    assert "application/vnd.jupyter.widget-view+json" in file.read_text()
    assert file.stat().st_size < 1_000_000

    page.reload()
    expect(visit.hidden.get_by_role("textbox", name="Save as")).to_have_value("hidden_2")
    lasso_reaches_python(visit, 0.7, hesitation_ms=400)  # Bokeh takes 300 ms for a long press.
    visit.open_tab("Remove a signal")
    choose(visit.sift, "How cells are compared", "Mapping")
    visit.sift.get_by_role("checkbox", name="phase").check()
    visit.sift.get_by_role("button", name="Run SiFT").click()
    expect(visit.sift.locator(".cs-good")).to_contain_text(re.compile(r"removed \d+% of phase"))
    expect(page.locator(".jp-OutputArea [data-mime-type$=stderr]")).to_have_count(0)


def lasso_reaches_python(visit, share, hesitation_ms=0):
    n_cells = visit.lasso(share, hesitation_ms)
    assert n_cells > 0
    expect(visit.page.locator(".widget-label", has_text="Python sees")).to_have_text(
        f"Python sees {n_cells} cells"
    )
    visit.clear_selection()
