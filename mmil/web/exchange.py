"""One HTTP request with caps on size and time, and the one policy of trying again."""

import asyncio
import random
import urllib.request
from collections.abc import Awaitable, Callable
from contextlib import aclosing
from email.utils import parsedate_to_datetime
from functools import cache
from time import time
from typing import NamedTuple

import httpx
import tenacity

from mmil import __version__
from mmil.errors import InputError

AGENT = "mmil"
PAUSE = 0.5  # seconds before the first retry
_LONGEST_PAUSE = 60.0


class FetchError(Exception):
    """Asking again would change nothing. The message is the cause, and never holds a URL, which might hold a key."""


class TransientError(FetchError):
    """It may work another time."""


class BusyError(TransientError):
    """It may work in a moment: after `pause` seconds, if the server said."""

    def __init__(self, cause: str, pause: float | None = None, throttled: bool = False) -> None:
        super().__init__(cause)
        self.pause, self.throttled = pause, throttled


class Reply(NamedTuple):
    status: int
    headers: httpx.Headers
    body: bytes

    def raise_if_busy(self, cause: str = "", kind: type[BusyError] = BusyError) -> None:
        if self.status in (408, 429) or self.status >= 500:
            raise kind(cause or f"HTTP {self.status}", _retry_after(self.headers), self.status == 429)


def _retry_after(headers: httpx.Headers) -> float | None:
    text = headers.get("Retry-After", "").strip()
    try:
        return max(0, int(text) if text.isdecimal() else parsedate_to_datetime(text).timestamp() - time())
    except ValueError, OverflowError:
        return None


def proxy_for(url: httpx.URL) -> str | None:
    """The proxy that the environment names for this URL."""
    proxies = _proxies()
    proxy = proxies.get(url.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url.host):
        return None
    if "://" in proxy and not proxy.startswith(("http://", "https://")):
        raise InputError(f"the environment names a {proxy.partition(':')[0]} proxy; mmil needs an HTTP one, or none")
    return proxy if "://" in proxy else f"http://{proxy}"


_proxies = cache(urllib.request.getproxies)
_certificates = cache(httpx.create_ssl_context)


async def exchange(request: httpx.Request, proxy: str | None, seconds: float, most_bytes: int) -> Reply:
    """A body is cut at `most_bytes`.

    This uses httpx's transport and not its client, which would log the URL, keep cookies and share connections.
    """
    request.headers.update({"User-Agent": f"{AGENT}/{__version__}", "Accept-Encoding": "gzip"})
    body = bytearray()
    try:
        async with (
            asyncio.timeout(seconds),
            httpx.AsyncHTTPTransport(verify=_certificates(), proxy=proxy) as transport,
            aclosing(await transport.handle_async_request(request)) as response,
        ):
            # One layer of these grows a thousandfold at most, while other codings, or two, could fill the memory.
            if response.headers.get("Content-Encoding", "").lower() not in ("", "identity", "gzip", "deflate"):
                raise FetchError("compressed in a way that was not asked for")
            async for chunk in response.aiter_bytes():
                body += chunk[: most_bytes - len(body)]
                if len(body) == most_bytes:
                    break
    except TimeoutError:
        raise TransientError(f"no whole answer in {seconds:g} s") from None
    except httpx.DecodingError:
        raise FetchError("its compression is broken") from None
    except (httpx.HTTPError, OSError) as error:
        raise BusyError(f"the connection failed ({type(error).__name__})") from None
    return Reply(response.status_code, response.headers, bytes(body))


async def retried[R](attempt: Callable[[], Awaitable[R]], attempts: int, seconds: float) -> R:
    """Try again while the server is busy, unless the next try would start after `seconds`."""

    def pause(state: tenacity.RetryCallState) -> float:
        error = state.outcome.exception() if state.outcome else None
        assert isinstance(error, BusyError)
        growth = (5 if error.throttled else 2) ** (state.attempt_number - 1)  # quotas are often by the minute
        own = min(_LONGEST_PAUSE, PAUSE * growth) * random.uniform(0.8, 1)
        return own if error.pause is None else max(PAUSE, error.pause)

    retrying = tenacity.AsyncRetrying(
        retry=tenacity.retry_if_exception_type(BusyError),
        wait=pause,
        stop=tenacity.stop_after_attempt(attempts) | tenacity.stop_before_delay(seconds),
        reraise=True,
    )
    return await retrying(attempt)
