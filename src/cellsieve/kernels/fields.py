"""A kernel's fields: described for the command line and the panel, and checked."""

import dataclasses
from collections.abc import Iterable, Sequence
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from ..errors import InputError

Kind = Literal[
    "columns",  # obs columns, or one obsm key
    "column",  # one obs column
    "genes",
    "obsp",
    "kernel",
    "choice",
    "bool",
    "int",
    "float",
    "text",
    "texts",
]
Names = str | Sequence[str]

_KIND_BY_NAME: dict[str, Kind] = {"on": "columns", "genes": "genes"}
_KIND_BY_TYPE: dict[object, Kind] = {bool: "bool", float: "float", int: "int"}


@dataclasses.dataclass(frozen=True)
class Option:
    """One field of a kernel, as a user interface needs it.

    Attributes
    ----------
    name
        The field's name.
    kind
        What the value is. ``"columns"`` (``obs`` columns, or one ``obsm`` key), ``"genes"`` and
        ``"texts"`` take a list of strings; ``"column"``, ``"obsp"`` and ``"text"`` take one.
    default
        The value when none is given; `None` for a required field.
    required
        Whether the field has no default.
    choices
        The allowed values, for the kind ``"choice"``.
    help
        One sentence for the user.
    advanced
        Whether a panel may fold the field away.
    nested
        The class of the value, for the kind ``"kernel"``.
    """

    name: str
    kind: Kind
    default: Any = None
    required: bool = False
    choices: tuple[Any, ...] = ()
    help: str = ""
    advanced: bool = False
    nested: type | None = None


def options(kernel: type) -> list[Option]:
    """Describe each field of a kernel class.

    The kind follows from the annotation, and from the names ``on``, ``genes`` and ``batch_key``.
    A field's ``metadata`` may set ``kind``, ``help`` and ``advanced``.
    """
    hints = get_type_hints(kernel)
    return [_option(field, hints[field.name]) for field in dataclasses.fields(kernel) if field.init]


def _option(field: dataclasses.Field[Any], hint: Any) -> Option:
    members = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
    types = [member for member in members if member is not NoneType]
    choices = tuple(value for t in types if get_origin(t) is Literal for value in get_args(t))
    nested = next((t for t in types if isinstance(t, type) and dataclasses.is_dataclass(t)), None)
    many = any((get_origin(t) or t) in (list, tuple, Sequence) for t in types)

    kind: Kind = next((kind for t, kind in _KIND_BY_TYPE.items() if t in types), "text")
    if nested:
        kind = "kernel"
    elif choices and len(types) == 1:
        kind = "choice"
    elif many:
        kind = _KIND_BY_NAME.get(field.name, "texts")
    elif field.name in ("on", "batch_key"):
        kind = "column"

    factory = field.default_factory
    default = field.default if factory is dataclasses.MISSING else factory()
    return Option(
        name=field.name,
        kind=field.metadata.get("kind", kind),
        default=None if default is dataclasses.MISSING else default,
        required=default is dataclasses.MISSING,
        choices=choices,
        help=field.metadata.get("help", ""),
        advanced=field.metadata.get("advanced", False),
        nested=nested,
    )


def freeze_names(kernel: object, *fields: str) -> None:
    """Turn lists, sets, arrays and indexes of names into tuples, so that a kernel cannot change."""
    for name in fields:
        value = getattr(kernel, name)
        if value is None or isinstance(value, str):
            continue
        items = list(value) if isinstance(value, Iterable) else [value]
        if not items:
            raise InputError(f"{name} is empty. Give at least one name.")
        if not all(isinstance(item, str) for item in items):
            odd = next(item for item in items if not isinstance(item, str))
            raise InputError(
                f"{name} takes a name or a list of names, but holds a {type(odd).__name__}. "
                "Store the values in the data (obs, obsm or var) and give their name."
            )
        ordered = sorted(items) if isinstance(value, set | frozenset) else items
        object.__setattr__(kernel, name, tuple(dict.fromkeys(map(str, ordered))))


def check_one_space(kernel: str, on: object, genes: object) -> None:
    """Refuse a kernel that is given no space to measure distances in, or two."""
    if (on is None) == (genes is None):
        raise InputError(
            f"{kernel} needs either on (obs columns, or an obsm key) or genes (marker genes), "
            f"but was given {'neither' if on is None else 'both'}."
        )
