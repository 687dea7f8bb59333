"""Find the donors or pools that a study's samples are nested in, which are its true replicates."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..errors import count
from ..results import Caution, Design, as_levels, covariate_kinds, name_words
from ..stats import Codes, Mask, combine_codes, dense_codes
from ..store import Cells
from .columns import is_computed, is_named_for
from .eligibility import leftovers

_DONORS = {"donor", "patient", "subject", "individual", "participant", "mouse", "animal"}
_POOLS = {"pool", "batch", "lane", "run", "site", "litter", "cage"}
# Kinds of a disease divide its arm as pools do, and only their name tells them apart.
_DIAGNOSES = {
    *("condition", "disease", "diagnosi", "severity", "stage", "grade", "subtype"),
    *("response", "outcome", "treatment", "genotype", "statu", "dose", "time", "timepoint"),
}
_CHANCE = 0.05


@dataclass(frozen=True, eq=False)
class Nesting:
    """The `obs` column of the replicates, and a table of each level and sample's `replicate`."""

    key: str
    table: pd.DataFrame

    @property
    def caution(self) -> Caution:
        return Caution("nested", self.key, count(self.table["replicate"].nunique(), "value"))


def find_nesting(cells: Cells, design: Design, used: Mask, names: Iterable[str]) -> Nesting | None:
    """Find the coarsest of these columns that gathers samples into units of the condition."""
    own = design.subset(used)
    assert own.sample is not None
    sample = dense_codes(own.sample)
    first = np.unique(sample, return_index=True)[1]
    arm = np.where(own.is_case, design.codes("level")[used], -1)[first]
    columns = {}
    for name in names:
        if (
            is_computed(name)
            or (labels := _of_samples(values := cells.obs(name)[used], sample)) is None
        ):
            continue
        if _is_unit(name) or name.lower().endswith("id") or not _is_scale(values, own.is_case):
            columns[name] = labels
    table = design.table.iloc[np.flatnonzero(used)[first]].astype(object).reset_index(drop=True)
    unit, replicate, key = combine_codes(own.replicates[first], arm), table["pair"], None
    # From fine to coarse, so that the ages of donors are judged by donor and not by library.
    for name in sorted(columns, key=lambda n: (-len(columns[n].categories), not _is_unit(n))):
        label = columns[name].codes.astype(np.intp)
        if _gathers(name, label, unit, arm) and (
            _is_unit(name) or _is_pool(name, columns, unit, arm)
        ):
            unit, key = combine_codes(label, np.where(label < 0, unit, -1), arm), name
            # A sample without a value stays with its own donor.
            alone = replicate.map("({})".format, na_action="ignore")
            replicate = pd.Series(columns[name]).astype(object).where(label >= 0, alone)
    table = table[["level", "sample"]].assign(replicate=replicate).dropna().reset_index(drop=True)
    return None if key is None else Nesting(key, table)


def _of_samples(values: pd.Series, sample: Codes) -> Any:
    """Give each sample's label, or None if the column is no label of samples."""
    if values.nunique() > sample.max() + 10:
        return None
    if values.dtype.kind == "f" and (values.dropna() % 1).any():
        return None
    levels = as_levels(values)
    levels = levels.remove_categories(leftovers(levels.categories))
    known, codes = levels.codes >= 0, np.full(sample.max() + 1, -1)
    codes[sample[known]] = levels.codes[known]
    is_constant = (codes[sample[known]] == levels.codes[known]).all()
    return pd.Categorical.from_codes(codes, levels.categories) if is_constant else None


def _is_scale(values: pd.Series, is_case: Mask) -> bool:
    """Whether a cut in these numbers parts the arms, as one in a clinical scale defines cases."""
    if values.dtype.kind not in "iuf":
        return False
    arms = values.astype(np.float64).groupby(is_case)
    return bool(arms.max().min() < arms.min().max())


def _gathers(name: str, label: Codes, unit: Codes, arm: Codes) -> bool:
    """Whether a label joins whole units into fewer, to which the condition was given."""
    units = pd.DataFrame({"unit": unit, "arm": arm, "label": label}).drop_duplicates()
    known = units[units["label"] >= 0]
    if not units["unit"].is_unique or not known.duplicated(["arm", "label"]).any():
        return False
    # One label an arm cannot be told from the condition, and is left to be named.
    n_labels = known.groupby("arm")["label"].nunique().reindex(np.unique(arm), fill_value=0)
    if is_named_for(name, _DONORS):
        return bool(n_labels.max() > 1)
    n_needed = units.groupby("arm").size().clip(upper=2)
    return bool((n_labels >= n_needed).all()) and not _spans_arms(label, arm)


def _is_pool(name: str, columns: Mapping[str, Any], unit: Codes, arm: Codes) -> bool:
    """Whether a column of any other name lies within the arms by design."""
    if covariate_kinds(name) - {"replicate"} or _DIAGNOSES.intersection(name_words(name)):
        return False
    label = columns[name].codes
    first = np.unique(unit, return_index=True)[1]
    first = first[label[first] >= 0]
    # How often would units that are dealt to the arms at random share their labels' arms?
    is_case, sizes = arm[first] >= 0, np.bincount(label[first])
    share = is_case.mean()
    chance = np.prod((share**sizes + (1 - share) ** sizes)[sizes > 0])
    # "ill_female" only spells out the condition and a column that crosses it.
    is_spelt_out = any(
        _spans_arms(other.codes, arm) and _are_alike(label, combine_codes(other.codes, arm))
        for other in columns.values()
    )
    return bool(chance < _CHANCE) and not is_spelt_out


def _is_unit(name: str) -> bool:
    return is_named_for(name, _DONORS | _POOLS)


def _spans_arms(label: Codes, arm: Codes) -> bool:
    return bool(np.intersect1d(label[(arm < 0) & (label >= 0)], label[arm >= 0]).size)


def _are_alike(one: Codes, other: Codes) -> bool:
    return len(np.unique(one)) == len(np.unique(other)) == len(np.unique(combine_codes(one, other)))
