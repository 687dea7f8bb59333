"""Who is compared with whom, and which cells are not independent of one another."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from ..errors import InputError
from ..stats import (
    Codes,
    Floats,
    Mask,
    combine_codes,
    dense_codes,
    explained_share,
    group_sums,
    hashed,
    narrowed,
    one_hot,
    rows_by_code,
)
from .levels import as_levels, as_list, find_levels, matching_levels
from .terms import (
    check_interaction,
    crossed,
    lowest_samples,
    read_amounts,
    read_interaction,
    trend_levels,
    visits,
)

ONE_GROUP = "all"
DESIGN_OPTIONS = ("condition", "control", "sample_key", "groupby", "pair_key", "strata_key")

# A donor's controls are averaged with all others', which count as this many cells.
_PRIOR_CONTROLS = 3
_BY_CELL = ("amount", "hashes", "factors")
# Where cells are the replicates, a trend's values are taken in this many steps at most.
_MAX_STEPS = 20


def design_columns(arguments: Mapping[str, Any]) -> list[Any]:
    """List the `obs` columns that a run's arguments name, the condition and the samples first."""
    names = [arguments.get(name) for name in DESIGN_OPTIONS if name != "control"]
    return [*names, *as_list(arguments.get("interaction"))[:1]]


@dataclass(frozen=True)
class Comparison:
    """One case level against the controls of its strata, in one group: a row of the summary.

    `cases` and `controls` are rising rows. `skip_reason` says why it cannot be fitted, if so.
    """

    group: str
    level: str
    cases: NDArray[np.intp] = field(repr=False)
    controls: NDArray[np.intp] = field(repr=False)
    skip_reason: str = ""

    @property
    def rows(self) -> NDArray[np.intp]:
        """Both arms, in the order of the data."""
        return np.sort(np.concatenate([self.controls, self.cases]))


@dataclass(frozen=True, eq=False)
class Design:
    """A study's design, or that of some of its cells. Each array has one value a cell.

    Parameters
    ----------
    is_case
        Whether the cell comes from a case sample.
    sample
        Integer codes. `None` says that cells are the replicates. A code in both arms is a pair.
    pair
        The donor, where paired samples have codes of their own. Negative where there is none.
    stratum
        Cells are compared only within their stratum.
    covariates
        What to allow for: categorical columns are labels, and the others amounts.
    table
        The names behind a whole study: `is_control` and the categoricals `group`, `level`,
        `sample`, `pair` and `stratum`. A blank or unused annotation is missing.
    amount
        In a trend, the number that is tested, from 0 to 1. Its lowest samples are the controls.
    factors
        In an interaction, cells × 2: the codes of the condition and of the other column. The
        cases have neither the control level nor the reference, and all others are controls.
    hashes
        Of the cells' names, which then decide every draw in place of their positions.
    """

    is_case: Mask
    sample: Codes | None = None
    pair: Codes | None = None
    stratum: Codes | None = None
    covariates: pd.DataFrame = field(default_factory=pd.DataFrame)
    table: pd.DataFrame = field(default_factory=pd.DataFrame, repr=False)
    amount: Floats | None = None
    hashes: NDArray[np.uint32] | None = None
    factors: Codes | None = None

    @classmethod
    def read(
        cls,
        column: Callable[[str], Any],
        *,
        condition: str,
        control: Any,
        sample_key: str | None,
        groupby: str | None,
        pair_key: str | None,
        strata_key: str | None,
        interaction: Any = None,
        chosen: Mask | None = None,
        controls: Mask | None = None,
    ) -> "Design":
        """Build a study's design from the `obs` columns that `column` reads.

        A trend's controls are the lowest of the `chosen` cells, unless the `controls` are known.
        """
        if pair_key is not None and sample_key is None:
            raise InputError(
                "pair_key says which samples share a donor, so it needs a sample_key. If each "
                f"donor has one sample in each arm, pass sample_key={pair_key!r} alone."
            )
        values = column(condition)

        def levels_of(key: str | None, otherwise: pd.Categorical) -> pd.Categorical:
            return otherwise if key is None else as_levels(column(key))

        nothing = pd.Categorical.from_codes(np.full(len(values), -1), pd.Index([], dtype=object))
        one_group = pd.Categorical.from_codes(np.zeros(len(values), dtype=np.int8), [ONE_GROUP])
        donor, stratum = levels_of(sample_key, nothing), levels_of(strata_key, nothing)
        sample, amount, factors = donor, None, None
        if control is None:
            setting = read_amounts(values, condition)
            if controls is None:
                known = setting if chosen is None else np.where(chosen, setting, np.nan)
                codes = None if sample_key is None else donor.codes
                controls = lowest_samples(known, codes, stratum.codes, condition)
            level, sample = trend_levels(setting, controls, condition), visits(donor, setting)
            amount = np.nan_to_num(
                (setting - np.nanmin(setting)) / np.ptp(setting[~np.isnan(setting)])
            )
        else:
            setting = level = as_levels(values)
            is_control = level.isin(matching_levels(control, level.categories))
            if interaction is not None:
                name, reference = read_interaction(interaction, condition)
                modifier = as_levels(column(name))
                if controls is None:
                    find_levels("control", control, level.categories, f"obs[{condition!r}]")
                    check_interaction(is_control, modifier, name, reference)
                factors = np.column_stack([level.codes, modifier.codes])
                is_control |= modifier.isin(matching_levels(reference, modifier.categories))
                setting = level = crossed(level, modifier, "×")
            controls = is_control if controls is None or interaction is None else controls
        if pair_key is None and sample_key is not None:
            n_levels = pd.Series(setting).groupby(donor, observed=False).nunique()
            pair = donor.set_categories(donor.categories[n_levels.to_numpy() > 1])
        else:
            pair = levels_of(pair_key, nothing)
        table = {
            "group": levels_of(groupby, one_group),
            "level": level,
            "sample": level if sample_key is None else sample,
            "is_control": controls,
            "pair": pair,
            "stratum": stratum,
        }
        design = cls.of_table(pd.DataFrame(table), has_samples=sample_key is not None)
        return replace(design, amount=amount, factors=factors)

    @classmethod
    def of_table(cls, table: pd.DataFrame, *, has_samples: bool) -> "Design":
        """Number the names. A sample is one value of its column within one level."""
        level, sample, pair, stratum = (
            table[name].cat.codes.to_numpy() for name in ("level", "sample", "pair", "stratum")
        )
        sample = narrowed(level.astype(np.int64) * len(table["sample"].cat.categories) + sample)
        is_case = (level >= 0) & ~table["is_control"].to_numpy()
        return cls(is_case, sample if has_samples else None, *_if_used(pair, stratum), table=table)

    def __len__(self) -> int:
        return len(self.is_case)

    def codes(self, name: str) -> NDArray[np.int32]:
        """Give the integer codes of a column of `table`, with −1 for missing."""
        return np.asarray(self.table[name].cat.codes, dtype=np.int32)

    def restricted(self, chosen: Mask) -> "Design":
        """Give the same study with the other cells' annotations missing."""
        table = self.table.copy()
        for name in table.columns.drop("is_control"):
            column = table[name].cat
            codes = np.where(chosen, column.codes, -1)
            occurs = np.zeros(len(column.categories) + 1, bool)
            occurs[codes] = True
            renumbered = np.append(np.cumsum(occurs[:-1]) - 1, -1).astype(codes.dtype)
            table[name] = pd.Categorical.from_codes(
                renumbered[codes], column.categories[occurs[:-1]], column.ordered
            )
        table["is_control"] &= chosen
        return self.with_table(table)

    def with_table(self, table: pd.DataFrame) -> "Design":
        """Give the same study under other names."""
        new = Design.of_table(table, has_samples=self.has_samples)
        kept = {name: getattr(self, name) for name in ("covariates", *_BY_CELL)}
        return replace(new, **kept)

    def nested_in(self, replicates: pd.DataFrame) -> "Design":
        """Gather the samples into donors or pools, by a table of `level`, `sample`, `replicate`."""
        keys, names = ["level", "sample"], pd.Categorical(replicates["replicate"].astype(object))
        known = pd.MultiIndex.from_frame(replicates[keys].astype(object))
        at = known.get_indexer(pd.MultiIndex.from_frame(self.table[keys]))
        pair = pd.Categorical.from_codes(np.append(names.codes, -1)[at], names.categories)
        return replace(self, pair=pair.codes, table=self.table.assign(pair=pair))

    def subset(self, rows: Any) -> "Design":
        """Give the design of some cells, without their names."""
        sample, pair, stratum, *rest = (
            None if (each := getattr(self, name)) is None else each[rows]
            for name in ("sample", "pair", "stratum", *_BY_CELL)
        )
        covariates = self.covariates.iloc[rows] if self.covariates.size else self.covariates
        kept = Design(self.is_case[rows], sample, *_if_used(pair, stratum), covariates)
        by_cell: dict[str, Any] = dict(zip(_BY_CELL, rest, strict=True))
        return replace(kept, **by_cell)

    @cached_property
    def swapped(self) -> "Design":
        """The design in which what the cases have lost is gained."""
        amount = None if self.amount is None else 1 - self.amount
        return replace(self, is_case=~self.is_case, amount=amount)

    @property
    def main_effect(self) -> "Design":
        """An interaction's design for the condition alone, whatever the other column."""
        assert self.factors is not None
        condition = self.factors[:, 0]
        return replace(self, is_case=np.isin(condition, condition[self.is_case]), factors=None)

    def comparison(self, group: str, level: str) -> Comparison:
        """Pair a case level of a group with the controls of its own strata."""
        nobody = np.empty(0, dtype=np.intp)
        cases = self._rows_of.get((group, level), nobody)
        controls = self._rows_of.get((group, None), nobody)
        if self.stratum is not None and len(cases) and len(controls):
            matched = cases[np.isin(self.stratum[cases], self.stratum[controls])]
            if not len(matched):
                reason = "its case cells share no stratum with a control cell"
                return Comparison(group, level, cases, controls, reason)
            cases, controls = matched, self.in_strata_of(matched, controls)
        return Comparison(group, level, cases, controls)

    def in_strata_of(self, cases: NDArray[np.intp], controls: NDArray[np.intp]) -> NDArray[np.intp]:
        """Keep the controls that share a stratum with one of these cases."""
        if self.stratum is None:
            return controls
        matched = np.isin(self.stratum[controls], self.stratum[cases])
        # The thousand guides of a screen then share one array of controls.
        return controls if matched.all() else controls[matched]

    @cached_property
    def _rows_of(self) -> dict[tuple[str, str | None], NDArray[np.intp]]:
        """By group and case level; and by group and None, its controls."""
        groups, levels = (self.table[name].cat.categories.tolist() for name in ("group", "level"))
        level = np.where(self.table["is_control"], len(levels), self.codes("level"))
        kind = self.codes("group") * np.intp(len(levels := [*levels, None])) + level
        kind[(level < 0) | (kind < 0)] = -1
        kind = narrowed(kind)
        return {
            (groups[at // len(levels)], levels[at % len(levels)]): rows
            for at, rows in rows_by_code(kind).items()
        }

    def allowing_for(self, names: Iterable[str]) -> "Design":
        """Give the same design with only these of its covariates."""
        return replace(self, covariates=self.covariates[list(names)])

    def is_of_cells(self, name: str) -> bool:
        """Say whether a covariate belongs to the cells, more than to their samples."""
        return self.varies_within_samples(self.allowing_for([name]).covariate_matrix)

    def varies_within_samples(self, terms: sparse.csr_array) -> bool:
        """Say whether cells × terms vary more within the samples than between them."""
        return not self.has_samples or bool(
            explained_share(terms, self.replicates, pooled=True) < 0.5
        )

    @cached_property
    def covariate_matrix(self) -> sparse.csr_array:
        """Cells × terms: a column for each label that occurs, and each amount as a z-score."""
        terms = [sparse.csr_array((len(self), 0))]
        for _, column in self.covariates.items():
            if isinstance(column.dtype, pd.CategoricalDtype):
                terms.append(one_hot(column.cat.codes.to_numpy()))
            elif (spread := column.std(ddof=0)) > 0:
                scores = ((column - column.mean()) / spread).fillna(0).to_numpy(np.float64)
                terms.append(sparse.csr_array(scores[:, None]))
        return sparse.csr_array(sparse.hstack(terms))

    @property
    def term(self) -> Floats:
        """What is tested."""
        return self.is_case.astype(np.float64) if self.amount is None else self.amount

    @property
    def is_two_arms(self) -> bool:
        """Whether it is neither a trend nor an interaction, whose controls have the state too."""
        return self.amount is None and self.factors is None

    @cached_property
    def settings(self) -> Codes:
        """What sets cells apart beside their donor: the arm, and the value or both factors."""
        if self.factors is not None:
            return combine_codes(self.is_case, *self.factors.T)
        if self.amount is None:
            return self.is_case.astype(np.int8)
        value = dense_codes(self.amount) if self.has_samples else _steps(self.amount, _MAX_STEPS)
        return combine_codes(self.is_case, value)

    @property
    def depth_classes(self) -> Codes:
        """The sets of cells that are thinned to one depth."""
        return self.settings if self.amount is None else _steps(self.amount, 4)

    @property
    def main_effects(self) -> sparse.csr_array:
        """Cells × terms: what an interaction is tested beyond."""
        factors = () if self.factors is None else self.factors.T
        terms = [sparse.csr_array((len(self), 0)), *map(one_hot, factors)]
        return sparse.csr_array(sparse.hstack(terms))

    @cached_property
    def draws(self) -> NDArray[np.uint32]:
        """A number for each cell, by which it is thinned, bundled and dealt into folds."""
        return hashed(pd.RangeIndex(len(self))) if self.hashes is None else self.hashes

    @property
    def has_samples(self) -> bool:
        """Whether samples, not cells, are the replicates."""
        return self.sample is not None or self.pair is not None

    @cached_property
    def donors(self) -> Codes:
        """The cells that are held out together: a pair, an unpaired sample, or a single cell."""
        own = (
            np.arange(len(self), dtype=np.int32)
            if self.sample is None
            else dense_codes(self.sample)
        )
        if self.pair is None:
            return own
        return dense_codes(np.where(self.pair >= 0, self.pair, -1 - own))

    @cached_property
    def replicates(self) -> Codes:
        """A donor's cells in one setting: several samples of one donor count once."""
        return combine_codes(self.donors, self.settings)

    @cached_property
    def strata(self) -> Codes:
        """Strata numbered from 0."""
        if self.stratum is None:
            return np.broadcast_to(np.int32(0), len(self))
        return dense_codes(self.stratum)

    @cached_property
    def stratum_sizes(self) -> Codes:
        """Cells in each stratum (rows) and arm (control, case)."""
        slots = 2 * (self.strata.max() + 1)
        return np.bincount(2 * self.strata + self.is_case, minlength=slots).reshape(-1, 2)

    @property
    def matched_weights(self) -> Floats:
        """Weights that sum to 1 in each arm and spread controls over strata as the cases are."""
        n_control, n_case = self.stratum_sizes.T
        per_control = n_case / n_control / n_case.sum()
        return np.asarray(np.where(self.is_case, 1 / n_case.sum(), per_control[self.strata]))

    def adjust(self, x: NDArray[Any], *, within_pairs: bool = False) -> NDArray[Any]:
        """Measure cells × columns from the controls of their stratum, less the covariates' part.

        `within_pairs` then measures each donor from its own controls, as far as they are known.
        """
        x = x - self._covariate_part(x)
        n_controls = self.stratum_sizes[:, :1].clip(1)
        origins = group_sums(x, self.strata, len(n_controls), ~self.is_case) / n_controls
        x -= origins.astype(x.dtype)[self.strata]
        if within_pairs and self.pair is not None:
            n_controls = np.bincount(self.donors, ~self.is_case)
            is_paired = np.bincount(self.donors, self.is_case) > 0
            sums = group_sums(x, self.donors, len(n_controls), ~self.is_case)
            x = x - (sums * (is_paired / (n_controls + _PRIOR_CONTROLS))[:, None])[self.donors]
        return np.asarray(x)

    def _covariate_part(self, x: NDArray[Any]) -> Any:
        """Slopes are fitted within the arms of each stratum, which spares the condition."""
        terms = self.covariate_matrix
        if not terms.shape[1]:
            return x.dtype.type(0)
        # A response widens the cases, and its share differs between samples by chance.
        spread = [float(x[arm].var(axis=0).sum()) + 1e-30 for arm in (~self.is_case, self.is_case)]
        weights = np.where(self.is_case, min(spread[0] / spread[1], 1) ** 2 + 1e-4, 1)
        model = sparse.hstack([terms, one_hot(2 * self.strata + self.is_case)], format="csr")
        weighted = model.T * weights
        slopes = np.linalg.pinv((weighted @ model).toarray(), 1e-10) @ (weighted @ x)
        return (terms @ slopes[: terms.shape[1]]).astype(x.dtype)


def _steps(amount: Floats, most: int) -> Codes:
    """Number quantiles of the cells, with equal amounts together."""
    ranks = np.searchsorted(np.sort(amount), amount)
    return dense_codes(ranks * most // max(len(amount), 1))


def _if_used(pair: Codes | None, stratum: Codes | None) -> tuple[Codes | None, Codes | None]:
    """Drop pairs where no cell has one, and strata where there is only one."""
    has_pairs = pair is not None and pair.max(initial=-1) >= 0
    has_strata = stratum is not None and (stratum != stratum[:1]).any()
    return pair if has_pairs else None, stratum if has_strata else None
