"""A finished run of `hidden`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ..errors import InputError, count, listing
from ..stats import Floats
from .base import Result
from .cautions import ALPHA, Caution, cautions_of, stored_cautions
from .covariates import read_covariates
from .design import DESIGN_OPTIONS, Comparison, Design
from .levels import as_levels, respelled
from .lineage import makers_of
from .tables import LABELS, SAMPLE_KEYS


class HiddenResult(Result):
    """Each cell's score and label, the tables that sum them up, and the design behind them.

    Cells may have been removed or reordered since the run. Values of cells are in today's order.
    """

    method = "hidden"

    @staticmethod
    def field(key: str, name: str) -> str:
        """Name the `obs` column or `obsm` entry in which the run `key` keeps something."""
        return f"{key}_{name}"

    @cached_property
    def summary(self) -> pd.DataFrame:
        """One row for each group and case level."""
        return _summary(self.record["summary"])

    @property
    def own_summary(self) -> pd.DataFrame:
        """The summary as it was before any threshold of the user's."""
        return _summary(self.record.get("own_summary", self.record["summary"]))

    @property
    def relabeled(self) -> list[dict[str, Any]]:
        """The `threshold`, `group` and `level` of each row that the user has labelled again."""
        return self.relabeled_in(self.record)

    @staticmethod
    def relabeled_in(record: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Give `relabeled` from a record alone."""
        rows = _summary(record["summary"]).query("relabeled")
        return list(rows[["threshold", "group", "level"]].to_dict("records"))

    @staticmethod
    def classifier_in(record: Mapping[str, Any]) -> str:
        """Name the classifier. Up to format version 2, "logistic" meant the method's own."""
        name = str(record["params"]["classifier"])
        return "auto" if name == "logistic" and record["format_version"] < 3 else name

    @property
    def is_shown(self) -> pd.Series:
        """For each row of the summary, whether the test shows an effect."""
        return self.summary["p_adjusted"] <= ALPHA

    @cached_property
    def cautions(self) -> dict[tuple[str, str], list[Caution]]:
        """The reasons to doubt each row of the summary, by its group and level."""
        stored, stale = stored_cautions(self.record), [self.staleness] if self.staleness else []
        rows = {(row["group"], row["level"]): row for row in self.summary.to_dict("records")}
        return {key: stale + cautions_of(row, stored.get(key, ())) for key, row in rows.items()}

    @cached_property
    def staleness(self) -> Caution | None:
        """The caution that a filter or a PCA behind the run has been replaced since, if one has."""
        replaced = makers_of(self)[1]
        return None if replaced is None else Caution("stale", replaced.key)

    @cached_property
    def samples(self) -> pd.DataFrame:
        """One row for each sample of each group, as the run counted it."""
        return self._table("samples")

    @property
    def scan(self) -> pd.DataFrame:
        """The criterion at each number of components."""
        return self._table("scan")

    @property
    def unmeasured_genes(self) -> list[str]:
        """The `var_names` that were left out, because no cell of some samples has them."""
        return list(map(str, self.record.get("unmeasured_genes", ())))

    @cached_property
    def scores(self) -> Floats:
        """NaN for a cell that was left out."""
        return np.asarray(self._column("score").to_numpy(dtype=np.float64))

    @cached_property
    def labels(self) -> pd.Categorical:
        """One of `LABELS`; missing for a cell that was left out."""
        return pd.Categorical(self._column("label"), LABELS)

    @cached_property
    def affected(self) -> NDArray[np.bool_]:
        return np.asarray(self.labels == "affected")

    @cached_property
    def probabilities(self) -> Floats | None:
        """Each cell's chance of being affected; None where the method gives none."""
        if not self._wrote("probability"):
            return None
        return np.asarray(self._column("probability").to_numpy(dtype=np.float64))

    @cached_property
    def lost_scores(self) -> Floats | None:
        """Above a half for the cells in a state that the cases have lost; None if there is none."""
        if not self._wrote("lost_score"):
            return None
        return np.asarray(self._column("lost_score").to_numpy(dtype=np.float64))

    @cached_property
    def states(self) -> NDArray[np.intp]:
        """The response that each affected cell shows, numbered from 1; 0 for the other cells."""
        if not self._wrote("state"):
            return self.affected.astype(np.intp)
        numbers = pd.to_numeric(self._column("state").astype(object)).fillna(0)
        return np.where(self.affected, np.asarray(numbers, dtype=np.intp).clip(1), 0)

    @cached_property
    def design(self) -> Design:
        """The run's design, spelt as in its tables. Cells that were left out are missing."""
        options: dict[str, Any] = {name: self.params.get(name) for name in DESIGN_OPTIONS}
        options["interaction"] = self.params.get("interaction")
        if options["control"] is not None and options["interaction"] is None:
            options["control"] = self.samples["level"][self.samples["is_control"]].unique()
        design = Design.read(
            self._annotation, **options, controls=np.asarray(self.labels == "control")
        )
        table = design.restricted(self.labels.codes >= 0).table
        for name in SAMPLE_KEYS:
            spelled, names = table[name].cat.categories, self.samples[name].unique()
            table[name] = table[name].cat.rename_categories(respelled(spelled, names))
        self._check_cells(table)
        design = design.with_table(table)
        if "replicates" in self.record:
            design = design.nested_in(self._table("replicates"))
        is_old = self.record["format_version"] < 3
        covariates = read_covariates(self.holder.obs, self._covariates(), literally=is_old)
        return replace(design, covariates=covariates)

    def comparisons(self) -> Iterator[Comparison]:
        """Yield the cells behind each row of the summary."""
        for group, level in self.summary[["group", "level"]].itertuples(index=False):
            yield self.comparison(group, level)

    def comparison(self, group: str, level: str) -> Comparison:
        """Give one row's cells, with only the controls that its own model has scored."""
        found = self.design.comparison(group, level)
        if (own := self._own_scores(level)) is None:
            return found
        return replace(found, controls=found.controls[np.isin(found.controls, own.indices)])

    def design_of(self, comparison: Comparison) -> Design:
        """Give the design of `comparison.rows`, with the covariates that it was adjusted for."""
        return self.design.subset(comparison.rows).allowing_for(self._covariates(comparison))

    @cached_property
    def state_scores(self) -> NDArray[np.float32] | None:
        """Cells × states, NaN where a cell has no such score; None if no row has several."""
        name = self.field(self.key, "state_scores")
        return np.asarray(self.holder.obsm(name)) if f"obsm/{name}" in self.fields else None

    def scores_of(self, comparison: Comparison, state: int | None = None) -> Floats:
        """Give the scores of `comparison.rows`, all from this level's own model.

        With `state`, they are that state's own, where the run kept those of the controls.
        """
        rows = comparison.rows
        if state is not None and self.state_scores is not None:
            of_state = self.state_scores[rows, state - 1].astype(np.float64)
            if not np.isnan(of_state).any():
                return np.asarray(of_state)
        scores = self.scores[rows]
        if (own := self._own_scores(comparison.level)) is not None:
            is_used = np.isin(own.indices, rows)
            scores[np.searchsorted(rows, own.indices[is_used])] = own.data[is_used]
        return scores

    def _annotation(self, name: str) -> Any:
        column = self.holder.obs(name)
        # Format version 1 merged codes that differ only in capitals, too.
        return as_levels(column, merge_codes=True) if self.record["format_version"] == 1 else column

    def _table(self, name: str) -> pd.DataFrame:
        return pd.DataFrame(self.record[name]).reset_index(drop=True)

    def _wrote(self, name: str) -> bool:
        return f"obs/{self.field(self.key, name)}" in self.fields

    def _column(self, name: str) -> pd.Series:
        column = self.field(self.key, name)
        if column not in self.holder.keys("obs"):
            raise self.stale(f"obs[{column!r}], which it wrote, has been removed")
        return self.holder.obs(column)

    def _covariates(self, comparison: Comparison | None = None) -> list[str]:
        if "adjustments" not in self.record:
            return []
        table = self.record["adjustments"]
        if comparison is not None:
            table = table[
                (table["group"] == comparison.group) & (table["level"] == comparison.level)
            ]
        return list(dict.fromkeys(map(str, table["covariate"])))

    def _own_scores(self, level: str) -> Any:
        """Where levels were fitted apart, a control's stored score is a mean over their models."""
        column = self._control_columns.get(level)
        return None if column is None else self._control_scores[:, [column]]

    @cached_property
    def _control_columns(self) -> dict[str, int]:
        return {level: at for at, level in enumerate(self.record.get("control_score_levels", ()))}

    @cached_property
    def _control_scores(self) -> Any:
        return self.holder.obsm(self.field(self.key, "control_scores")).tocsc()

    def _check_cells(self, table: pd.DataFrame) -> None:
        """Refuse annotations that would put a cell in another sample or arm than the run did."""
        found = table[self.labels.codes >= 0].groupby(SAMPLE_KEYS, observed=True, dropna=False)
        keys = self.samples[SAMPLE_KEYS].itertuples(index=False, name=None)
        recorded = dict(zip(keys, self.samples["n_cells"], strict=True))
        n_strays = sum(max(size - recorded.get(name, 0), 0) for name, size in found.size().items())
        n_strays = max(n_strays, int((table["is_control"] != (self.labels == "control")).sum()))
        if n_strays:
            used = [self.params.get(name) for name in ("condition", "sample_key", "groupby")]
            raise InputError(
                f"obs has changed since the run {self.key!r}: {count(n_strays, 'cell')} no longer "
                f"match its columns {listing(filter(None, used))}. Restore them, or run hidden "
                "again."
            )


def _summary(stored: Any) -> pd.DataFrame:
    table = pd.DataFrame(stored).reset_index(drop=True)
    if "relabeled" not in table:  # Format version 1 said so only in words.
        table["relabeled"] = table["verdict"].str.contains("the threshold that you chose")
    # Its name up to format version 2.
    return table.rename(columns={"is_lower_bound": "overlaps"}).astype({"relabeled": bool})
