"""Row blocks, executors, progress, cancelling and devices."""

from .blocks import Block, even_blocks, row_blocks
from .device import Device, array_module, resolve_device, to_device, to_host
from .executor import Executor
from .monitor import Monitor, Progress, check_cancelled, notify
from .resources import describe_bytes, describe_seconds, machine_memory, require_memory
from .threads import Threads, resolve_executor

__all__ = [
    "Block",
    "Device",
    "Executor",
    "Monitor",
    "Progress",
    "Threads",
    "array_module",
    "check_cancelled",
    "describe_bytes",
    "describe_seconds",
    "even_blocks",
    "machine_memory",
    "notify",
    "require_memory",
    "resolve_device",
    "resolve_executor",
    "row_blocks",
    "to_device",
    "to_host",
]
