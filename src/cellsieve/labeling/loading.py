"""Check the matrices that a run needs, and lay them out for the fits."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from ..compute import notify
from ..errors import InputError
from ..matrix import (
    Expression,
    Regrouped,
    cache_in_order,
    copy_bytes,
    depths_without,
    empty_droplets,
    is_binarized,
    unbinarized,
)
from ..results import Design
from ..stats import combine_codes
from ..store import Cells, MatrixRef, Run
from .ambient import ambient_profiles
from .confirming import differ_in_depth
from .eligibility import Eligibility
from .fitting import Inputs
from .panels import left_out_genes, unmeasured_genes
from .params import HiddenParams

# In a panel of fewer genes or antibodies, real cells can have as few counts as a droplet.
_MIN_GENES_OF_DROPLETS = 1000


def load_inputs(
    cells: Cells,
    run: Run,
    matrix: MatrixRef,
    genes: NDArray[np.bool_] | None,
    design: Design,
    eligibility: Eligibility,
    params: HiddenParams,
) -> Inputs:
    """Read the data twice, to check and to regroup it, and leave out nearly empty cells."""
    if genes is not None and not params.reads_expression:
        raise InputError(
            f"use_rep={params.use_rep!r} supplies the embedding, so mask_var would do nothing. "
            "Pass one of the two."
        )
    chosen, rows, ctx = eligibility.mask.copy(), np.flatnonzero(eligibility.mask), run.context

    def regrouped(values: Expression) -> Expression | Regrouped:
        """Each group's controls lie together, and so does each case sample."""
        if values.in_memory:
            return values
        run.reserve(f"HiDDEN on {len(rows):,} cells", copy_bytes(values))
        keys = design.codes("group"), design.is_case, design.codes("level"), design.codes("sample")
        return cache_in_order(values, ctx, combine_codes(*keys)[chosen])

    expression = representation = None
    depths, normalized, ambient = None, False, {}
    unmeasured, is_unbinarized = tuple[str, ...](), False
    sample = design.codes("level") if design.sample is None else design.sample
    if params.use_rep is not None:
        _check_width(cells, params)
        representation = regrouped(MatrixRef.of(obsm=params.use_rep).open(cells, ctx, rows=chosen))
    if params.reads_expression:
        values, depths = matrix.open_with_depths(cells, ctx, rows=chosen)
        if values.signed and params.reduce == "nmf":
            raise InputError(
                "reduce='nmf' needs values that are not negative, and these are scaled or "
                "filtered. Pass reduce='pca', or a layer of counts."
            )
        if params.use_rep is None and not values.signed:
            group, is_case = design.codes("group")[rows], design.is_case[rows]
            stored = replace(values, normalize=False)
            lacking = unmeasured_genes(stored, depths.n_genes, sample[rows], group, is_case, ctx)
            if (
                params.is_calibrated
                and is_binarized(values, depths)
                and differ_in_depth(design, rows, depths.n_genes)
            ):
                values, depths = unbinarized(
                    values, depths, design.codes("group"), design.draws, ctx
                )
                is_unbinarized = True
            if lacking.any():
                unmeasured = tuple(cells.genes(matrix.layer).names[lacking])
                depths = depths_without(values, lacking, depths, ctx)
                genes = _without(genes, lacking, unmeasured)
        expression, normalized = regrouped(values.select(columns=genes)), values.normalize
        if params.use_rep is None:
            n_vars = int(cells.genes(matrix.layer).is_gene.sum())
            if n_vars >= _MIN_GENES_OF_DROPLETS:
                sizes = np.where(np.isfinite(depths.total), depths.total, depths.n_genes)
                eligibility.leave_out_rows(
                    rows[empty_droplets(sizes, sample[rows])], "the few counts of an empty droplet"
                )
            eligibility.leave_out_nearly_empty(rows, depths.n_genes, n_vars)
            is_control = (eligibility.mask & ~design.is_case)[rows]
            profiles = ambient_profiles(
                expression, depths, design.codes("group")[rows], is_control, ctx
            )
            names = design.table["group"].cat.categories
            ambient = {names[code]: profile for code, profile in profiles.items()}
    return Inputs(
        rows,
        expression,
        depths,
        representation,
        normalized,
        ambient,
        unmeasured,
        is_unbinarized,
        None if genes is None else np.flatnonzero(genes),
    )


def _without(
    genes: NDArray[np.bool_] | None, lacking: NDArray[np.bool_], names: tuple[str, ...]
) -> NDArray[np.bool_]:
    """Leave out the genes that some samples lack, and say so."""
    if not (kept := ~lacking if genes is None else genes & ~lacking).any():
        raise InputError(
            f"No gene is left to work on. {left_out_genes(names)} Choose other genes with "
            "mask_var, or samples of one panel with mask_obs."
        )
    notify(str(left_out_genes(names)))
    return kept


def _check_width(cells: Cells, params: HiddenParams) -> None:
    width = cells.matrix(obsm=params.use_rep).shape[1]
    if (params.fixed_pcs or 0) > width:
        raise InputError(
            f"n_pcs={params.fixed_pcs} is more than the {width} columns of "
            f"obsm[{params.use_rep!r}]. Pass at most {width}."
        )
