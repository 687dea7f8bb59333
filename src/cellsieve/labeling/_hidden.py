"""`hidden`: from annotated cells to a score and a label for each."""

import os
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd

from ..compute import Executor, Seed, notify, resolve_device, resolve_executor, resolve_seed
from ..errors import listing
from ..matrix import Context, Normalize
from ..results import (
    Design,
    Fingerprint,
    HiddenResult,
    merged_spellings,
)
from ..store import (
    Cells,
    Data,
    Mask,
    MatrixRef,
    embedded_genes,
    gene_mask,
    open_cells,
    start_run,
)
from ._abundance import abundance_in_words, abundance_tables
from .calling import Calls
from .choices import CHOICES
from .confirming import after_a_filter, after_a_merge, at_unequal_depths, differ_in_depth
from .confounding import Covariates
from .control_scores import ControlScores, controls_serve_several_levels
from .fitting import Inputs
from .likeness import lookalikes
from .params import HiddenParams
from .study import Study, design_columns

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
    covariates: Covariates = "auto",
    layer: str | None = None,
    use_rep: str | None = None,
    mask_obs: Mask | None = None,
    mask_var: Mask | None = None,
    normalize: Normalize = "auto",
    reduce: Literal["pca", "nmf"] = "pca",
    n_pcs: int | Literal["auto", "de", "ks"] = "auto",
    classifier: Any = "auto",
    binarize: Literal["calibrated", "kmeans", "gmm"] = "calibrated",
    call: Literal["significant", "always"] = "significant",
    fit: Literal["per_level", "pooled", "per_sample"] = "per_level",
    known_case: Level | Sequence[Level] | None = None,
    key_added: str = "hidden",
    out: str | os.PathLike[str] | None = None,
    rng: Seed = 0,
    device: Literal["auto", "cpu", "gpu"] = "auto",
    executor: Executor | None = None,
) -> pd.DataFrame:
    """Find the cells of diseased or treated samples that are really affected (HiDDEN).

    Within each cell type, the arms are brought to one sequencing depth and tested for any
    difference, with samples as the replicates. Each cell is then scored by a model that never saw
    its sample, and each case cell gets a chance of being affected and a label.

    Parameters
    ----------
    data
        An AnnData, or the path of an AnnData zarr store. `X` is never changed.
    condition
        The `obs` column that says which cells are controls. Every other level is a case level.
        Words that differ only in capitals or surrounding spaces are one level.
    control
        The control level, or a list of them.
    sample_key
        The `obs` column of donors, mice or other replicates. A value found in both arms is a
        pair. `None` says that cells are the replicates, as in a pooled screen.
    groupby
        The `obs` column of cell types, each fitted apart. `None` says that all are one type.
    pair_key
        The donor column, where a donor's samples have ids of their own. Samples that are nested in
        a column of donors or pools are tested by that column, unless this names pairs, or is the
        `sample_key` itself.
    strata_key
        A column of time points or batches. Cases are compared only with controls of their own.
    covariates
        `obs` columns of labels or numbers to allow for. `"auto"` takes those whose names say batch,
        pool, lane, site, chemistry, replicate, assay, suspension, tissue, sex, age or ethnicity,
        where the design can bear them. It takes no clusters or scores.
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
        How many components to use. `"auto"` chooses from the data. `"de"` and `"ks"` are the
        paper's scans of 2 to 60, for the most marker genes and the best separated scores.
    classifier
        `"auto"` is a shrunken linear discriminant for calibrated labels, and the paper's logistic
        regression for the others. Or `"logistic"`, `"svm"` or a scikit-learn classifier, which is
        copied and not changed.
    binarize
        `"calibrated"` scores held-out samples, and gives each cell a probability.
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
        The seed or generator of the test's permutations, and of a classifier. The default's
        scores do not depend on it.
    device
        Where the passes over expression run.
    executor
        `None` for threads in this process, or `cellsieve_scale.connect(...)` for a cluster.

    Returns
    -------
    DataFrame
        One row for each group and case level, with `n_pcs`, `fraction`, `fraction_low`,
        `fraction_high`, `fdr`, `p_value`, `p_adjusted` and a `verdict` in words. It also writes:

        - `obs[f"{key_added}_score"]`: from 0 (like the controls) to 1
        - `obs[f"{key_added}_label"]`: control, unaffected or affected. A cell that was left out
          has neither a score nor a label
        - `obs[f"{key_added}_probability"]` and `obs[f"{key_added}_state"]`, with calibrated
          labels: a case cell's chance of being affected, and which response it shows
        - `uns[key_added]`: `params`, and the tables `summary`, `samples`, `states`, `scan`,
          `cautions` and `left_out`
        - `obsm[f"{key_added}_control_scores"]`, where several case levels are fitted apart: each
          level's own scores of the controls, in the order of `control_score_levels` in `uns`

    References
    ----------
    Goeva et al. (2024), Nature Communications.

    Examples
    --------
    >>> adata = cs.datasets.example()
    >>> cs.hidden(adata, "condition", control="healthy", sample_key="donor", groupby="cell_type")
    """
    seed, executor, cells = resolve_seed(rng), resolve_executor(executor), open_cells(data)
    context = Context(executor, resolve_device(device, executor), seed=seed)
    is_auto = isinstance(covariates, str) and covariates == "auto"
    params = HiddenParams(
        use_rep, reduce, n_pcs, classifier, binarize, call, fit, seed, not is_auto
    )
    columns: dict[str, Any] = {"condition": condition, "sample_key": sample_key, "groupby": groupby}
    columns |= {"pair_key": pair_key, "strata_key": strata_key}
    arguments: dict[str, Any] = {
        **columns,
        "control": control,
        "covariates": covariates,
        "layer": layer,
        "use_rep": use_rep,
        "mask_obs": mask_obs,
        "mask_var": mask_var,
        "normalize": normalize,
        **{name: getattr(params, name) for name in CHOICES},
        "known_case": known_case,
        "key_added": key_added,
        "rng": seed,
        "device": device,
    }
    study, in_design = Study.read(cells, arguments, params), design_columns(arguments)
    design, eligibility = study.design, study.eligibility
    matrix = MatrixRef.of(layer, None, normalize)
    genes = (embedded_genes if params.reads_expression else gene_mask)(cells, mask_var, layer=layer)
    embedded = matrix if use_rep is None else MatrixRef.of(obsm=use_rep)
    comparisons = study.comparisons(params)
    study.require_a_fit(comparisons, [comparison.skip_reason for comparison in comparisons])
    _mention_spellings(cells, in_design)
    for note in study.notes(arguments):
        notify(note)

    has_control_scores = controls_serve_several_levels(comparisons, params)
    slots = {"score": "obs", "label": "obs"}
    if params.is_calibrated:
        slots |= {"probability": "obs", "state": "obs", "state_scores": "obsm"}
    if has_control_scores:
        slots["control_scores"] = "obsm"
    fields = {name: f"{slot}/{HiddenResult.field(key_added, name)}" for name, slot in slots.items()}
    with start_run(
        cells,
        method="hidden",
        key=key_added,
        params=arguments,
        fields=fields.values(),
        context=context,
        out=out,
    ) as run:
        inputs = study.load(run, matrix, genes, params)
        comparisons = study.comparisons(params)
        controls = ControlScores(comparisons, len(design), seed) if has_control_scores else None
        fits = study.fits(inputs, params, run, "fits", controls)
        study.require_a_fit(comparisons, list(map(fits.skip_reason, comparisons)))
        is_thinned = use_rep is None and inputs.depths is not None and inputs.depths.has_counts
        by_depth = None if is_thinned else at_unequal_depths(cells, design, eligibility.mask)
        doubt = after_a_filter(cells, embedded, design, eligibility.mask) or by_depth
        if not (doubt or is_thinned):
            doubt = after_a_merge(cells, design, eligibility.mask, run.context)
        unmeasured = inputs.unmeasured
        if doubt:
            unmeasured = study.confirm(fits, doubt, run, genes, params) or unmeasured
        confounded = study.confounders(comparisons, fits, in_design)
        if inputs.is_unbinarized or (
            not is_thinned and (by_depth or _differ_in_genes(design, inputs))
        ):
            confounded = {key: {**confounded.get(key, {}), "depth": False} for key in fits.tests}

        calls = Calls(fits, design, params)
        looks = lookalikes(comparisons, calls.affected, inputs, run.context)
        for key, noted in study.cautions(comparisons, unmeasured).items():
            looks[key] = [*looks.get(key, []), *noted]
        tables = calls.tables(comparisons, confounded, looks, cells)
        tables |= abundance_tables(design, eligibility.mask, insist=params.named_covariates)
        eligibility.leave_out(
            np.isnan(calls.scores), "too few cells to compare with in their group and stratum"
        )
        read = MatrixRef.of(embedded.layer, use_rep, inputs.normalized)
        details: dict[str, Any] = tables | {
            "left_out": eligibility.table(),
            "normalized": inputs.normalized,
            "unmeasured_genes": np.array(unmeasured, dtype=object),
            "unbinarized": inputs.is_unbinarized,
            **study.record(),
            "fingerprint": Fingerprint.take(cells, read, inputs.rows).record(),
        }
        values: dict[str, Any] = {
            "score": calls.scores,
            "label": calls.labels,
            "probability": calls.probabilities,
            "state": calls.states,
            "state_scores": fits.state_scores,
        }
        if controls is not None:
            values["control_scores"] = controls.matrix()
            details["control_score_levels"] = np.array(controls.levels, dtype=object)
        written = {path: values[name] for name, path in fields.items() if values[name] is not None}
        run.commit(written, details)
    if left_out := eligibility.in_words():
        notify(left_out)
    if "abundance" in tables and (shifts := abundance_in_words(tables["abundance"])):
        notify(shifts)
    return tables["summary"].copy()


def _mention_spellings(cells: Cells, columns: Sequence[str | None]) -> None:
    for name in dict.fromkeys(filter(None, columns)):
        if merged := merged_spellings(cells.obs(name)):
            sets = listing((" = ".join(spellings) for spellings in merged), 5)
            notify(f"In obs[{name!r}], these differ only in capitals and are one level: {sets}.")


def _differ_in_genes(design: Design, inputs: Inputs) -> bool:
    """Where no counts are left, the number of genes detected still shows the depth."""
    return inputs.depths is not None and differ_in_depth(design, inputs.rows, inputs.depths.n_genes)
