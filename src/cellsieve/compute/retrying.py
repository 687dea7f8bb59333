"""Retries for web servers and for files on Windows. The S3 client has its own."""

import asyncio
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from .system import is_windows

Result = TypeVar("Result")

_PAUSES_SECONDS = (0.1, 0.5, 2, 5)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


def patiently(action: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Move, delete or read a file, which Windows refuses while a reader or a scanner has it."""
    for pause in _PAUSES_SECONDS if is_windows() else ():
        with suppress(PermissionError):
            return action(*arguments, **options)
        time.sleep(pause)
    return action(*arguments, **options)


async def retry(request: Any, send: Any) -> Any:
    """As aiohttp's middleware, send a request again while the server is busy or drops it."""
    import aiohttp

    for pause in _PAUSES_SECONDS:
        try:
            response = await send(request)
        except (aiohttp.ServerDisconnectedError, aiohttp.ClientConnectionResetError):
            pass
        else:
            if response.status not in _PASSING_STATUSES:
                return response
            response.release()
        await asyncio.sleep(pause)
    return await send(request)
