"""The kernel of a SiFT run, as a heat map."""

from functools import partial

import ipywidgets as widgets
import numpy as np

from cellsieve.compute import Executor
from cellsieve.filtering import KernelSample, kernel_sample
from cellsieve.plot.prepare import HEAT_TITLES, SEQUENTIAL, Coloring, order_kernel, ramp
from cellsieve.store import Data
from cellsieve_widgets.style import lean

from .base import Card, View, box, offer
from .controls import Download, Legend
from .state import ViewState


class KernelView(View):
    """The weights of a SiFT run's kernel among a random sample of cells.

    Parameters
    ----------
    data
        An AnnData, the path of a zarr store, or a `ViewState` shared with other views.
    key
        The run of :func:`cellsieve.sift`. By default, the one in the data.
    n_cells
        The size of the sample.
    executor
        Where passes over the data run. A `ViewState` brings its own.
    """

    def __init__(
        self,
        data: Data | ViewState,
        key: str | None = None,
        *,
        n_cells: int = 300,
        executor: Executor | None = None,
    ) -> None:
        super().__init__(data, executor, "cs-kernel")
        self._follow_run("sift", key)
        self._n_cells = n_cells
        self._sample: KernelSample | None = None
        self.order = lean(widgets.Dropdown, description="Order cells by")
        self.order.observe(self._invalidate, "value")
        self.card, self.legend = Card("Which cells are subtracted from which", 420), Legend()
        self.png = Download("kernel.png", self._png, self.jobs)
        bar = box([self.order, box([self.png], "cs-files")], "cs-bar")
        self._fill([bar, box([self.card, box([self.legend], "cs-keys")], "cs-heat")], ["sift_key"])

    def _draw(self) -> None:
        state, cells, key = self.state, self.state.cells, self.state.sift_key
        if key is None:
            self._instead("The kernel appears here once SiFT has run.")
            return
        work = partial(kernel_sample, cells, key, n_cells=self._n_cells, executor=state.executor)
        sample = self.jobs.get((state.revision, key), work, "Sampling the kernel")
        if sample is None:
            self._await_data()
            return
        self._instead(None)
        order = self.order.value if sample is self._sample else state.reader.removed_column(key)
        offer(self.order, [("(similar weights)", ""), *((n, n) for n in cells.keys("obs"))], order)
        self._sample, self.heat = sample, order_kernel(cells, sample, self.order.value or None)
        self._show()

    def _show(self) -> None:
        import holoviews as hv

        from .charts import draw, hover, styled

        matrix, brightest, (rows_at, row_names), column_ticks = self.heat
        n_rows, n_columns = matrix.shape
        colors = ramp(SEQUENTIAL)
        image = hv.Image(matrix.astype(np.float32), bounds=(0, 0, n_columns, n_rows))
        tools = [hover(("Weight", "@image"))]
        self.card.explain(
            f"Each row is one of {n_rows:,} random cells. SiFT subtracts from it the mean of the "
            "other cells, weighted as that row shows."
        )
        self.legend.show(Coloring("Weight", np.empty(0, np.float32), colors, (0, brightest)))
        draw(
            self.card.pane,
            [styled(image, cmap=list(colors), clim=(0, brightest), tools=tools)],
            x_names=column_ticks,
            y_names=([n_rows - at for at in rows_at], row_names),
            **HEAT_TITLES,
        )

    def _png(self) -> bytes:
        from cellsieve.plot.draw import draw_heat, png

        return png((6, 5), lambda figure: draw_heat(figure.subplots(), self.heat))
