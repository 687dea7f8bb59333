"""Memory checks, and sizes and durations in words."""

import ctypes
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

from ..errors import ResourceError

_OWN_CGROUPS = Path("/proc/self/cgroup")
_CGROUPS = Path("/sys/fs/cgroup")


@cache
def machine_memory() -> int:
    """Return the bytes of memory that this process can ever have.

    A container or a SLURM job sees the host's memory, but is killed at its own limit.
    """
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        # SLURM also states a job's limit as RLIMIT_RSS, which is where Dask finds it.
        limits += [psutil.Process().rlimit(psutil.RLIMIT_RSS)[1], *_cgroup_limits()]
    return int(min(limit for limit in limits if limit > 0))


def _cgroup_limits() -> Iterator[int]:
    """Yield the limits of this process's cgroup and of all above it, in cgroups v1 and v2."""
    lines = _OWN_CGROUPS.read_text().splitlines() if _OWN_CGROUPS.exists() else []
    groups = dict(line.split(":", 2)[1:] for line in lines)
    for controller, file in (("", "memory.max"), ("memory", "memory.limit_in_bytes")):
        own = PurePosixPath(groups.get(controller, "").lstrip("/"))
        for group in (own, *own.parents):
            with suppress(OSError, ValueError):  # A group without a limit has no file, or "max".
                yield int((_CGROUPS / controller / group / file).read_text())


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


def return_freed_memory() -> None:
    """glibc keeps freed arrays of up to 32 MB, and after a large step they come to a gigabyte."""
    if sys.platform == "linux" and (trim := getattr(ctypes.CDLL(None), "malloc_trim", None)):
        trim(ctypes.c_size_t(0))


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
