"""Colours that colour-blind readers can tell apart, on a white or a dark page."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

BLUE, ORANGE, GRAY, RED = "#0072b2", "#e69f00", "#a6a6a6", "#d55e00"
INK = "#777777"
MISSING = "#99999955"
LABEL_COLORS = {"control": "#56b4e9", "unaffected": GRAY, "affected": RED}

# Six of Okabe and Ito's colours. Each later one is the mid-bright colour farthest from those
# before it under normal, protan, deutan and tritan vision.
CATEGORY_COLORS = (
    *(BLUE, ORANGE, "#009e73", "#cc79a7", "#56b4e9", RED, "#870f78", "#d2d287", "#5a4b1e"),
    *("#9687ff", "#960f4b", "#3c3ca5", "#ffb4b4", "#a5e15a", "#78a54b", "#00e1f0", "#a55a4b"),
    *("#ff4b78", "#875a78", "#96692d"),
)
# Viridis without its ends, which vanish on a dark and on a white page.
SEQUENTIAL = ("#453781", "#355f8d", "#26828e", "#1fa287", "#4ec36b", "#9bd93c", "#e5e419")
# Its middle is no grey, which is kept for cells with no value.
DIVERGING = ("#0b5fa5", "#5a9fd4", "#d9cf9a", "#ec9549", "#c43c00")

RAMP_STEPS = 127
MAX_CATEGORIES = 200
FEW_WHOLE_NUMBERS = 12
FADED = "26"

Scale = Literal["sequential", "centered", "unit"]


@dataclass(frozen=True)
class Coloring:
    """One value for each cell, and the colour of each value.

    Attributes
    ----------
    values
        A number, or a position in `categories`. NaN where a cell has no value.
    colors
        One colour for each category, or for each of the equal steps between the `limits`.
    """

    title: str
    values: NDArray[np.float32]
    colors: tuple[str, ...]
    limits: tuple[float, float]
    categories: tuple[str, ...] | None = None

    @property
    def palette(self) -> list[str]:
        """The colours that `shades` index: empty, missing, each colour, then all again faded."""
        shown = [MISSING, *self.colors]
        return ["#00000000", *shown, *(color[:7] + FADED for color in shown)]

    @property
    def shade_names(self) -> list[str]:
        """What each entry of `palette` stands for."""
        names = list(self.categories or ())
        if self.categories is None:
            edges = np.linspace(*self.limits, len(self.colors) + 1)
            names = [f"about {middle:.3g}" for middle in (edges[:-1] + edges[1:]) / 2]
            names[0], names[-1] = f"up to {edges[1]:.3g}", f"{edges[-2]:.3g} or more"
        return ["", *2 * ["no value", *names]]

    def shades(self, values: NDArray[Any], faded: NDArray[np.bool_]) -> NDArray[np.uint16]:
        """Find each value's position in `palette`."""
        low, high = self.limits
        steps = len(self.colors)
        step = np.clip(np.floor((values - low) * (steps / (high - low))), 0, steps - 1)
        shade = np.where(np.isnan(step), 1, step + 2) + faded * (steps + 1)
        return np.asarray(shade, dtype=np.uint16)

    def counts(self, rows: NDArray[Any] | slice = slice(None)) -> NDArray[np.intp]:
        """Count the cells of each category, and last the cells with none."""
        n_categories = len(self.colors)
        codes = np.nan_to_num(self.values[rows], nan=n_categories).astype(np.intp)
        return np.bincount(codes, minlength=n_categories + 1)


def ramp(stops: tuple[str, ...]) -> tuple[str, ...]:
    """Blend evenly spaced colours into `RAMP_STEPS` colours."""
    channels = np.array([list(bytes.fromhex(stop[1:])) for stop in stops]).T
    at = np.linspace(0, len(stops) - 1, RAMP_STEPS)
    blended = np.array([np.interp(at, np.arange(len(stops)), channel) for channel in channels])
    return tuple("#" + bytes(rgb).hex() for rgb in blended.T.round().astype(int).tolist())


def color_numbers(title: str, numbers: Any, scale: Scale = "sequential") -> Coloring:
    """Colour numbers, keeping a few extreme cells from taking up the whole scale."""
    values = np.asarray(numbers, dtype=np.float32)
    values = np.where(np.isfinite(values), values, np.float32("nan"))
    if scale == "unit":
        return Coloring(title, values, ramp(DIVERGING), (0.0, 1.0))
    known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
    low, high = map(float, np.quantile(known, [0.005, 0.995]))
    if low == high:  # A gene found in very few cells.
        low, high = float(known.min()), float(known.max())
    if scale == "centered":
        reach = max(abs(low), abs(high)) or 1.0
        return Coloring(title, values, ramp(DIVERGING), (-reach, reach))
    high = high if high > low else low + max(1.0, abs(low))
    return Coloring(title, values, ramp(SEQUENTIAL), (low, high))


def color_categories(title: str, labels: Any) -> Coloring:
    """Colour labels. Past `MAX_CATEGORIES`, the rarest share one entry."""
    categorical = pd.Categorical(labels)
    codes, levels = categorical.codes, categorical.categories
    if len(levels) > MAX_CATEGORIES:
        sizes = np.bincount(codes[codes >= 0], minlength=len(levels))
        kept = np.sort(np.argsort(-sizes, kind="stable")[: MAX_CATEGORIES - 1])
        position = np.full(len(levels), len(kept))
        position[kept] = np.arange(len(kept))
        codes = np.where(codes < 0, -1, position[codes])
        names = (*map(str, levels[kept]), f"{len(levels) - len(kept):,} others")
    else:
        names = tuple(map(str, levels)) or ("no value",)
    if set(names) <= set(LABEL_COLORS):
        colors = tuple(LABEL_COLORS[name] for name in names)
    else:
        colors = tuple(CATEGORY_COLORS[i % len(CATEGORY_COLORS)] for i in range(len(names)))
    values = np.where(codes < 0, np.nan, codes).astype(np.float32)
    return Coloring(title, values, colors, (-0.5, len(names) - 0.5), names)


def color_column(title: str, column: Any) -> Coloring:
    """Colour an `obs` column as categories or as numbers, whichever it holds."""
    column = pd.Series(column)
    kind = column.dtype.kind
    if kind == "f" or (kind in "iu" and column.nunique() > FEW_WHOLE_NUMBERS):
        return color_numbers(title, column.to_numpy(dtype=np.float32, na_value=np.nan))
    return color_categories(title, column)
