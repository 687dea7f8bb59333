"""A run's arguments in a few words."""

from collections.abc import Mapping
from typing import Any

from cellsieve import kernels
from cellsieve.errors import listing
from cellsieve.reporting import Cohort, Variable

from ..wording import VALUES


def in_words(arguments: Mapping[str, Any]) -> dict[str, str]:
    """Write arguments briefly, a kernel's fields among them, so that two runs can be compared."""
    words = {}
    for name, value in arguments.items():
        is_plain = value is None or isinstance(value, str | bool)
        words[name] = (is_plain and VALUES.get(name, {}).get(value)) or _brief(value)
        if name == "kernel" and not isinstance(value, Variable):
            words[name] = type(value).__name__
            words |= in_words(
                {o.name: getattr(value, o.name) for o in kernels.options(type(value))}
            )
    return {name: each for name, each in words.items() if each}


def _brief(value: Any) -> str:
    if isinstance(value, Variable):
        return "given in Python"
    if isinstance(value, Cohort):
        return f"{value.column} is {value.values[0]}"
    if isinstance(value, list | tuple):
        return listing(value, most=4)
    return "" if value is None else str(value)
