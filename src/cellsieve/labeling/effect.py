"""Is there any effect? A permutation test by sample, continued below its floor by rotation."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations, product
from math import comb, prod

import numpy as np
from numpy.typing import NDArray
from scipy import special

from ..stats import Floats
from .rotation import RotationTest
from .units import UnitModel, Units

_LEVEL = 0.05
_MAX_PERMUTATIONS = 2000
_PERMUTATIONS_AT_ONCE = 250
# Drawing stops at this many labellings as extreme as the real one: p is known to a tenth.
_ENOUGH_EXTREME = 100
_SMALLEST_P = 1e-30
# With up to six samples or five pairs, many features match any labelling by luck, and hide a shift
# of whole samples. Two tests of that alone then get these shares of the level.
_FEW_DIRECTIONS, _AXIS_SHARE, _POOLED_SHARE = 5, 0.25, 0.05
_MAX_WAYS = 4
_HINT = (
    "If its cells can be taken as replicates, pass sample_key=None (--cells-as-replicates); "
    'to label cells without a test, pass call="always" (--call always).'
)


@dataclass(frozen=True)
class Evidence:
    """A p-value (NaN if the design allows none), the test's name, and a sentence on its limits."""

    p_value: float
    test: str
    note: str = ""


def effect_test(test: RotationTest, has_samples: bool, rng: np.random.Generator) -> Evidence:
    """Test whether case units differ from controls by more than units differ anyway."""
    model, units = test.model, test.model.units
    n_labelings = _n_labelings(units)
    if cause := untestable(units, model.dof):
        return Evidence(np.nan, "none", cause)
    name = "permutation of samples" if has_samples else "permutation of cells"
    real = test.statistic(test.real[None])[0] - 1e-9
    is_exact = n_labelings <= _MAX_PERMUTATIONS and not model.rank
    # A random draw may miss the real labelling, which always counts.
    n_extreme = n_seen = 0 if is_exact else 1
    for arms in [_every_labeling(units)] if is_exact else _permutations(model, rng):
        n_extreme += int((test.statistic(test.contrasts(arms)) >= real).sum())
        n_seen += len(arms)
        if n_extreme >= _ENOUGH_EXTREME:
            break
    p_value = n_extreme / n_seen
    if _is_lone(units):
        # Rotation would call any outlying sample, and real donors do lie out.
        note = "One arm is a single sample, so this shows only whether that sample is unusual."
        return Evidence(p_value, name, note)
    # The real labelling may tie with its mirror image, and random draws may repeat them both.
    if n_extreme <= max(2, 3 * n_seen / n_labelings * (not is_exact), 5 * (not is_exact)):
        rotated = test.p_value(rng)
        if rotated < p_value:
            p_value, name = rotated, name.replace("permutation", "rotation")
    if model.dof <= _FEW_DIRECTIONS:
        p_value, name = min(
            (min(p_value / (1 - _AXIS_SHARE - _POOLED_SHARE), 1.0), name),
            (_first_axis_test(test) / _AXIS_SHARE, "t test of the first axis"),
            (_pooled_f_test(test) / _POOLED_SHARE, "pooled F test"),
        )
    note = weakness(units) if p_value > _LEVEL else ""
    return Evidence(max(p_value, _SMALLEST_P), name, note)


def untestable(units: Units, dof: int) -> str:
    """Say why these units allow no test; nothing if they allow one."""
    if dof >= 2 and not (_is_lone(units) and _n_labelings(units) < 1 / _LEVEL):
        return ""
    cause = "With one sample in an arm, an effect cannot be told from a difference of samples."
    return f"{cause} {_HINT}"


def weakness(units: Units) -> str:
    """Say so if these units are too few to show an ordinary effect."""
    is_weak = _n_labelings(units) < 2 / _LEVEL
    return "With so few replicates, only a strong effect can be shown." if is_weak else ""


def _n_labelings(units: Units) -> int:
    n_cases = np.bincount(units.block, units.is_case).astype(int)
    return prod(map(comb, np.bincount(units.block).tolist(), n_cases.tolist()))


def _is_lone(units: Units) -> bool:
    return bool(min(units.is_case.sum(), (~units.is_case).sum()) < 2)


def _first_axis_test(test: RotationTest) -> float:
    """Test the axis that best tells the samples apart, which was found without their labels."""
    if (axes := test.residuals.get("gene axes")) is None:
        return 1.0
    explained = min((test.real @ axes[:, 0]) ** 2 / (axes[:, 0] @ axes[:, 0]), 1)
    return float(special.betainc((test.model.dof - 1) / 2, 0.5, 1 - explained))


def _pooled_f_test(test: RotationTest) -> float:
    """Judge the contrast by its size, which assumes that samples differ in the ways they seem to.

    Rotation judges it by its direction alone, and four samples hold few directions.
    """
    means, dof = test.residuals["mean"], test.model.dof - 1
    explained = (test.real @ means) ** 2
    left = ((means**2).sum(axis=0) - explained).clip(1e-12)
    # Each score comes with its opposite.
    ways = np.clip(left.sum() ** 2 / (left @ left) / 2, 1, _MAX_WAYS)
    return float(special.fdtrc(ways, ways * dof, explained.sum() / left.sum() * dof))


def _every_labeling(units: Units) -> NDArray[np.bool_]:
    blocks = [np.flatnonzero(units.block == block) for block in range(units.block.max() + 1)]
    choices = [combinations(block.tolist(), int(units.is_case[block].sum())) for block in blocks]
    cases = np.array([sum(choice, ()) for choice in product(*choices)])
    arms = np.zeros((len(cases), len(units)), dtype=bool)
    np.put_along_axis(arms, cases, True, axis=1)
    return arms


def _permutations(model: UnitModel, rng: np.random.Generator) -> Iterator[Floats]:
    """Shuffle within blocks what the covariates leave of the condition (Smith's method)."""
    units = model.units
    arm = model.arm / model.roots[:, 0] if model.rank else units.is_case.astype(np.float64)
    by_block = np.argsort(units.block, kind="stable")
    for _ in range(_MAX_PERMUTATIONS // _PERMUTATIONS_AT_ONCE):
        shuffled = np.argsort(units.block + rng.random((_PERMUTATIONS_AT_ONCE, len(units))))
        arms = np.empty(shuffled.shape)
        arms[:, by_block] = arm[shuffled]
        yield arms
