"""Is there any effect? A permutation test by sample, continued below its floor by rotation."""

from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import comb, prod
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..results import Design
from ..stats import Floats, Mask
from .rotation import RotationTest, Statistic
from .summaries import unit_features
from .units import Units, exchangeable_units

_LEVEL = 0.05
_MAX_PERMUTATIONS = 5000
_PERMUTATIONS_AT_ONCE = 500
# Drawing stops at this many labellings as extreme as the real one: p is known to a tenth.
_ENOUGH_EXTREME = 100
# Two samples against two, or up to three pairs.
_FEW_DIRECTIONS = 3
_SMALLEST_P = 1e-30
_HINT = (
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
    design.check_comparable()
    generator = np.random.default_rng(rng)
    units = exchangeable_units(design, generator)
    n_cases = np.bincount(units.block, units.is_case).astype(int)
    n_permutations = prod(map(comb, np.bincount(units.block).tolist(), n_cases.tolist()))
    is_lone = min(units.is_case.sum(), (~units.is_case).sum()) < 2
    if is_lone and n_permutations < 1 / _LEVEL:
        cause = "With one sample in an arm, an effect cannot be told from a difference of samples."
        return Evidence(np.nan, "none", f"{cause} {_HINT}")

    name = "permutation of samples" if design.has_samples else "permutation of cells"
    features = unit_features(embedding, design, units)
    if features.n_means == 0:
        return Evidence(1.0, name)
    space = RotationTest(features, units)
    statistics = space.statistics(design.has_samples)
    real = space.contrasts(units.is_case[None])
    least_p = min(statistic.p_value(statistic.of(real)[0]) for statistic in statistics)

    is_exact = n_permutations <= _MAX_PERMUTATIONS
    n_extreme, n_seen = _count_extreme(space, statistics, least_p, None if is_exact else generator)

    if is_lone:
        # Rotation would call any outlying sample, and real donors do lie out.
        note = "One arm is a single sample, so this shows only whether that sample is unusual."
        return Evidence(n_extreme / n_seen, name, note)
    # The real labelling ties with its mirror image, and random draws may repeat them both.
    p_value = max(n_extreme, 2) / n_seen
    if n_extreme <= (2 if is_exact else 6):
        candidates = [(least_p, name.replace("permutation", "rotation"))]
        if space.dof <= _FEW_DIRECTIONS:
            candidates.append((space.pooled_p_value(real[0]), "pooled F test"))
        least_p, finer = min(candidates)
        bonferroni = least_p * (len(statistics) + len(candidates) - 1)
        if bonferroni < p_value:
            p_value, name = max(bonferroni, _SMALLEST_P), finer
    is_weak = p_value > _LEVEL and n_permutations < 2 / _LEVEL
    note = "With so few replicates, only a strong effect can be shown." if is_weak else ""
    return Evidence(p_value, name, note)


def _count_extreme(
    space: RotationTest,
    statistics: list[Statistic],
    least_p: float,
    rng: np.random.Generator | None,
) -> tuple[int, int]:
    """Count the labellings as extreme as the real one, and those seen: all of them if no `rng`."""
    units = space.units
    # A random draw may miss the real labelling, which always counts.
    n_extreme = n_seen = 0 if rng is None else 1
    for permutations in (
        _every_permutation(units) if rng is None else _random_permutations(units, rng)
    ):
        contrasts = space.contrasts(permutations)
        is_extreme = np.any(
            [_reach(statistic, contrasts, least_p) for statistic in statistics], axis=0
        )
        n_extreme, n_seen = n_extreme + int(is_extreme.sum()), n_seen + len(permutations)
        if rng is not None and n_extreme >= _ENOUGH_EXTREME:
            break
    return n_extreme, n_seen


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


def _every_permutation(units: Units) -> Iterator[Mask]:
    blocks = [np.flatnonzero(units.block == block) for block in range(units.block.max() + 1)]
    choices = [combinations(block.tolist(), int(units.is_case[block].sum())) for block in blocks]
    cases = np.array([sum(choice, ()) for choice in product(*choices)])
    for start in range(0, len(cases), _PERMUTATIONS_AT_ONCE):
        some = cases[start : start + _PERMUTATIONS_AT_ONCE]
        permutations = np.zeros((len(some), len(units.block)), dtype=bool)
        np.put_along_axis(permutations, some, True, axis=1)
        yield permutations


def _random_permutations(units: Units, rng: np.random.Generator) -> Iterator[Mask]:
    by_block = np.argsort(units.block, kind="stable")
    for _ in range(_MAX_PERMUTATIONS // _PERMUTATIONS_AT_ONCE):
        shuffled = np.argsort(units.block + rng.random((_PERMUTATIONS_AT_ONCE, len(by_block))))
        permutations = np.empty(shuffled.shape, dtype=bool)
        permutations[:, by_block] = units.is_case[shuffled]
        yield permutations
