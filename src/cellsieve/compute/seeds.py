"""The `rng` argument of every method."""

from numbers import Integral
from typing import TypeAlias

import numpy as np

from ..errors import InputError

Seed: TypeAlias = int | np.random.Generator | None


def resolve_seed(rng: object) -> int:
    """Turn the `rng` argument into a seed, which is recorded so that the run can be repeated."""
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**32))
    if isinstance(rng, bool) or not isinstance(rng, Integral) or not 0 <= int(rng) < 2**63:
        raise InputError(f"rng must be a whole number of at least 0, or a Generator, not {rng!r}.")
    return int(rng)


def seeded(rng: object) -> np.random.Generator:
    """Turn the `rng` argument into a generator."""
    return np.random.default_rng(resolve_seed(rng))
