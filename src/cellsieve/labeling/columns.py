"""Which `obs` columns describe how a study was done, and so may be taken unasked."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ..results import Design, as_levels, covariate_kinds, name_words, read_covariates
from ..stats import Codes, Mask
from ..store import Cells

_TWIN = "_ontology_term_id"
# As `name_words` gives them: "re" is the "res" of a clustering's resolution.
_COMPUTED = {
    *("cluster", "clustering", "leiden", "louvain", "snn", "re", "resolution", "annotation"),
    *("kmean", "phenograph", "celltype", "score", "signature", "module"),
    *("pred", "predicted", "prediction"),
}
_SUFFIXES = {"id", "name", "label", "number", "no", "num", "code", "uuid"}
# A "suspension_type" is a suspension, though a "patient_group" is no patient.
_KIND_SUFFIXES = {"type", "version", "stage", "group"}
# An age that varies within samples is still that of donors, who have many cells each.
_MIN_CELLS_AN_AGE = 10
# A shorter level, such as "B", is part of other names by chance.
_MIN_LETTERS = 4
# So many cells show whether a column varies within samples.
_MAX_CELLS = 1_000_000


def users_columns(cells: Cells, in_design: Sequence[Any]) -> list[str]:
    """List the `obs` columns that are not in the design, a result of ours, or another's twin."""
    ours = {field for fields in cells.entries("fields").values() for field in fields}
    names = cells.keys("obs")
    twins = {name + _TWIN for name in names}
    twins |= {name.removesuffix(_TWIN) for name in in_design if name}
    others = twins.union(in_design)
    return [name for name in names if name not in others and f"obs/{name}" not in ours]


def is_computed(name: str) -> bool:
    """Say whether a name is that of clusters or scores, which hold the effect itself."""
    return not _COMPUTED.isdisjoint(name_words(name))


def is_named_for(name: str, things: Collection[str]) -> bool:
    """Say whether a name ends in one of these, as `seq_batch_id` does and `batch_size` does not."""
    words = [word for word in name_words(name.removesuffix(_TWIN)) if word not in _SUFFIXES]
    return bool(words) and words[-1] in things


def is_of_samples(values: pd.Series, sample: Codes) -> bool:
    """Say whether nearly all cells of each sample have one value."""
    every = len(sample) // _MAX_CELLS + 1
    codes, sample = pd.factorize(values.iloc[::every])[0], sample[::every]
    of_sample = np.empty(sample.max() + 1, codes.dtype)
    of_sample[sample] = codes
    return bool(np.mean(of_sample[sample] == codes) > 0.98)


def spells_the_arms(values: pd.Series, design: Design, used: Mask) -> bool:
    """Say whether a column is the condition under another name.

    It calls the controls, and only them, "control" or by their own level; or each of the cases'
    values holds their level, as "0.2 uM panobinostat" does.
    """
    levels, is_case = as_levels(values[used]), design.is_case[used]
    controls, cases = (
        set(map(str.casefold, design.table["level"][used & arm].unique()))
        for arm in (~design.is_case, design.is_case)
    )
    names = {name: name.casefold() for name in levels.categories}
    of_controls = [name for name, own in names.items() if own in {"control", "ctrl", *controls}]
    if (levels.isin(of_controls) != is_case).all():
        return True
    words = [set(name_words(level)) for level in cases if len(level) >= _MIN_LETTERS]
    of_cases = [name for name in names if any(w and w <= set(name_words(name)) for w in words)]
    return len(of_cases) == len(cases) and bool((levels.isin(of_cases) == is_case).all())


def is_recorded(name: str, values: pd.Series, sample: Codes | None) -> bool:
    """Say whether a column with a covariate's name was noted down, not computed from the cells."""
    if is_computed(name):
        return False
    if sample is not None and is_of_samples(values, sample):
        return True
    kinds, column = covariate_kinds(name), read_covariates(lambda _: values, [name])[name]
    if column.dtype == "category":
        return is_named_for(name, kinds | _KIND_SUFFIXES)
    return "age" in kinds and column.nunique() * _MIN_CELLS_AN_AGE <= len(column)
