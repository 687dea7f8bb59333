"""Is there any effect? A permutation test by sample, continued below its floor by rotation."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import comb, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .arrays import Floats, Mask
from .design import Design
from .statistics import SampleSpace, Statistic
from .summaries import unit_features
from .units import Units, exchangeable_units

_LEVEL = 0.05
_MOST_LABELLINGS = 5000
_LABELLINGS_AT_ONCE = 500
# Drawing stops at this many labellings as extreme as the real one: p is known to a tenth.
_ENOUGH_RIVALS = 100
# Two samples against two, or up to three pairs.
_FEW_DIRECTIONS = 3
_SMALLEST_P = 1e-30
_WAYS_OUT = (
    "If its cells can be taken as replicates, pass sample_key=None; "
    'to label cells without a test, pass call="always".'
)


@dataclass(frozen=True)
class Evidence:
    """A p-value (NaN if the design allows none), the test's name, and a sentence on its limits."""

    p_value: float
    test: str
    note: str = ""


def effect_test(embedding: NDArray[Any], design: Design, *, rng: int = 0) -> Evidence:
    """Test whether case samples differ from controls by more than samples differ anyway.

    Parameters
    ----------
    embedding
        Cells × components. The components must not have been chosen with the labels.
    design
        The cells' arms, samples, pairs and strata.
    rng
        Seeds the permutations, where there are too many to list.
    """
    generator = np.random.default_rng(rng)
    units = exchangeable_units(design, generator)
    n_cases = np.bincount(units.block, units.is_case).astype(int)
    n_labellings = prod(map(comb, np.bincount(units.block).tolist(), n_cases.tolist()))
    is_lone = min(units.is_case.sum(), (~units.is_case).sum()) < 2
    if is_lone and n_labellings < 1 / _LEVEL:
        cause = "With one sample in an arm, an effect cannot be told from a difference of samples."
        return Evidence(np.nan, "none", f"{cause} {_WAYS_OUT}")

    name = "permutation of samples" if design.has_samples else "permutation of cells"
    features = unit_features(embedding, design, units)
    if features.n_means == 0:
        return Evidence(1.0, name)
    space = SampleSpace(features, units)
    statistics = space.statistics(design.has_samples)
    real = space.contrasts(units.is_case[None])
    least_p = min(statistic.p_value(statistic.of(real)[0]) for statistic in statistics)

    is_exact = n_labellings <= _MOST_LABELLINGS
    n_rivals, n_seen = _count_rivals(space, statistics, least_p, None if is_exact else generator)

    if is_lone:
        # Rotation would call any outlying sample, and real donors do lie out.
        note = "One arm is a single sample, so this shows only whether that sample is unusual."
        return Evidence(n_rivals / n_seen, name, note)
    # The real labelling ties with its mirror image, and random draws may repeat them both.
    p_value = max(n_rivals, 2) / n_seen
    if n_rivals <= (2 if is_exact else 6):
        candidates = [(least_p, name.replace("permutation", "rotation"))]
        if space.freedom <= _FEW_DIRECTIONS:
            candidates.append((space.pooled_p_value(real[0]), "pooled F test"))
        least_p, finer = min(candidates)
        bonferroni = least_p * (len(statistics) + len(candidates) - 1)
        if bonferroni < p_value:
            p_value, name = max(bonferroni, _SMALLEST_P), finer
    is_weak = p_value > _LEVEL and n_labellings < 2 / _LEVEL
    note = "With so few replicates, only a strong effect can be shown." if is_weak else ""
    return Evidence(p_value, name, note)


def _count_rivals(
    space: SampleSpace, statistics: list[Statistic], least_p: float, rng: np.random.Generator | None
) -> tuple[int, int]:
    """Count the labellings as extreme as the real one, and those seen: all of them if no `rng`."""
    units = space.units
    # A random draw may miss the real labelling, which always counts.
    n_rivals = n_seen = 0 if rng is None else 1
    for labellings in _every_labelling(units) if rng is None else _random_labellings(units, rng):
        contrasts = space.contrasts(labellings)
        rivals = np.any([_reach(statistic, contrasts, least_p) for statistic in statistics], axis=0)
        n_rivals, n_seen = n_rivals + int(rivals.sum()), n_seen + len(labellings)
        if rng is not None and n_rivals >= _ENOUGH_RIVALS:
            break
    return n_rivals, n_seen


def _reach(statistic: Statistic, contrasts: Floats, least_p: float) -> Mask:
    """Mark the contrasts whose p-value is as small, working out only a few of those p-values."""
    values = statistic.of(contrasts)
    ordered = np.sort(values)
    # The nudge lets a labelling tie with itself and its mirror in spite of rounding.
    nudged = (ordered + 1e-9 * (1 + np.abs(ordered))).tolist()
    if statistic.p_value(nudged[-1]) > least_p:
        return np.zeros(len(values), dtype=bool)
    first = bisect_left(nudged, True, key=lambda value: statistic.p_value(value) <= least_p)
    return np.asarray(values >= ordered[first])


def _every_labelling(units: Units) -> Iterator[Mask]:
    blocks = [np.flatnonzero(units.block == block) for block in range(units.block.max() + 1)]
    choices = [combinations(block.tolist(), int(units.is_case[block].sum())) for block in blocks]
    cases = np.array([sum(choice, ()) for choice in product(*choices)])
    for start in range(0, len(cases), _LABELLINGS_AT_ONCE):
        some = cases[start : start + _LABELLINGS_AT_ONCE]
        labellings = np.zeros((len(some), len(units.block)), dtype=bool)
        np.put_along_axis(labellings, some, True, axis=1)
        yield labellings


def _random_labellings(units: Units, rng: np.random.Generator) -> Iterator[Mask]:
    by_block = np.argsort(units.block, kind="stable")
    for _ in range(_MOST_LABELLINGS // _LABELLINGS_AT_ONCE):
        shuffled = np.argsort(units.block + rng.random((_LABELLINGS_AT_ONCE, len(by_block))))
        labellings = np.empty(shuffled.shape, dtype=bool)
        labellings[:, by_block] = units.is_case[shuffled]
        yield labellings
