"""Calls to a service: cached, counted, capped, retried, and stopped as soon as none can succeed."""

import asyncio
import math
import re
from collections.abc import Awaitable, Callable

import httpx

from mmil.errors import InputError
from mmil.web.cache import JsonCache
from mmil.web.exchange import FetchError, Reply, TransientError, exchange, proxy_for, retried
from mmil.web.names import key_of
from mmil.web.services import HOURLY_LIMIT, Hit, HourlyLimitError, Service

CALL_SECONDS = 60.0
AT_ONCE = 16
_MOST_BYTES = 20_000_000
_ATTEMPTS, _RETRY_SECONDS = 5, 100.0
_GIVE_UP = 32  # images in a row that the service was too busy for


class ServiceClient:
    """Belongs to one event loop. `calls` counts the searches that may be billed, retries too."""

    def __init__(self, name: str, service: Service, cache: JsonCache, max_calls: int | None) -> None:
        self._name, self._service, self._cache = name, service, cache
        self._max_calls = math.inf if max_calls is None else max_calls
        self._slots, self._first, self._search_ended = asyncio.Semaphore(AT_ONCE), asyncio.Lock(), asyncio.Event()
        self._tried, self._failures, self._under_way = False, 0, 0
        self._refusal: InputError | OSError | None = None  # once there is one, nothing more is asked
        self.calls, self.closing, self.over_hourly_limit = 0, False, False
        self.running: dict[str, asyncio.Task[list[Hit]]] = {}

    def cached(self, digest: str) -> list[Hit] | None:
        found = self._cache.get([self._service.question, digest])
        return None if found is None else [Hit(*hit) for hit in found]

    def _require_possible(self) -> None:
        if self._refusal:
            raise self._refusal
        if self.over_hourly_limit:
            raise FetchError(f"not asked, as {HOURLY_LIMIT}")
        if self.closing or self._failures >= _GIVE_UP:
            raise FetchError(f"not asked, after {_GIVE_UP} images in a row failed")
        if self.calls >= self._max_calls:
            raise FetchError(f"not asked, as --max-calls {self._max_calls} was reached")

    async def hits(self, digest: str, jpeg: bytes) -> list[Hit]:
        """Copies of an image share one call, and a call that is under way outlives those who wait for it."""
        if digest not in self.running:
            if (known := self.cached(digest)) is not None:
                return known
            self.running[digest] = asyncio.create_task(self._ask(digest, jpeg))
            self.running[digest].add_done_callback(
                lambda task: (self.running.pop(digest), task.cancelled() or task.exception())
            )
        return await asyncio.shield(self.running[digest])

    async def _ask(self, digest: str, jpeg: bytes) -> list[Hit]:
        async def attempt() -> list[Hit]:
            return await self._alone_if_first(lambda: self._search(jpeg))

        self._cache.require_writable()
        async with self._slots:
            try:
                hits = await retried(attempt, _ATTEMPTS, _RETRY_SECONDS)
                self._cache.put([self._service.question, digest], hits)
            except TransientError as error:
                self.over_hourly_limit |= isinstance(error, HourlyLimitError)  # since it outlasted every pause
                self._failures += 1
                raise
            except (InputError, OSError) as error:
                self._refusal = error
                raise
        self._failures = 0
        return hits

    async def _alone_if_first(self, call: Callable[[], Awaitable[list[Hit]]]) -> list[Hit]:
        """So that a wrong key sends one image, not a wave of them."""
        async with self._first:
            if not self._tried:
                self._tried = True
                return await call()
        return await call()

    async def _search(self, jpeg: bytes) -> list[Hit]:
        # An image is uploaded only if its search is within the cap, where a search under way may yet prove free.
        while self.calls < self._max_calls <= self.calls + self._under_way:
            await self._search_ended.wait()
        self._require_possible()
        billed = False
        self._under_way += 1

        async def send(request: httpx.Request, is_search: bool) -> Reply:
            nonlocal billed
            billed = is_search  # if no reply comes, it may have been
            reply = await exchange(request, proxy_for(request.url), CALL_SECONDS, _MOST_BYTES)
            billed = is_search and self._service.may_bill(reply)
            # A reply may quote the request. Scrubbed here, the key can reach no message, cache or store.
            key = key_of(self._name).encode()
            return reply._replace(body=_without(key, reply.body)) if key else reply

        try:
            return await self._service.search(jpeg, send)
        finally:
            self.calls, self._under_way = self.calls + billed, self._under_way - 1
            self._search_ended.set()
            self._search_ended.clear()


def _without(key: bytes, body: bytes) -> bytes:
    """Real keys are long. A short one is blanked only as a whole word, or it would damage the reply."""
    pattern = rb"%b" if len(key) >= 8 else rb'(?<![\w"])%b(?!\w)'
    return re.sub(pattern % re.escape(key), b"KEY", body)
