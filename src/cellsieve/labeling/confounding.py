"""Which covariates a comparison can allow for, and which other columns follow its condition."""

from collections.abc import Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import pandas as pd
from scipy import sparse, stats

from ..errors import InputError
from ..results import Design, as_list, covariate_kinds, read_covariates
from ..stats import one_hot
from ..store import Cells
from .units import Units

Covariates: TypeAlias = Literal["auto"] | str | Sequence[str] | None

# A covariate that leaves less of the condition than this cannot be told from it.
_MIN_LEFT = 0.02
# A covariate that explains this much of the condition is worth its degrees of freedom.
_STRONG = 0.2
_MAX_LEVELS = 500
# With cells as replicates, only columns of this few labels are looked at, beside technical ones.
_MAX_LEVELS_SCANNED = 12
_SCAN_LEVEL = 0.01


def covariate_names(cells: Cells, covariates: Covariates, in_design: Sequence[Any]) -> list[str]:
    """Resolve the argument. `in_design` are the design's own columns, the condition first."""
    if covariates is None:
        return []
    if isinstance(covariates, str) and covariates == "auto":
        # In a study of ageing, another column of ages is the condition itself.
        studied = covariate_kinds(in_design[0])
        return [
            name
            for name in users_columns(cells, in_design)
            if covariate_kinds(name) and not covariate_kinds(name) & studied
        ]
    names = list(dict.fromkeys(as_list(covariates)))
    if not all(isinstance(name, str) for name in names):
        raise InputError('covariates takes "auto", None, or the names of obs columns.')
    if clashes := [name for name in names if name in in_design[:2]]:
        raise InputError(
            f"covariates names {clashes[0]!r}, the condition or the samples, so nothing would be "
            "left to find. Take it out of covariates."
        )
    return names


def users_columns(cells: Cells, in_design: Sequence[Any]) -> list[str]:
    """List the `obs` columns that are neither part of the design nor a result of ours."""
    ours = {field for fields in cells.entries("fields").values() for field in fields}
    return [
        name for name in cells.keys("obs") if name not in in_design and f"obs/{name}" not in ours
    ]


def bearable(design: Design, *, insist: bool) -> Design:
    """Keep the covariates that can be told from the condition, and that leave enough samples.

    Those that follow the condition most come first. Unless the user `insist`s, one that hardly
    does may not cost more than half the degrees of freedom.
    """
    names = [
        name
        for name, column in design.covariates.items()
        if column.nunique(dropna=False) > 1
        and (column.dtype != "category" or column.nunique() <= _MAX_LEVELS)
    ]
    if not names:
        return design.allowing_for([])
    of_cells = [name for name in names if design.has_samples and design.is_of_cells(name)]
    arms = _Arms(design)
    terms = {name: arms.terms(name) for name in names if name not in of_cells}
    alone = {name: arms.fit([each]) for name, each in terms.items()}
    taken: list[str] = []
    rank = 0
    for name in sorted(terms, key=lambda name: alone[name][0]):
        left, new_rank = arms.fit([terms[each] for each in (*taken, name)])
        least = 1 if insist else 2 if 1 - alone[name][0] >= _STRONG else max(3, arms.dof / 2)
        if left >= _MIN_LEFT and new_rank > rank and arms.dof - new_rank >= least:
            taken, rank = [*taken, name], new_rank
    return design.allowing_for(name for name in names if name in taken or name in of_cells)


def suspects(cells: Cells, design: Design, used: Any, in_design: Sequence[Any]) -> pd.DataFrame:
    """Read the columns that could stand behind the condition: the samples', and technical ones."""
    found, sample = {}, design.subset(used).replicates if design.has_samples else None
    for name in users_columns(cells, in_design):
        values = cells.obs(name)
        is_technical = name in design.covariates or bool(covariate_kinds(name))
        if values.dtype.kind not in "iuf" and values.nunique() > _MAX_LEVELS:
            continue
        if sample is None:
            is_suspect = values.nunique() <= _MAX_LEVELS_SCANNED and values.dtype.kind != "f"
        else:
            codes = pd.factorize(values[used])[0]
            of_sample = np.empty(sample.max() + 1, codes.dtype)
            of_sample[sample] = codes
            is_suspect = bool(np.mean(of_sample[sample] == codes) > 0.98)
        if is_suspect or is_technical:
            found[name] = values
    return read_covariates(found.__getitem__, found)


def confounders(design: Design) -> dict[str, bool]:
    """Name the covariates that follow the condition, and say if they cannot be told from it."""
    found, arms = {}, _Arms(design)
    for name in design.covariates:
        left, rank = arms.fit([arms.terms(name)])
        # With a label for each sample, any column would explain everything.
        if not 0 < rank <= arms.dof:
            continue
        chance = stats.beta.cdf(left, (arms.dof + 1 - rank) / 2, rank / 2)
        least = 0.05 if design.has_samples or covariate_kinds(name) else 0.5
        if left < _MIN_LEFT or (chance < _SCAN_LEVEL and 1 - left >= least):
            found[name] = bool(left < _MIN_LEFT)
    return found


class _Arms:
    """The replicates' arms, as the response of a regression within pairs and strata."""

    def __init__(self, design: Design) -> None:
        self._design = design
        if design.has_samples:
            units = Units.of(design.allowing_for([]), np.random.default_rng(0))
            self._units: Units | None = units
            self._arm, block = units.is_case.astype(np.float64), units.block
        else:
            self._units, self._arm, block = None, design.is_case.astype(np.float64), design.strata
        self._blocks = one_hot(block)
        #: What is left to judge the condition by.
        self.dof = len(block) - self._blocks.shape[1] - 1

    def terms(self, name: str) -> sparse.csr_array:
        terms = self._design.allowing_for([name]).covariate_matrix
        return terms if self._units is None else sparse.csr_array(self._units.means(terms))

    def fit(self, terms: list[sparse.csr_array]) -> tuple[float, int]:
        """Give the share of the condition that these terms leave, and their rank."""
        x = sparse.hstack([sparse.csr_array(self._arm[:, None]), *terms], format="csr")
        sums = (self._blocks.T @ x).toarray()
        gram = (x.T @ x).toarray() - sums.T @ (sums / self._blocks.sum(axis=0)[:, None])
        sizes, axes = np.linalg.eigh(gram[1:, 1:])
        real = sizes > 1e-8 * x.shape[0]
        explained = ((gram[0, 1:] @ axes[:, real]) ** 2 / sizes[real]).sum()
        return max(1 - float(explained / max(gram[0, 0], 1e-12)), 0), int(real.sum())
