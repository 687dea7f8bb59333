"""Trends, interactions and second cohorts, from `../shared/sketches`, in the shared cases' form."""

import numpy as np

from benchmarks.common import shared_module


def pack(*study, **columns):
    return shared_module("planted").pack(*study, **columns)


def trend(seed, top=0.2):
    """The state's share rises with age from 0 to `top`. With 0, it is a tenth at any age."""
    x, donor, age, truth = shared_module("designs").trend(seed, top)
    adata, arguments, truth = pack(x, truth, donor, truth)
    adata.obs["condition"] = 20 + 60 * age[donor]
    return adata, {**arguments, "control": None}, truth


def interaction(seed, gain=0.1):
    """Twelve donors before and after treatment, of whom the responders `gain` more."""
    x, sample, responds = shared_module("designs").interaction(seed, gain)
    response = np.where(responds[sample // 2], "yes", "no")
    adata, arguments, truth = pack(x, sample % 2 == 1, sample // 2, response=response)
    return adata, {**arguments, "interaction": ("response", "no")}, truth


def shuffled(seed, question):
    """Real donors with a phenotype drawn at random: brains, or paired blood samples."""
    rng = np.random.default_rng(seed)
    if question == "trend":
        adata, arguments, truth = shared_module("real").glia(seed, "Microglia")
        donor = adata.obs["donor"].astype("category").cat.codes
        adata.obs["condition"] = rng.uniform(20, 80, donor.max() + 1)[donor]
        return adata, {**arguments, "control": None}, truth
    adata = shared_module("real").load("kang_ifnb")
    adata = adata[adata.obs["cell_type"] == "CD14 Mono"].copy()
    responds = adata.obs["donor"].isin(rng.permutation(adata.obs["donor"].unique())[:4])
    adata.obs["response"] = np.where(responds, "yes", "no")
    arguments = {"condition": "condition", "control": "ctrl", "sample_key": "donor"}
    arguments |= {"groupby": None, "interaction": ("response", "no")}
    return adata, arguments, np.zeros(adata.n_obs, bool)


def cohorts(seed, share):
    """A first cohort with 25 % affected, and 4 against 4 other donors at half depth in a batch."""
    first, make = shared_module("stored_state").cohorts(seed)
    return pack(*first), pack(*make(seed + 10**6, share, depth=0.5, batch=0.3))
