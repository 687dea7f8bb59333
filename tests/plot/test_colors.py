from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from matplotlib.colors import to_rgba_array

from cellsieve.plot.prepare import colors
from cellsieve.plot.prepare.volcano import KINDS

# Machado, Oliveira and Fernandes 2009, at full severity, for linear RGB.
VISION = {
    "normal": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}
XYZ = np.array([[0.4124, 0.3576, 0.1805], [0.2126, 0.7152, 0.0722], [0.0193, 0.1192, 0.9505]])


def linear(names):
    rgb = to_rgba_array(list(names))[:, :3]
    return np.where(rgb <= 0.04045, rgb / 12.92, ((rgb + 0.055) / 1.055) ** 2.4)


def lab(names, vision):
    xyz = np.clip(linear(names) @ np.transpose(VISION[vision]), 0, 1) @ XYZ.T / XYZ.sum(axis=1)
    x, y, z = np.where(xyz > 0.008856, np.cbrt(xyz), 7.787 * xyz + 16 / 116).T
    return np.column_stack([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def contrast(names, page):
    one, other = linear(names) @ XYZ[1] + 0.05, linear([page]) @ XYZ[1] + 0.05
    return np.maximum(one / other, other / one)


@pytest.mark.parametrize("vision", VISION)
@pytest.mark.parametrize(
    "palette", [colors.CATEGORY_COLORS, colors.LABEL_COLORS.values(), KINDS.values()]
)
def test_categories_differ_for_colour_blind_readers(palette, vision):
    assert min(np.linalg.norm(a - b) for a, b in combinations(lab(palette, vision), 2)) > 10


@pytest.mark.parametrize("vision", VISION)
def test_the_sequential_scale_gets_steadily_lighter(vision):
    assert (np.diff(lab(colors.SEQUENTIAL, vision)[:, 0]) > 3).all()


@pytest.mark.parametrize("page", ["#ffffff", "#111111"])
def test_marks_and_text_show_on_light_and_dark_pages(page):
    marks = [*colors.CATEGORY_COLORS, *colors.SEQUENTIAL, *colors.DIVERGING]
    assert contrast(marks, page).min() > 1.3
    assert contrast([colors.INK], page).min() > 4


@pytest.mark.parametrize(
    ("column", "categories"),
    [
        (pd.Series([True, False, True]), ("False", "True")),
        (pd.Series([True, None, False], dtype="boolean"), ("False", "True")),
        (pd.Series([3, None, 1], dtype="Int64"), ("1", "3")),
        (pd.Series(["b", None, "a"]), ("a", "b")),
        (pd.Series(["b", 1, "a"], dtype=object), ("1", "a", "b")),
        (pd.Series([None, None], dtype=object), ("no value",)),
        (pd.Series([0.5, None, 2], dtype="Float64"), None),
        (pd.Series([np.nan, np.nan]), None),
        (pd.Series([1e20, 1e20]), None),
        (pd.Series(range(50)), None),
    ],
)
def test_every_kind_of_column_gets_colours_and_missing_stays_missing(column, categories):
    coloring = colors.color_column("x", column)
    shades = coloring.shades(coloring.values, np.zeros(len(column), dtype=bool))
    assert coloring.categories == categories
    assert [coloring.palette[shade] == colors.MISSING for shade in shades] == column.isna().tolist()


def test_an_outlier_does_not_take_the_scale_but_a_rare_gene_keeps_its_own():
    assert colors.color_numbers("x", [*np.linspace(0, 1, 999), 1e6]).limits[1] < 1.01
    assert colors.color_numbers("x", [0] * 999 + [4]).limits == (0, 4)
    assert colors.color_numbers("x", [0, 1, np.inf]).limits[1] <= 1


def test_of_very_many_categories_the_common_ones_keep_their_names():
    coloring = colors.color_categories("x", [f"cell {i}" for i in range(1000)] + ["zzz"] * 5)
    assert coloring.categories[-2:] == ("zzz", "802 others")
    assert coloring.counts()[-3:].tolist() == [5, 802, 0]
