"""The heat map of a kernel."""

from matplotlib.axes import Axes

from ..compute import Executor
from ..filtering import kernel_sample
from ..kernels import Kernel, describe
from ..results import SiftResult
from ..store import Data, open_cells
from .draw import draw_heat, new_axes
from .prepare import kernel_column, order_kernel


def kernel(
    data: Data,
    kernel: Kernel | str = "sift",
    *,
    order_by: str | None = None,
    n_cells: int = 300,
    executor: Executor | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot a kernel's weights on a random sample of cells.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    kernel
        The key of a run of :func:`cellsieve.sift`, or a kernel that has not been run.
    order_by
        The `obs` column that orders the cells. By default the kernel's own column; if it has
        none, cells with similar weights are put together.
    n_cells
        The size of the sample. Each row sums to one within it.
    executor
        Where passes over the data run.
    ax
        The axes to draw on. By default, a new figure.

    Returns
    -------
    The axes.
    """
    cells = open_cells(data)
    sample = kernel_sample(cells, kernel, n_cells=n_cells, executor=executor)
    if order_by is None and isinstance(kernel, str):
        order_by = kernel_column(cells, SiftResult.open(cells, kernel).kernel)
    elif order_by is None and not isinstance(kernel, str):
        order_by = kernel_column(cells, describe(kernel))
    heat = order_kernel(cells, sample, order_by)
    axes: Axes = new_axes((5.4, 4.4)) if ax is None else ax
    draw_heat(axes, heat)
    return axes
