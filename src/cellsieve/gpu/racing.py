"""Choose between two ways to one result by timing both on this card."""

from collections.abc import Callable
from time import perf_counter
from typing import Any, TypeAlias

Way: TypeAlias = Callable[..., Any]

#: Below this many pairs of cells, KeOps would compile for longer than the job takes.
PAIRS_WORTH_A_RACE = 1e10


def second_wins(first: Way, second: Way, probe: tuple[Any, ...]) -> bool:
    """Say whether `second` is quicker on these arguments, once both are warm."""

    def seconds(way: Way) -> float:
        way(*probe)
        started = perf_counter()
        way(*probe)
        return perf_counter() - started

    return seconds(second) < seconds(first)
