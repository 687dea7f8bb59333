"""What a worker runs for one block.

A worker may join at any moment, so each task first checks the worker that it finds itself on.
Local functions and classes travel by value, and so also load where cellsieve is missing.
"""

import uuid
from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any

import cloudpickle
from distributed import WorkerPlugin, get_worker, secede

from cellsieve import __version__
from cellsieve.compute import Device, Monitor, Requirement, before_writing, current_requirements


def make_task(function: bytes | str, device: Device) -> Callable[[bytes], Any]:
    """Return the task of a pass. `function` is pickled, or the name of a `shared_function`."""
    pass_name, version, module = uuid.uuid4().hex, __version__, __name__
    requirements = [cloudpickle.dumps(each) for each in current_requirements()]

    def task(item: bytes) -> Any:
        if (found := import_module("cellsieve").__version__) != version:
            raise ImportError(f"A worker has cellsieve {found}, and the run needs {version}.")
        return import_module(module).run_block(pass_name, function, device, requirements, item)

    return task


def shared_function(pickled: bytes) -> WorkerPlugin:
    """Return a plugin that holds a pickled function on every worker."""

    class SharedFunction(WorkerPlugin):
        def __init__(self, pickled: bytes) -> None:
            self.pickled = pickled
            # Not loaded in `setup`: imports there would stall the worker's event loop.
            self.function = None

    return SharedFunction(pickled)


def run_block(
    pass_name: str, function: bytes | str, device: Device, requirements: list[bytes], item: bytes
) -> Any:
    for requirement in requirements:
        _check(requirement)
    loaded = _shared(function) if isinstance(function, str) else _inline(pass_name, function)
    # A card's one thread is handed to the next block while this one is written.
    # The client shows the progress; a pass inside a task must not draw a bar of its own.
    with before_writing(secede if device == "gpu" else None), Monitor().for_tasks():
        return loaded(cloudpickle.loads(item))


@lru_cache(maxsize=64)
def _check(pickled: bytes) -> None:
    requirement: Requirement = cloudpickle.loads(pickled)
    if not requirement.is_met():
        raise requirement.refusal([get_worker().address])


@lru_cache(maxsize=1)
def _inline(_pass_name: str, pickled: bytes) -> Any:
    """Keep a pass's function between blocks, so that its arrays are opened once."""
    return cloudpickle.loads(pickled)


def _shared(name: str) -> Any:
    plugin: Any = get_worker().plugins[name]
    if pickled := plugin.pickled:
        plugin.function = cloudpickle.loads(pickled)
        plugin.pickled = b""  # It may be a good part of the worker's memory.
    return plugin.function
