"""`abundance`: does a cell type's share of the samples go with the condition?

This follows propeller (Phipson et al. 2022, Bioinformatics). A share p of n cells becomes

    y = 2·arcsin √p,    whose variance from counting is 1/n whatever p is,

and y is the response of `stats.linear`, with the type's own τ². The t-test's variance is never
under that of counting. Unlike propeller's, it is not pooled over types.
"""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import special

from ..errors import InputError
from ..results import ALPHA, ONE_GROUP, Design, HiddenResult, cells_by_sample
from ..stats import (
    Floats,
    Mask,
    benjamini_hochberg,
    has_replicates,
    precisions,
    t_statistics,
)
from ..store import Data
from .confounding import estimable_covariates
from .units import Units
from .verdicts import percent

_MAX_NAMED = 5


def abundance(data: Data, key: str = "hidden") -> pd.DataFrame:
    """Test whether cell type proportions differ between the arms (differential abundance).

    `hidden` looks within each type, so it cannot see a type grow or shrink. It runs this test too,
    with the same samples, pairs, strata and covariates, and this function reads the result.
    Proportions are compositional: when one type grows, the others' fall though their cells do not.

    Parameters
    ----------
    data
        An AnnData, or the path of a zarr store.
    key
        The key of a `hidden` run that had a `sample_key` and a `groupby`.

    Returns
    -------
    DataFrame
        One row for each `group` and case `level`, also of types too rare to fit. `control_share`
        and `case_share` are means over samples. In a trend they are the ends of a fitted line, and
        in an interaction `control_share` is what the cases would have without it. `p_value` is NaN
        where an arm has one sample, and `p_adjusted` is Benjamini-Hochberg's over all rows.

    References
    ----------
    Phipson et al. (2022), propeller: testing for differences in cell type proportions in single
    cell data. Bioinformatics.

    Examples
    --------
    >>> adata = cs.datasets.example()
    >>> cs.hidden(adata, "condition", control="healthy", sample_key="donor", groupby="cell_type")
    >>> cs.abundance(adata)
    """
    run = HiddenResult.open(data, key)
    if "abundance" in run.record:
        return pd.DataFrame(run.record["abundance"]).reset_index(drop=True)
    if run.params["sample_key"] is None:
        cause = "has no samples, and shares differ between any two. Run hidden with a sample_key"
    elif run.summary["group"].nunique() < 2:
        cause = "has one cell type. Run hidden with a groupby that holds several"
    else:
        cause = "is of an earlier version. Run hidden again"
    raise InputError(f"Abundance cannot be tested: the run {key!r} {cause}.")


def abundance_tables(design: Design, used: Mask, *, insist: bool) -> dict[str, pd.DataFrame]:
    """Build `abundance` and `type_counts` from the `used` cells, if there are types and samples."""
    design = design.restricted(used)
    groups, table = design.table["group"].cat.categories, design.table
    if not design.has_samples or len(groups) < 2:
        return {}
    type_counts = cells_by_sample(table)[0].reset_index(drop=True)
    one_group = pd.Categorical.from_codes(np.zeros(len(table), np.int8), [ONE_GROUP])
    whole, parts = replace(design, table=table.assign(group=one_group)), []
    for level in table["level"][design.is_case].cat.remove_unused_categories().cat.categories:
        comparison, found = whole.comparison(ONE_GROUP, level), np.full((3, len(groups)), np.nan)
        if len(comparison.controls) and not comparison.skip_reason:
            rows = comparison.rows
            units = Units.of(estimable_covariates(design.subset(rows), insist=insist))
            slots = (units.of_cell + 1) * len(groups) + table["group"].array.codes[rows]
            counts = np.bincount(slots, minlength=(len(units) + 1) * len(groups))
            shares = counts.reshape(-1, len(groups))[1:] / units.sizes[:, None]
            found = _test(units, shares, design.factors is not None)
        columns = dict(zip(("control_share", "case_share", "p_value"), found, strict=True))
        parts.append(pd.DataFrame({"group": groups, "level": level, **columns}))
    tests = pd.concat(parts, ignore_index=True).astype({"group": object, "level": object})
    p_values = tests["p_value"].dropna()
    tests["p_adjusted"] = pd.Series(benjamini_hochberg(p_values.to_numpy()), p_values.index)
    return {"abundance": tests, "type_counts": type_counts}


def _test(units: Units, shares: Floats, is_interaction: bool) -> Floats:
    """Give each type's share at the term's lowest and highest value, and its p-value."""
    model, sizes = units.model, units.sizes
    # With two arms, the line passes through their means.
    slope, start = np.polyfit((model.term - model.term.min()) / np.ptp(model.term), shares, 1)
    end = start + slope
    if is_interaction:  # The other samples are of three kinds, and their mean is no baseline.
        start = end - model.contrast @ shares
    p_values = np.full(shares.shape[1], np.nan)
    if has_replicates(model):
        angles = 2 * np.arcsin(np.sqrt(shares))
        for at, between in enumerate(model.between(angles, sizes, null=False)):
            own = model.weighted(precisions(sizes, between))
            t = t_statistics(own, angles[:, [at]], own.contrast**2 @ (1 / sizes))[0]
            p_values[at] = 2 * special.stdtr(own.dof - 1, -abs(t))
    return np.vstack([np.clip([start, end], 0, 1).round(12), p_values])


def abundance_in_words(table: pd.DataFrame) -> str:
    """Name the types whose share differs, the clearest first; nothing if none does."""
    found = table[table["p_adjusted"] <= ALPHA].sort_values("p_value", kind="stable")
    shifts = [
        f"{row.group}, {percent(row.control_share)} to {percent(row.case_share)} in {row.level} "
        f"(adjusted p = {row.p_adjusted:.2g})"
        for row in found.head(_MAX_NAMED).itertuples()
    ]
    shifts += [f"and {len(found) - _MAX_NAMED:,} more"] * (len(found) > _MAX_NAMED)
    caveat = "Shares sum to one, so a rise of one type lowers the others."
    return f"Cell types differ in abundance: {'; '.join(shifts)}. {caveat}" if shifts else ""
