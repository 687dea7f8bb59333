"""Time a zoom, a lasso and a change of colour in the workbench, in a real browser.

Each time runs from the user's action until the browser has painted the kernel's answer.

    python -m benchmarks.views                    # a simulated store of 1,000,000 cells
    python -m benchmarks.views --store atlas.zarr # one made by cs.datasets.atlas
"""

import argparse
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

import cellsieve as cs
from cellsieve.store import open_cells

MAP = ".cs-embedding .cs-plot[data-ready]"
PATCHES = f"Number(document.querySelector('{MAP}').dataset.patches ?? 0)"
PAINTED = "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"


@contextmanager
def app(store):
    """Serve the store and yield the page's address."""
    command = [Path(sys.executable).with_name("cellsieve"), "app", store, "--no-browser"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, **pipes) as server:
        try:
            yield next(found[0] for line in server.stdout if (found := re.search(r"http\S+", line)))
        finally:
            server.terminate()


def answer_seconds(page, action, *arguments):
    page.wait_for_timeout(500)
    before, started = page.evaluate(PATCHES), time.perf_counter()
    action(*arguments)
    page.wait_for_function(f"{PATCHES} > {before}")
    page.evaluate(PAINTED)
    return time.perf_counter() - started


def measure(page, repeats):
    box = page.locator(MAP).first.bounding_box()
    middle = np.array([box["x"] + box["width"] / 2, box["y"] + box["height"] / 2])
    color = page.locator(".cs-embedding select").first
    columns = ["donor", "pseudotime", "phase", "cell_type"]

    page.mouse.move(*middle)
    turns = [(-120, 120)[i % 2] for i in range(repeats)]
    yield "zoom", "1 s", [answer_seconds(page, page.mouse.wheel, 0, turn) for turn in turns]
    times = [answer_seconds(page, color.select_option, columns[i % 4]) for i in range(repeats)]
    yield "colour by a column", "2 s", times
    search = page.locator(".cs-embedding input[type=text]")
    yield "colour by a gene", "none", [answer_seconds(page, search.fill, "DIS7")]

    times = []
    angles = np.linspace(0, 2 * np.pi, 30)
    for reach in np.linspace(0.3, 0.45, repeats):
        ring = np.column_stack([np.cos(angles) * box["width"], np.sin(angles) * box["height"]])
        first, *others = middle + reach * ring
        page.mouse.move(*first)
        page.mouse.down()
        for corner in others:
            page.mouse.move(*corner)
        times.append(answer_seconds(page, page.mouse.up))
    yield "lasso", "1 s", times


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--cells", type=int, default=1_000_000)
    parser.add_argument("--genes", type=int, default=2000)
    parser.add_argument("--store", help="use this store in place of a new one")
    parser.add_argument("--repeats", type=int, default=8)
    options = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        store = options.store or str(Path(folder, "atlas.zarr"))
        if options.store is None:
            cs.datasets.atlas(store, options.cells, options.genes)
        with app(store) as address, sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
            page = browser.new_page(viewport={"width": 1280, "height": 900})
            page.set_default_timeout(300_000)
            started = time.perf_counter()
            page.goto(address)
            page.locator(MAP).first.wait_for()
            print(f"{open_cells(store).n_obs:,} cells")
            print(f"first map, with the kernel's start: {time.perf_counter() - started:.1f} s")
            print("| Action | Median | Slowest | Target |\n|---|---|---|---|")
            for action, target, times in measure(page, options.repeats):
                median = statistics.median(times)
                print(f"| {action} | {median:.2f} s | {max(times):.2f} s | {target} |")
            browser.close()


if __name__ == "__main__":
    main()
