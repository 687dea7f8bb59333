"""`cellsieve app`, reloaded while a run is under way."""

import os

from playwright.sync_api import expect

import cellsieve as cs
from tests.browser.driving import choose, serving
from tests.widgets.installing import install_lab_kernels


def test_the_page_names_a_run_that_a_reload_stopped(visit, tmp_path):
    cs.convert(cs.datasets.example(n_cells=200, n_genes=100), tmp_path / "cells.zarr")
    paths = str(install_lab_kernels(tmp_path / "site")), os.environ.get("PYTHONPATH")
    site = os.pathsep.join(filter(None, paths))
    command = "cellsieve", "app", "cells.zarr", "--no-browser"
    with serving(*command, folder=tmp_path, PYTHONPATH=site) as (_, address):
        visit.page.goto(address)
        expect(visit.map).to_be_visible()
        visit.open_tab("Remove a signal")
        # This kernel is stopped before it has anything to resume from.
        choose(visit.sift, "How cells are compared", "Slow")
        visit.sift.get_by_role("button", name="Run SiFT").click()
        expect(visit.sift.get_by_text("Taking its time")).to_be_visible()
        visit.page.reload()
        expect(visit.map).to_be_visible()
        banner = visit.page.get_by_text("Reloading the page stopped the run “sift”")
        expect(banner).to_be_in_viewport()
        banner.get_by_role("button", name="Close").click()
        expect(banner).to_have_count(0)
        visit.page.goto("about:blank")
