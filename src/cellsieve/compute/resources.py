"""Memory checks, and sizes and durations in words."""

from functools import cache
from pathlib import Path

import psutil

from ..errors import ResourceError

# A container, such as Binder's, sees the host's memory but is killed at this limit.
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


@cache
def machine_memory() -> int:
    """Return the bytes of memory that this process can ever have."""
    limits = [path.read_text().strip() for path in map(Path, _CONTAINER_LIMITS) if path.is_file()]
    return min([int(psutil.virtual_memory().total), *(int(x) for x in limits if x.isdigit())])


def require_memory(n_bytes: float, what: str, hint: str) -> None:
    """Refuse work that needs more memory in this process than is free."""
    free = min(
        psutil.virtual_memory().available, machine_memory() - psutil.Process().memory_info().rss
    )
    if n_bytes > free:
        raise ResourceError(
            f"{what} needs {describe_bytes(n_bytes)} of memory, and {describe_bytes(free)} "
            f"is free. {hint}"
        )


def describe_bytes(n_bytes: float) -> str:
    """Write a size such as "8.0 GB"."""
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if n_bytes >= size:
            return f"{n_bytes / size:,.1f} {unit}"
    return f"{max(n_bytes, 0) / 1e3:.0f} kB"


def describe_seconds(seconds: float) -> str:
    """Write a duration such as "12 min"."""
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.0f} {unit}"
    return f"{seconds:.0f} s"
