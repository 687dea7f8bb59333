"""Check that the workers of a cluster can reach a store before they are given work on it."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial

from ..compute import Executor, Location, Requirement, requiring

_SHARE_IT = "Put the store on a file system or in a bucket that all workers share."


def workers_seeing(
    location: Location | None, executor: Executor, hint: str = _SHARE_IT
) -> AbstractContextManager[None]:
    """Refuse any worker that cannot see `location`, now or when it joins during the block."""
    if location is None or location.is_web:  # A web server need not answer for a folder.
        return nullcontext()
    return requiring(
        Requirement(partial(_sees, location), f"cannot see {location}", hint), executor
    )


def _sees(location: Location) -> bool:
    try:
        return location.exists()
    except Exception:  # Missing credentials and missing packages both mean "no".
        return False
