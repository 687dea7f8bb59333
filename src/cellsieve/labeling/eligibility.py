"""Which cells take part, and why the others do not."""

import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, count, listing
from ..results import as_list, find_levels, in_years
from ..stats import Mask
from .params import HiddenParams

MIN_GENES = 20
# Of vireo, HTODemux, hashsolo, MULTI-seq, Cell Ranger, GMM-Demux, demuxlet and BD Rhapsody.
_LEFTOVER = re.compile(
    r"(un(assigned|determined|known|mapped|clear)|(doub|multip)let|negative|ambiguous|blank|msm)s?"
    r"|(dbl|amb)(-.+-.+)?|(.*[^a-z])?(unassigned|doublet|multiplet)s?([^a-z].*)?",
    re.IGNORECASE,
)


class Eligibility:
    """A shrinking set of cells, with a count for each reason to leave some out."""

    def __init__(self, chosen: NDArray[np.bool_]) -> None:
        self.mask = chosen.copy()
        self._left_out: dict[str, int] = {}

    def leave_out(self, cells: NDArray[np.bool_], reason: str) -> None:
        """Drop cells for a reason that reads on from "12 cells with"."""
        if n_cells := int(np.count_nonzero(self.mask & cells)):
            self.mask &= ~cells
            self._left_out[reason] = self._left_out.get(reason, 0) + n_cells
        if not self.mask.any():
            raise InputError(f"No cell is left to work on. {self.in_words()}")

    def leave_out_rows(self, rows: NDArray[np.intp], reason: str) -> None:
        """As `leave_out`, for cells given by position."""
        cells = np.zeros_like(self.mask)
        cells[rows] = True
        self.leave_out(cells, reason)

    def leave_out_nearly_empty(
        self, rows: NDArray[np.intp], n_genes: NDArray[np.int32], n_vars: int
    ) -> None:
        """Apply the paper's floor of 20 genes, except to a panel too small for it to make sense."""
        floor = MIN_GENES if n_vars >= 5 * MIN_GENES else 1
        reason = f"fewer than {floor} genes detected" if floor > 1 else "no gene detected"
        self.leave_out_rows(rows[n_genes < floor], reason)

    def table(self) -> pd.DataFrame:
        reasons = pd.Series(list(self._left_out), dtype=object)
        counts = np.array(list(self._left_out.values()), dtype=np.int64)
        return pd.DataFrame({"reason": reasons, "n_cells": counts})

    def in_words(self) -> str:
        parts = [f"{count(n, 'cell')} with {reason}" for reason, n in self._left_out.items()]
        return f"Left out, with no score or label: {'; '.join(parts)}." if parts else ""


def annotated_cells(
    design: pd.DataFrame, chosen: NDArray[np.bool_] | None, params: dict[str, Any]
) -> Eligibility:
    """Check that the design has both arms, and leave out the cells that it cannot place."""
    condition, control = params["condition"], params["control"]
    eligibility = Eligibility(np.ones(len(design), dtype=bool) if chosen is None else chosen)
    columns = {
        "level": "condition",
        "sample": "sample_key",
        "group": "groupby",
        "stratum": "strata_key",
    }
    for name, option in columns.items():
        if params[option] is not None:
            missing = design[name].isna().to_numpy()
            names = [params[option], *as_list(params.get("interaction"))[: name == "level"]]
            where = " or ".join(f"obs[{each!r}]" for each in names)
            eligibility.leave_out(missing, f"no value in {where}")

    for name, option in ("sample", "sample_key"), ("pair", "pair_key"):
        if params[option] not in (None, condition):
            cells = _without_a_donor(design[name], design["is_control"], eligibility.mask)
            eligibility.leave_out(cells, f"no single donor in obs[{params[option]!r}]")

    where = f"obs[{condition!r}]"
    levels = design["level"].cat.categories
    if control is not None and not as_list(control):
        raise InputError(f"control must name the control level of {where}: {listing(levels)}.")
    if params.get("interaction") is None:
        find_levels("control", control, levels, where)
    kept = design[eligibility.mask]
    if kept["is_control"].all() or not kept["is_control"].any():
        present = kept["level"].cat.remove_unused_categories().cat.categories
        among = "" if eligibility.mask.all() else " among the cells that are left"
        lacking = "case" if kept["is_control"].all() else "control"
        raise InputError(
            f"There is no {lacking} cell to compare with: {where} has only "
            f"{listing(present)}{among}, and control={control!r}. HiDDEN needs a control level "
            "and at least one other."
        )
    if params["pair_key"] is not None:
        check_pairs(kept, params["pair_key"], params["sample_key"])
    return eligibility


def refuse_a_level_for_each_number(
    design: pd.DataFrame, arguments: dict[str, Any], params: HiddenParams
) -> None:
    """Refuse case levels that are numbers, if most have one sample and so could not be tested."""
    if params.call == "always" or params.fit != "per_level":
        return
    n_samples = design[~design["is_control"]].groupby("level", observed=True)["sample"].nunique()
    numbers = [np.isfinite(in_years(name.lstrip("-"))) for name in n_samples.index]
    if len(n_samples) >= 3 and np.mean(numbers) > 0.5 and (n_samples == 1).mean() > 0.5:
        raise InputError(
            f"obs[{arguments['condition']!r}] holds numbers, and most of its {len(n_samples):,} "
            "other values have one sample, too few to test. Pass control=None (--trend) to test a "
            "trend in it."
        )


def leftovers(names: Iterable[str]) -> list[str]:
    """Pick the names that a demultiplexer gives to droplets which it finds no one donor for."""
    known = set(names)
    found = {name for name in known if _LEFTOVER.fullmatch(name)}
    # A doublet may be named for its two donors. But by itself, "1_2" could be a second visit.
    joints = "[/,+_]" if found else "[/,+]"
    for name in known:
        parts = ({name[: at.start()], name[at.end() :]} for at in re.finditer(joints, name))
        if any(each <= known for each in parts):
            found.add(name)
    return sorted(found)


def _without_a_donor(donor: pd.Series, is_control: pd.Series, used: Mask) -> Mask:
    """Mark the leftovers' cells. A sample that is a whole arm, as "negative" may be, is none."""
    is_left = donor.isin(leftovers(donor.cat.categories)).to_numpy()
    return np.asarray(is_left & is_control.isin(is_control[used & ~is_left].unique()))


def known_case_levels(design: pd.DataFrame, known_case: Any, method: HiddenParams) -> list[str]:
    """Resolve `known_case` among the case levels."""
    if as_list(known_case) and method.fit != "per_sample":
        raise InputError(
            "known_case names the levels that join every fit of fit='per_sample', and means "
            f"nothing with fit={method.fit!r}. Pass fit='per_sample', or leave it out."
        )
    levels = design["level"][~design["is_control"]].cat.remove_unused_categories()
    return find_levels("known_case", known_case, levels.cat.categories, "the case levels")


def check_pairs(design: pd.DataFrame, pair_key: str, sample_key: str) -> None:
    """Refuse a sample that belongs to several donors."""
    n_pairs = design.groupby(["level", "sample"], observed=True)["pair"].nunique()
    if (n_pairs > 1).any():
        mixed = n_pairs.index[n_pairs > 1].get_level_values("sample")
        raise InputError(
            f"A sample has one donor, but obs[{pair_key!r}] varies within "
            f"{count(len(mixed), 'sample')} of obs[{sample_key!r}]: {listing(mixed)}. If these are "
            f"pools of donors, pass sample_key={pair_key!r} and no pair_key."
        )
