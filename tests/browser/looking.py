"""Read what a page has drawn: its pixels, and the files that it hands over."""

import io

from matplotlib.colors import to_rgb
from matplotlib.image import imread


def share_in(color, element):
    """Return the share of an element's pixels that have a colour."""
    pixels = imread(io.BytesIO(element.screenshot()))[:, :, :3]
    return (abs(pixels - to_rgb(color)).max(axis=2) < 0.05).mean()


def download(scope, label):
    """Press a button, and return the file that the browser saves."""
    with scope.page.expect_download() as started:
        scope.get_by_role("button", name=label, exact=True).click()
    return started.value.path()
