"""Small results of the steps of a run, kept so that a stopped run need not repeat them."""

import io
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import joblib
import numpy as np

from ..compute import Location, notify, short_id

Item = TypeVar("Item")
Result = TypeVar("Result")
Arrays = Mapping[str, Any]


class Checkpoints:
    """A folder of finished steps, or none to keep nothing.

    Steps are kept as plain arrays, never pickled: a store may come from someone else.
    """

    def __init__(self, folder: Location | None) -> None:
        self._folder = folder

    def resume(
        self,
        items: Sequence[Item],
        compute: Callable[[list[Item]], Iterable[Result]],
        *,
        pack: Callable[[Result], Arrays],
        unpack: Callable[[Arrays], Result],
    ) -> Iterator[Result]:
        """Yield each item's result in order. `compute` gets only the items that have none yet."""
        if self._folder is None:
            yield from compute(list(items))
            return
        folder = self._folder / short_id(joblib.hash(repr(items)))
        done = {int(name) for name in folder.children() if name.isdigit()}
        if done:
            notify(f"Resuming: {len(done):,} of {len(items):,} steps are already done.")
        fresh = iter(compute([item for index, item in enumerate(items) if index not in done]))
        for index in range(len(items)):
            file = folder / str(index)
            if index in done:
                with np.load(io.BytesIO(file.read()), allow_pickle=False) as arrays:
                    yield unpack(arrays)
                continue
            result = next(fresh)
            with io.BytesIO() as content:
                np.savez(content, allow_pickle=False, **pack(result))
                file.write(content.getvalue())
            yield result
        next(fresh, None)  # Lets the pass end, and release its workers.
