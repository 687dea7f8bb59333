"""The errors cellsieve raises on purpose. Each message names the cause and the way out."""

import errno
import math
from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real


class CellsieveError(Exception):
    """The base of every error that is written for the user."""


class InputError(CellsieveError, ValueError):
    """The data or an option is not what the method needs."""


class StoreError(CellsieveError, OSError):
    """A store cannot be opened, locked or written."""


class ResourceError(CellsieveError, RuntimeError):
    """The work needs memory, disk, a GPU or workers that are not there."""


class Cancelled(CellsieveError):
    """The user stopped the run."""


def is_disk_full(error: BaseException | None) -> bool:
    """Say whether an error, or one that caused it, is of a full disk or quota."""
    if error is None:
        return False
    is_own = getattr(error, "errno", None) in (errno.ENOSPC, errno.EDQUOT)
    return is_own or is_disk_full(error.__cause__)


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote names for a message, cutting a long list short."""
    quoted = [repr(str(name)) for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest if quoted else "none"


def near_matches(name: object, known: Iterable[object]) -> list[str]:
    """Return up to three known names that look like `name`, ignoring letter case."""
    by_folded = {str(option).casefold(): str(option) for option in known}
    return [by_folded[match] for match in get_close_matches(str(name).casefold(), by_folded)]


def not_found(what: str, name: object, known: Iterable[object]) -> InputError:
    """Build the error for a name that the data does not hold."""
    known = list(known)
    near = near_matches(name, known)
    hint = f" Did you mean {near[0]!r}?" if near else ""
    return InputError(f"There is no {what} {name!r}.{hint} Available: {listing(known)}.")


def check_choice(option: str, value: object, choices: Iterable[object]) -> None:
    """Refuse a value that is not one of an option's choices."""
    choices = list(choices)
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise InputError(f"{option} must be one of {', '.join(map(repr, choices))}, not {value!r}.")


def count(number: int, noun: str) -> str:
    """Write "1 cell" or "1,200 cells"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def check_whole(name: str, value: object, least: int) -> None:
    """Refuse anything but a whole number of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_positive(name: str, value: object) -> None:
    """Refuse anything but a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name} must be a number above zero, not {value!r}.")
