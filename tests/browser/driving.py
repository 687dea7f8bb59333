"""Start a server, and use the workbench in a page as a person does."""

import os
import re
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import expect

from tests.waiting import wait_until

PATIENCE_MS = 240_000
ADDRESS = re.compile(r"http://127\.0\.0\.1:\d+/\S*\?token=\w+")
# Jupyter's own code logs these while it restores its file browser and loads its settings.
NOT_OURS = re.compile(
    r"Failed to restore the file browser|\(reading 'schema'\)\s+at \S+/notebook_core\."
)
# anywidget logs this of a script that loads late. Ours then work all the same, which a test shows.
LATE = "[anywidget] Failed to initialize model."


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def serving(program, *arguments, folder, **environment):
    """Run one of this environment's programs, and yield its process and the address it prints."""
    log = folder / "server.log"
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "IPYTHONDIR")
    environment |= {name: str(folder / f".{name.lower()}") for name in homes}
    with (
        log.open("w") as output,
        subprocess.Popen(
            [Path(sys.executable).with_name(program), *arguments, f"--port={free_port()}"],
            cwd=folder,
            env=os.environ | environment,
            stdout=output,
            stderr=subprocess.STDOUT,
        ) as process,
    ):
        try:
            wait_until(
                lambda: ADDRESS.search(log.read_text()) or process.poll() is not None,
                f"{program} to listen",
                PATIENCE_MS / 1000,
            )
            assert process.poll() is None, log.read_text()
            yield process, ADDRESS.search(log.read_text()).group()
        finally:
            process.terminate()


class Visit:
    """One page, with what it has requested from outside and the errors it has logged."""

    def __init__(self, context):
        self.outside_requests, self.errors, self.n_late = [], [], 0
        context.set_default_timeout(PATIENCE_MS)
        context.route(re.compile(r"^https?://(?!127\.0\.0\.1[:/])"), self._block)
        self.page = page = context.new_page()
        page.on("pageerror", lambda error: self._keep(error.stack or str(error)))
        page.on("console", self._note)
        self.hidden = page.locator(".cs-hidden-panel")
        self.sift = page.locator(".cs-sift-panel")
        self.embedding = page.locator(".cs-embedding")
        # Not the first plot that is ready: while this one is redrawn, that is its hidden twin.
        self.map = self.embedding.locator(".cs-map").first.locator(".cs-plot[data-ready]")

    def _block(self, route):
        self.outside_requests.append(route.request.url)
        route.abort()

    def _note(self, message):
        if message.type == "error":
            self._keep(f"{message.text} ({message.location['url']})")

    def _keep(self, error):
        if LATE in error:
            self.n_late += 1
        elif not NOT_OURS.search(error):
            self.errors.append(error)

    def open_tab(self, title):
        self.page.locator(".cs-tabs .lm-TabBar-tabLabel", has_text=title).click()

    def check(self, folder):
        """The page must neither have tried to reach the outside nor have logged an error."""
        outside, errors = self.outside_requests, self.errors
        self.outside_requests, self.errors = [], []
        self.page.screenshot(path=folder / "last.png")  # For whoever looks into a failure.
        assert outside == []
        assert not errors, "\n".join(errors)

    def lasso(self, right=0.5, hesitation_ms=0):
        """Draw round the left share of the map, and return how many cells were caught."""
        status = self.embedding.get_by_text(re.compile(r"of [\d,]+ cells selected"))
        self._draw_round(right, hesitation_ms)
        return int(status.inner_text().split()[0].replace(",", ""))

    def _draw_round(self, right, hesitation_ms):
        expect(self.embedding.locator(".cs-waiting")).to_have_count(0)
        self.map.hover()
        self.map.evaluate("(map) => map.scrollIntoView({ block: 'center' })")
        expect(self.map).to_be_in_viewport(ratio=0.99)
        box, mouse = self.map.bounding_box(), self.page.mouse
        # It starts away from the toolbar, which is at the top left.
        corners = [(right, 0.04), (right, 0.96), (0.1, 0.96), (0.1, 0.04), (right - 0.02, 0.04)]
        points = [(box["x"] + x * box["width"], box["y"] + y * box["height"]) for x, y in corners]
        mouse.move(*points[0])
        mouse.down()
        self.page.wait_for_timeout(hesitation_ms)
        for point in points[1:]:
            mouse.move(*point, steps=3)
        mouse.up()

    def clear_selection(self):
        button = self.embedding.get_by_role("button", name="Clear selection")
        button.click()
        expect(button).to_be_hidden()


def choose(scope, label, words):
    """Pick the entry of a dropdown that starts with these words."""
    dropdown = scope.get_by_role("combobox", name=label, exact=True)
    # ipywidgets writes an entry's spaces as no-break spaces.
    starts = re.compile("^" + r"\s".join(map(re.escape, words.split(" "))))
    dropdown.select_option(dropdown.locator("option", has_text=starts).first.get_attribute("value"))
