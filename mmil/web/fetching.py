"""Fetch strangers' pages: only from public addresses, as robots.txt allows, and at a polite rate for each host."""

import asyncio
import re
import socket
from collections import defaultdict
from collections.abc import Awaitable, Callable
from functools import partial
from typing import NamedTuple

import httpx

from mmil.web import robots
from mmil.web.addresses import allowed_networks, may_fetch
from mmil.web.exchange import FetchError, Reply, TransientError, exchange, proxy_for, retried

PAGE_SECONDS = 10.0
MOST_BYTES = 2_000_000
MOST_REDIRECTS = 5
CONNECTIONS = 128
LONGEST_DELAY = 10.0  # of the Crawl-delays that are waited for
_ATTEMPTS, _RETRY_SECONDS = 3, 15.0
_GIVE_UP = 8  # failures of a host in a row
_RULES_SECONDS, _OUTAGE_SECONDS = 24 * 3600, 600


class NotPublicError(FetchError):
    pass


class Fetched(NamedTuple):
    url: str  # after redirects
    content_type: str
    body: bytes


class _Host:
    def __init__(self) -> None:
        self.turn, self.next_start, self.failures, self.failed_at = asyncio.Lock(), 0.0, 0, 0.0


class Fetcher:
    """Belongs to one event loop. `rate` is pages a second from each host."""

    def __init__(self, rate: float) -> None:
        self._gap, self._allowed = 1 / rate, allowed_networks()
        self._hosts: dict[str, _Host] = defaultdict(_Host)
        self._rules: dict[httpx.URL, tuple[float, asyncio.Task[robots.Rules]]] = {}
        self._connections = asyncio.Semaphore(CONNECTIONS)

    async def page(self, address: str) -> Fetched:
        url, reply = await _followed(_parsed(address), self._if_allowed)
        if not 200 <= reply.status < 300:
            raise FetchError("too many redirects" if _is_redirect(reply) else f"HTTP {reply.status}")
        if robots.opts_out(reply.headers.get_list("X-Robots-Tag")):
            raise FetchError("its X-Robots-Tag opts out")
        if "html" not in (kind := reply.headers.get("Content-Type", "html")).lower():
            raise FetchError("not a web page")
        return Fetched(str(url), kind, reply.body)

    async def _if_allowed(self, url: httpx.URL) -> Reply:
        rules = await self._rules_of(url)
        if not rules.allow(str(url)):
            raise FetchError("robots.txt forbids it")
        if rules.delay > LONGEST_DELAY:
            raise FetchError(f"robots.txt asks for over {LONGEST_DELAY:g} s between pages")
        return await self._get(url, max(self._gap, rules.delay), MOST_BYTES)

    async def _rules_of(self, url: httpx.URL) -> robots.Rules:
        address, now = url.join("/robots.txt"), asyncio.get_running_loop().time()
        since, task = self._rules.get(address, (now, None))
        if task is None or (task.done() and now - since > (_OUTAGE_SECONDS if task.exception() else _RULES_SECONDS)):
            self._rules[address] = _, task = now, asyncio.create_task(self._read_rules(address))
        return await task

    async def _read_rules(self, address: httpx.URL) -> robots.Rules:
        try:
            _, reply = await _followed(address, partial(self._get, gap=0, most_bytes=robots.MOST_BYTES))
        except TransientError as error:
            raise TransientError(f"robots.txt: {error}") from None
        return robots.Rules(reply.body if 200 <= reply.status < 300 else b"")

    async def _get(self, url: httpx.URL, gap: float, most_bytes: int) -> Reply:
        host, proxy, clock = self._hosts[url.host], proxy_for(url), asyncio.get_running_loop().time
        address = await self._public_address(url)
        # The request goes to the very address that was checked, since a second look-up might give another.
        request = httpx.Request(
            "GET",
            url if proxy else url.copy_with(host=address),
            headers={"Host": url.netloc.decode(), "Accept": "text/html, */*;q=0.1", "Accept-Language": "en"},
            extensions={} if proxy else {"sni_hostname": url.raw_host.decode()},
        )

        async def attempt() -> Reply:
            async with host.turn:
                if host.failures >= _GIVE_UP and clock() - host.failed_at < _OUTAGE_SECONDS:
                    raise TransientError("its host keeps failing")
                while (left := host.next_start - clock()) > 0:
                    await asyncio.sleep(left)
                await self._connections.acquire()
                host.next_start = clock() + gap
            try:
                reply = await exchange(request, proxy, PAGE_SECONDS, most_bytes)
                reply.raise_if_busy()
            except TransientError as error:
                host.failed_at = clock()  # a host that asks for a pause gets it from all its pages
                host.next_start = max(host.next_start, clock() + min(getattr(error, "pause", 0) or 0, LONGEST_DELAY))
                raise
            finally:
                self._connections.release()
            host.failures = 0
            return reply

        try:
            return await retried(attempt, _ATTEMPTS, _RETRY_SECONDS)
        except TransientError:
            host.failures += 1
            raise

    async def _public_address(self, url: httpx.URL) -> str:
        try:
            async with asyncio.timeout(PAGE_SECONDS):
                found = await asyncio.get_running_loop().getaddrinfo(url.raw_host, None, type=socket.SOCK_STREAM)
        except OSError, UnicodeError:
            raise TransientError("its host is unknown") from None
        addresses = [str(entry[4][0]) for entry in found]
        if not all(may_fetch(address, self._allowed) for address in addresses):
            raise NotPublicError("not a public address")
        return addresses[0]


def _parsed(address: str, base: httpx.URL | None = None) -> httpx.URL:
    try:
        url = base.join(address) if base else httpx.URL(address)
        if (
            url.scheme in ("http", "https")
            and re.fullmatch(rb"[\w.:-]+", url.raw_host)
            and 0 < (url.port or 80) < 2**16
        ):
            return url.copy_with(userinfo=b"", fragment=None)
    except httpx.InvalidURL, ValueError:
        pass
    raise FetchError("not a web address")


def _is_redirect(reply: Reply) -> bool:
    return reply.status in (301, 302, 303, 307, 308) and "Location" in reply.headers


async def _followed(url: httpx.URL, get: Callable[[httpx.URL], Awaitable[Reply]]) -> tuple[httpx.URL, Reply]:
    """Each step of a redirect goes through `get`, and so through its checks."""
    reply = await get(url)
    for _ in range(MOST_REDIRECTS):
        if _is_redirect(reply):
            url = _parsed(reply.headers["Location"], url)
            reply = await get(url)
    return url, reply
