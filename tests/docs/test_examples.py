"""The manual's examples run, and its command lines parse."""

import re
import shlex
from pathlib import Path

import matplotlib
import pytest

from cellsieve.cli import main

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^(<!-- not run:.*-->\n+)?```(\w*)\n((?:.*\n)*?)```$", re.MULTILINE)


def blocks(page):
    return BLOCK.findall(page.read_text(encoding="utf-8"))


def python_of(page, *, runnable):
    return [
        code for skip, kind, code in blocks(page) if kind == "python" and bool(skip) != runnable
    ]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if python_of(p, runnable=True)], ids=lambda p: p.name
)
def test_a_pages_examples_run_in_order(page, tmp_path, monkeypatch):
    matplotlib.use("agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "__main__"}
    try:
        for code in python_of(page, runnable=True):
            exec(compile(code, page.name, "exec"), namespace)
    finally:
        from matplotlib import pyplot

        pyplot.close("all")


def test_examples_that_need_more_than_this_machine_are_valid_python():
    codes = [code for page in PAGES for code in python_of(page, runnable=False)]
    assert all(compile(code, "example", "exec") for code in codes)
    assert codes


def test_command_lines_use_options_that_exist():
    text = "".join(code for page in PAGES for _, kind, code in blocks(page) if kind != "python")
    lines = re.findall(r"^(?:uv run )?cellsieve (\w.*)$", text.replace("\\\n", " "), re.MULTILINE)
    assert len(lines) > 10
    for line in lines:
        name, *words = shlex.split(line, comments=True)
        known = {"--help"}
        for parameter in main.get_command(None, name).params:
            known.update(parameter.opts, parameter.secondary_opts)
        assert {word.partition("=")[0] for word in words if word.startswith("--")} <= known, line
