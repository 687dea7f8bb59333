"""Check that the workers of a cluster can reach a store before they are given work on it."""

from functools import partial

from ..compute import Executor, Location
from ..errors import ResourceError, count, listing

_SHARE_IT = "Put the store on a file system or in a bucket that all workers share."


def check_workers_see(location: Location, executor: Executor, hint: str = _SHARE_IT) -> None:
    """Refuse a cluster on which any worker cannot see `location`."""
    if location.is_web:  # A web server need not answer for a folder.
        return
    seen = executor.on_workers(partial(_sees, location))
    if blind := [name for name, sees in seen.items() if not sees]:
        raise ResourceError(
            f"{count(len(blind), 'worker')} cannot see {location}: {listing(blind, 4)}. {hint}"
        )


def _sees(location: Location) -> bool:
    try:
        return location.exists()
    except Exception:  # Missing credentials and missing packages both mean "no".
        return False
