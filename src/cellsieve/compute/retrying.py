"""Retries for web servers, as a middleware of aiohttp. The S3 client has its own."""

import asyncio
from typing import Any

_PAUSES_SECONDS = (0.1, 0.5, 2, 5)
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


async def retry(request: Any, send: Any) -> Any:
    """Send a request again, after growing pauses, while the server is busy or drops it."""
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
