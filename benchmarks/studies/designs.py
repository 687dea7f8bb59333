"""Trends, interactions and second cohorts, from `../shared/sketches`, in the shared cases' form."""

import numpy as np


def trend(sketches, planted, seed, top=0.2):
    """The state's share rises with age from 0 to `top`. With 0, it is a tenth at any age."""
    x, donor, age, truth = sketches.trend(seed, top)
    adata, arguments, truth = planted.pack(x, truth, donor, truth, age=20 + 60 * age[donor])
    del adata.obs["condition"]
    return adata, {**arguments, "condition": "age", "control": None}, truth


def interaction(sketches, planted, seed, gain=0.1):
    """Twelve donors before and after treatment, of whom the responders `gain` more."""
    x, sample, responds = sketches.interaction(seed, gain)
    response = np.where(responds[sample // 2], "yes", "no")
    adata, arguments, truth = planted.pack(x, sample % 2 == 1, sample // 2, response=response)
    return adata, {**arguments, "interaction": ("response", "no")}, truth


def shuffled(real, seed, question):
    """Real donors with a phenotype drawn at random: brains, or paired blood samples."""
    rng = np.random.default_rng(seed)
    if question == "trend":
        adata, arguments, truth = real.glia(seed, "Microglia")
        donor = adata.obs["donor"].astype("category").cat.codes
        adata.obs["condition"] = rng.uniform(20, 80, donor.max() + 1)[donor]
        return adata, {**arguments, "control": None}, truth
    adata = real.load("kang_ifnb")
    adata = adata[adata.obs["cell_type"] == "CD14 Mono"].copy()
    responds = adata.obs["donor"].isin(rng.permutation(adata.obs["donor"].unique())[:4])
    adata.obs["response"] = np.where(responds, "yes", "no")
    arguments = {"condition": "condition", "control": "ctrl", "sample_key": "donor"}
    arguments |= {"groupby": None, "interaction": ("response", "no")}
    return adata, arguments, np.zeros(adata.n_obs, bool)


def cohorts(sketches, planted, seed, share):
    """A first cohort with 25 % affected, and 4 against 4 other donors at half depth in a batch."""
    first, make = sketches.cohorts(seed)
    return planted.pack(*first), planted.pack(*make(seed + 10**6, share, depth=0.5, batch=0.3))
