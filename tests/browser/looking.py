"""Read what a page has drawn: its pixels, and the files that it hands over."""

import io

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.image import imread
from scipy.signal import fftconvolve

from cellsieve.plot.draw.axes import DPI


def share_in(color, element):
    """Return the share of an element's pixels that have a colour."""
    pixels = imread(io.BytesIO(element.screenshot()))[:, :, :3]
    return (abs(pixels - to_rgb(color)).max(axis=2) < 0.05).mean()


def brightness(element):
    """Return an element's pixels, from 0 for black to 1 for white."""
    return imread(io.BytesIO(element.screenshot()))[:, :, :3].mean(axis=2)


def download(scope, label):
    """Press a button, and return the file that the browser saves."""
    with scope.page.expect_download() as started:
        scope.locator(".cs-download").get_by_text(label, exact=True).click()
    return started.value.path()


def rows_of(table):
    """Return the text of a table's cells, without its headings."""
    return table.locator("tr:has(td)").evaluate_all(
        "(rows) => rows.map((row) => [...row.cells].map((cell) => cell.innerText))"
    )


def has_words(png, words, size):
    """Say whether a saved figure shows these words, by sliding a picture of them over it."""
    figure, file = Figure(), io.BytesIO()
    figure.text(0, 0, words, size=size)
    figure.savefig(file, dpi=DPI, bbox_inches="tight", pad_inches=0)
    file.seek(0)
    stamp, ink = (1 - imread(each)[:, :, :3].mean(axis=2) for each in (file, png))
    overlap = fftconvolve(ink, stamp[::-1, ::-1], "valid")
    nearby = fftconvolve(ink**2, np.ones_like(stamp), "valid").clip(1)
    return (overlap / np.sqrt(nearby * (stamp**2).sum())).max() > 0.85
