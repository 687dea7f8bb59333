import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from matplotlib.path import Path
from scipy.stats import binned_statistic_2d

from cellsieve.plot.prepare.colors import color_categories, color_numbers
from cellsieve.plot.prepare.scatter import Scatter, Window, fade_others

POINTS = np.random.default_rng(0).normal(size=(5000, 2)).astype(np.float32)
WINDOW = Window(-1, 2, -2, 1)


@given(seed=st.integers(0, 1000), n_corners=st.integers(3, 30))
def test_a_lasso_takes_the_cells_inside_it_even_when_it_crosses_itself(seed, n_corners):
    corners = np.random.default_rng(seed).normal(size=(n_corners, 2))
    found = Scatter(POINTS, "").rows_in_lasso(*corners.T)
    np.testing.assert_array_equal(found, np.flatnonzero(Path(corners).contains_points(POINTS)))


def test_a_click_and_cells_without_a_position_select_nothing():
    scatter = Scatter(np.array([[0, 0], [np.nan, 0], [np.inf, 0], [1, 1]]), "")
    assert scatter.rows_in_lasso([0], [0]).tolist() == []
    assert scatter.rows_in_lasso([-9, 9, 9, -9], [-9, -9, 9, 9]).tolist() == [0, 3]
    assert sorted(scatter.rows_in(scatter.extent)) == [0, 3]


def test_a_pixel_shows_the_mean_of_its_cells():
    values = POINTS[:, 0] + 3 * POINTS[:, 1]
    scatter, coloring = Scatter(POINTS, ""), color_numbers("", values)
    rows, faded = scatter.rows_in(WINDOW), fade_others([], 5000)
    image = scatter.image(rows, coloring, faded, WINDOW, (30, 40))

    box = [WINDOW[2:], WINDOW[:2]]
    mean = binned_statistic_2d(*POINTS.T[::-1], values, bins=(30, 40), range=box).statistic
    np.testing.assert_array_equal(image == 0, np.isnan(mean))
    low, high = coloring.limits
    step = (high - low) / len(coloring.colors)
    shown = low + (image[image > 0] - 1.5) * step
    np.testing.assert_allclose(shown, mean[image > 0].clip(low, high), atol=0.51 * step)


def test_the_last_sample_in_the_file_is_not_painted_over_the_others():
    scatter, coloring = Scatter(POINTS, ""), color_categories("", ["a"] * 2500 + ["b"] * 2500)
    image = scatter.image(
        scatter.rows_in(WINDOW), coloring, fade_others([], 5000), WINDOW, (12, 12)
    )
    assert 0.35 < np.mean(np.array(coloring.shade_names)[image] == "b") < 0.65


def test_one_selected_cell_shows_through_a_crowd():
    scatter, coloring = Scatter(np.zeros((100, 2)), ""), color_categories("", ["a"] * 99 + ["b"])
    rows, faded = scatter.rows_in(scatter.extent), fade_others([99], 100)
    image = scatter.image(rows, coloring, faded, scatter.extent, (1, 1))
    assert coloring.palette[image[0, 0]] == coloring.colors[1]
    assert scatter.dots(rows, coloring, faded)[0][-1] == 99
