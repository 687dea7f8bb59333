"""What a run reads, so that it never replaces its own input."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ..errors import InputError

# By context, because a panel may draw the earlier result while a run replaces it.
_GUARDED: ContextVar[tuple["Reads", Collection[str]] | None] = ContextVar("guarded", default=None)


class Reads:
    """The fields that were read from some data, by paths such as "obs/phase"."""

    def __init__(self) -> None:
        self._fields: set[str] = set()

    def note(self, field: str) -> None:
        """Count a field as read, unless the run in progress is about to replace it."""
        guarded = _GUARDED.get()
        if guarded is not None and guarded[0] is self and field in guarded[1]:
            raise _replaces_input(field)
        self._fields.add(field)

    @contextmanager
    def guarding(self, replaced: Collection[str], params: Mapping[str, Any]) -> Iterator[None]:
        """Refuse a run that reads any of `replaced` that its `params` name.

        A run may still read its earlier result to amend it. The data may have served other calls,
        so of the reads before this block only those of columns count: matrices are read inside.
        """
        if "X" in replaced:
            raise InputError(
                "X is itself the result under this key, which a new one would replace. Pass "
                "another key_added."
            )
        named = named_in(params)
        replaced = [field for field in replaced if field.partition("/")[2] in named]
        replaced = [field for field in replaced if not field.startswith("uns/")]
        for field in replaced:
            if field in self._fields and field.startswith("obs/"):
                raise _replaces_input(field)
        token = _GUARDED.set((self, replaced))
        try:
            yield
        finally:
            _GUARDED.reset(token)


def named_in(params: Mapping[str, Any]) -> set[str]:
    """Return every text among a run's arguments that could name what it reads."""
    return set(_texts({name: value for name, value in params.items() if name != "key_added"}))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)


def _replaces_input(field: str) -> InputError:
    slot, _, name = field.partition("/")
    return InputError(
        f"The result would replace its input {slot}[{name!r}]. Pass another key_added."
    )
