"""Names that can be folders of a store."""

import re
from collections.abc import Iterable
from typing import Any

from ..compute import notify

NOT_A_FOLDER = re.compile(r"[/\\\0]|^\.*$|^zarr(?=\.json$)|^(?=_index$)")
_LONGEST_NAME = 200


def storable_names(names: Iterable[Any], *, fold_case: bool) -> list[str]:
    """Rename, and say so, what cannot be a folder or would land in another's folder."""
    names = [str(name) for name in names]
    form = str.casefold if fold_case else str
    wanted = [NOT_A_FOLDER.sub("_", name)[:_LONGEST_NAME] for name in names]
    taken: set[str] = set()
    # Names that are fine as they are choose first.
    for place in sorted(range(len(names)), key=lambda place: wanted[place] != names[place]):
        while form(wanted[place]) in taken:
            wanted[place] += "_"
        taken.add(form(wanted[place]))
        if wanted[place] != names[place]:
            notify(f"A store cannot hold the name {names[place]!r}: it is now {wanted[place]!r}.")
    return wanted
