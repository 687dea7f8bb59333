"""Whether the genes that matter come out on top."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
from anndata import AnnData

from ..compute import Block, Threads, seeded
from ..errors import InputError, check_choice, check_whole
from ..filtering import draw_rows
from ..genes import Overlap, overlap
from ..matrix import Context, Normalize, dense
from ..store import Data, MatrixRef, open_cells
from .sampling import SampledCells, sample_size


class Recovery(NamedTuple):
    """The share of true markers found, the share of found markers that are true, and their F1."""

    recall: float
    precision: float
    f1: float


def marker_recovery(found: Iterable[str], truth: Iterable[str]) -> Recovery:
    """Compare the marker genes that were found with the true ones, as the HiDDEN paper does.

    Letter case and repeats do not matter. Finding nothing has a precision of 0.
    """
    # The background only sets a p-value, which is not used.
    shared = overlap(found, truth, background=2**31)
    if not shared.n_second:
        raise InputError("truth is empty, so there is nothing to recover. Name the true markers.")
    n_right, n_found, n_true = len(shared.genes), shared.n_first, shared.n_second
    return Recovery(n_right / n_true, n_right / max(n_found, 1), 2 * n_right / (n_found + n_true))


def variable_gene_overlap(
    data: Data,
    genes: Iterable[str],
    *,
    layer: str | None = None,
    n_top: int = 500,
    flavor: Literal["variance", "cell_ranger"] = "variance",
    normalize: Normalize = "auto",
    n_cells: int | None = None,
    rng: int = 0,
) -> Overlap:
    """Find which genes of interest are among the most variable.

    Parameters
    ----------
    data
        An `AnnData`, or the path of an AnnData zarr store.
    genes
        The genes of interest. Those that the data lacks are left out.
    layer
        Such as `"sift"`. Cells that were not filtered are left out.
    n_top
        How many genes count as variable.
    flavor
        `"variance"` ranks by variance. `"cell_ranger"` is scanpy's, which the SiFT paper used; it
        divides by the mean, so filtered values need `pseudocount=True`.
    normalize
        As in `sift`.
    n_cells, rng
        The size and the seed of the sample, as in `evaluate`.

    Returns
    -------
    Overlap
        The shared `genes`, how many are `expected` by chance, and a `p_value`.
    """
    check_choice("flavor", flavor, ("variance", "cell_ranger"))
    check_whole("n_top", n_top, 1)
    cells, executor = open_cells(data), Threads()
    known = cells.genes(layer)
    if n_top >= len(known):
        raise InputError(f"n_top={n_top} would take all {len(known):,} genes. Lower it.")
    size = sample_size(n_cells, cells.n_obs, len(known))
    sample = SampledCells(cells, draw_rows(None, cells.n_obs, size, seeded(rng)), executor)
    filtered = ~np.isnan(dense(sample.matrix(layer=layer).read(Block(0, size)))).all(axis=1)
    expression = MatrixRef.of(layer, normalize=normalize).open(
        sample,
        Context(executor),
        rows=filtered,
        leave_out="a subset of the data",
    )
    values = dense(expression.read(Block(0, expression.shape[0])))
    if flavor == "variance":
        top = np.argsort(-values.var(axis=0, dtype=np.float64), kind="stable")[:n_top]
    elif expression.signed:
        raise InputError(
            "flavor='cell_ranger' divides by each gene's mean, which is about 0 in filtered "
            "values. Run sift with pseudocount=True, or pass flavor='variance'."
        )
    else:
        import scanpy

        ranked = scanpy.pp.highly_variable_genes(
            AnnData(values), n_top_genes=n_top, flavor=flavor, inplace=False
        )
        top = np.flatnonzero(ranked["highly_variable"])
    wanted = known.symbols[known.match(genes)[0]]
    return overlap(known.symbols[top], wanted, background=known.symbols)
