"""`hidden`: from annotated cells to a score and a label for each."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..compute import Executor, notify, resolve_device, resolve_executor, resolve_seed
from ..matrix import Context, Normalize
from ..results import DESIGN_OPTIONS, Design, Fingerprint
from ..store import (
    Data,
    Mask,
    MatrixRef,
    cell_mask,
    embedded_genes,
    gene_mask,
    open_cells,
    start_run,
)
from .calling import FitCollector
from .control_scores import ControlScores, controls_serve_several_levels
from .eligibility import annotated_cells, known_case_levels
from .params import HiddenParams
from .study import Study

Level = str | int | float | bool


def hidden(
    data: Data,
    condition: str,
    *,
    control: Level | Sequence[Level],
    sample_key: str | None,
    groupby: str | None,
    pair_key: str | None = None,
    strata_key: str | None = None,
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    normalize: Normalize = "auto",
    reduce: Literal["pca", "nmf"] = "pca",
    n_pcs: int | Literal["auto", "de", "ks"] = "auto",
    classifier: Any = "logistic",
    binarize: Literal["calibrated", "kmeans", "gmm"] = "calibrated",
    call: Literal["significant", "always"] = "significant",
    fit: Literal["per_level", "pooled", "per_sample"] = "per_level",
    known_case: Level | Sequence[Level] | None = None,
    key_added: str = "hidden",
    out: str | os.PathLike[str] | None = None,
    rng: int | np.random.Generator | None = 0,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Find the cells of diseased or treated samples that are really affected (HiDDEN).

    Within each cell type, the cells are embedded, a classifier learns to tell case from control,
    and its score becomes a label for each case cell.

    Parameters
    ----------
    data
        An AnnData, or the path of an AnnData zarr store. `X` is never changed.
    condition
        The `obs` column that says which cells are controls. Every other level is a case level.
        Levels that differ only in letter case or surrounding spaces are one.
    control
        The control level, or a list of them.
    sample_key
        The `obs` column of donors, mice or other replicates. A value found in both arms is a
        pair. `None` says that cells are the replicates, as in a pooled screen.
    groupby
        The `obs` column of cell types, each fitted apart. `None` says that all are one type.
    pair_key
        The donor column, where a donor's samples have ids of their own.
    strata_key
        A column of time points or batches. Cases are compared only with controls of their own.
    layer
        Read this layer in place of `X`.
    use_rep
        Use this `obsm` entry as the embedding.
    mask_obs
        The cells to use: a boolean array, or the name of a boolean `obs` column.
    mask_var
        The genes to embed: a boolean array, a boolean `var` column, or a list of names. Cells are
        normalised on all genes.
    normalize
        `True`: 10,000 counts a cell, then log1p. `False`: as stored. `"auto"`: normalise counts.
    reduce
        Principal components, or non-negative factors.
    n_pcs
        How many components the classifier sees. `"auto"` chooses by fit. `"de"` and `"ks"` are the
        paper's scans of 2 to 60, for the most marker genes and the best separated scores.
    classifier
        `"logistic"`, `"svm"` or a scikit-learn classifier, which is copied and not changed.
    binarize
        `"calibrated"` scores held-out samples and labels the estimated affected share.
        `"kmeans"` and `"gmm"` are the paper's, and split the case cells in two.
    call
        `"significant"` calls cells affected only where `p_adjusted` is at most 0.05.
        `"always"` calls them regardless, as the paper does.
    fit
        `"per_level"` fits each case level against the controls, `"pooled"` all levels at once,
        and `"per_sample"` the controls, `known_case` and one other sample at a time.
    known_case
        With `fit="per_sample"`, the levels that join every fit, such as advanced disease.
    key_added
        The name of the result. A rerun replaces its own result and nothing else.
    out
        Write the result, with the cells' annotations, to this new zarr store.
    rng
        The seed or generator. The same seed gives the same labels on any executor.
    device
        Where the passes over expression run.
    executor
        `None` for threads in this process, or `cellsieve_scale.connect(...)` for a cluster.

    Returns
    -------
    DataFrame
        One row for each group and case level, with `n_pcs`, `fraction`, `fraction_low`,
        `fraction_high`, `p_value`, `p_adjusted` and a `verdict` in words. It also writes:

        - `obs[f"{key_added}_score"]`: from 0 (like the controls) to 1
        - `obs[f"{key_added}_label"]`: control, unaffected or affected. A cell that was left out
          has neither a score nor a label
        - `uns[key_added]`: `params`, and the tables `summary`, `samples`, `scan` and `left_out`
        - `obsm[f"{key_added}_control_scores"]`, where several case levels are fitted apart: each
          level's own scores of the controls, in the order of `control_score_levels` in `uns`
    """
    rng = resolve_seed(rng)
    params = {k: v for k, v in locals().items() if k not in ("data", "out", "executor")}
    executor = resolve_executor(executor)
    method = HiddenParams(use_rep, reduce, n_pcs, classifier, binarize, call, fit, rng)
    context = Context(executor, resolve_device(device, executor), seed=rng)
    cells = open_cells(data)
    design = Design.read(cells.obs, **{name: params[name] for name in DESIGN_OPTIONS})
    eligibility = annotated_cells(design.table, cell_mask(cells, mask_obs, "mask_obs"), params)
    known_levels = known_case_levels(design.table, known_case, method)
    study = Study(cells, design, eligibility, known_levels)
    matrix = MatrixRef.of(layer, None, normalize)
    genes = (embedded_genes if method.reads_expression else gene_mask)(cells, mask_var, layer=layer)
    embedded = matrix if use_rep is None else MatrixRef.of(obsm=use_rep)
    comparisons = study.comparisons(method)
    study.require_a_fit(comparisons, [comparison.skip_reason for comparison in comparisons])

    fields = [f"obs/{key_added}_score", f"obs/{key_added}_label"]
    if keeps_control_scores := controls_serve_several_levels(comparisons, method):
        fields.append(f"obsm/{key_added}_control_scores")
    with start_run(
        cells,
        method="hidden",
        key=key_added,
        params=params,
        fields=fields,
        context=context,
        out=out,
    ) as run:
        unfiltered = study.unfiltered_fits(run, embedded, genes, method)
        inputs = study.load(run, matrix, genes, method)
        comparisons, collector = study.comparisons(method), FitCollector(len(design))
        controls = ControlScores(comparisons, len(design), rng) if keeps_control_scores else None
        for plan, result in study.fits(inputs, method, run, "fits"):
            collector.add(plan, result)
            if controls is not None and not isinstance(result, str):
                controls.add(plan, result.scores)
        if unfiltered is not None:
            collector.confirm_with(*unfiltered)
        study.require_a_fit(comparisons, list(map(collector.skip_reason, comparisons)))

        outcome = collector.conclude(design, comparisons, method)
        eligibility.leave_out(
            np.isnan(outcome.scores), "too few cells to compare with in their group and stratum"
        )
        values = [outcome.scores, outcome.labels]
        details = {
            "summary": outcome.summary,
            "samples": outcome.samples,
            "scan": outcome.scan,
            "left_out": eligibility.table(),
            "normalized": inputs.normalized,
            "fingerprint": Fingerprint.take(
                cells, MatrixRef.of(embedded.layer, use_rep, inputs.normalized), inputs.rows
            ).record(),
        }
        if controls is not None:
            values.append(controls.matrix())
            details["control_score_levels"] = np.array(controls.levels, dtype=object)
        run.commit(dict(zip(fields, values, strict=True)), details)
    if left_out := eligibility.in_words():
        notify(left_out)
    return outcome.summary.copy()
