"""Run `cs.hidden` on a simulated embedding."""

import anndata as ad
import numpy as np
import pandas as pd

import cellsieve as cs
from benchmarks.studies.real import Outcome


def run(embedding, design, obs=None, **options):
    columns = {"sample_key": design.sample, "pair_key": design.pair, "strata_key": design.stratum}
    keys = {key: None if values is None else key for key, values in columns.items()}
    table = pd.DataFrame(
        {"arm": np.where(design.is_case, "case", "control"), **(obs or {})}
        | {
            key: pd.Categorical.from_codes(values, map(str, range(values.max() + 1)))
            for key, values in columns.items()
            if values is not None
        },
        index=np.arange(len(embedding)).astype(str),
    )
    data = ad.AnnData(obs=table, obsm={"x": np.asarray(embedding)})
    summary = cs.hidden(
        data, "arm", control="control", groupby=None, use_rep="x", **keys, **options
    )
    return Outcome.of(summary, data)


def run_study(study, **options):
    return run(study.embedding, study.design, **options)
