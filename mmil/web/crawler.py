"""From an image to the texts of its matches. The network is one event loop, which any thread may give work to."""

import asyncio
import io
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple, Self

from PIL import Image

from mmil.compute.threads import available_cores, awaited
from mmil.errors import InputError
from mmil.geometry.boxes import working_size
from mmil.images.pictures import Picture
from mmil.keywords.pages import Page, charset_of
from mmil.web.cache import JsonCache
from mmil.web.client import ServiceClient
from mmil.web.exchange import FetchError, TransientError
from mmil.web.fetching import CONNECTIONS, Fetched, Fetcher, NotPublicError
from mmil.web.services import Hit, Service

UPLOAD_SIDE = 640  # what Google advises; even noise then stays under SerpApi's 500 KB
_LAST_CALLS_SECONDS = 10.0
_PAGES = 1  # raise it with any change to the texts that a page gives


class Read(NamedTuple):
    """What came of a hit's page."""

    texts: list[tuple[str, float]]
    cause: str = ""  # if it could not be read
    transient: bool = False


def upload(picture: Picture) -> bytes:
    """A small JPEG made from the pixels alone, so that no EXIF or other metadata is in it."""
    pixels = picture.resized(working_size(picture.size, UPLOAD_SIDE, 1))
    Image.fromarray(pixels).convert("RGB").save(file := io.BytesIO(), "JPEG", quality=85)
    return file.getvalue()


class Crawler:
    """Searches a service for images and reads the pages that it finds, with both cached on disk."""

    def __init__(
        self, name: str, service: Service, cache: Path, most_calls: int | None, rate: float, jobs: int | None
    ) -> None:
        self.client = ServiceClient(name, service, JsonCache(cache / "replies"), most_calls)
        self._fetcher, self._pages = Fetcher(rate), JsonCache(cache / "pages")
        self._reading: dict[str, asyncio.Task[Fetched]] = {}
        self._loop = asyncio.new_event_loop()
        self._loop.set_default_executor(ThreadPoolExecutor(CONNECTIONS // 2))  # for look-ups of names
        self._parsers = ThreadPoolExecutor(jobs or available_cores())
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        try:
            asyncio.run_coroutine_threadsafe(self._wind_down(), self._loop).result()
        finally:
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()
            self._parsers.shutdown(cancel_futures=True)

    async def _wind_down(self) -> None:
        """Calls that have been paid for get a moment to reach the cache."""
        self.client.closing = True
        if self.client.running:
            await asyncio.wait(self.client.running.values(), timeout=_LAST_CALLS_SECONDS)
        for task in (others := asyncio.all_tasks() - {asyncio.current_task()}):
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    def _done[R](self, work: Coroutine[Any, Any, R]) -> R:
        return awaited(asyncio.run_coroutine_threadsafe(work, self._loop))

    def hits(self, digest: str, picture: Callable[[], Picture]) -> list[Hit]:
        known = self.client.cached(digest)
        return self._done(self.client.hits(digest, upload(picture()))) if known is None else known

    def read(self, hits: list[Hit]) -> list[Read]:
        async def all_pages() -> list[Read]:
            return await asyncio.gather(*map(self._read, hits))

        return self._done(all_pages())

    async def _read(self, hit: Hit) -> Read:
        key = _PAGES, hit.page, hit.images
        if not hit.page:
            return Read([])
        if (known := self._pages.get(key)) is not None:
            return Read(*known)
        try:
            fetched = await self._fetched(hit.page)
            read = Read(await self._loop.run_in_executor(self._parsers, _texts, fetched, hit))
        except FetchError as error:
            read = Read([], str(error), isinstance(error, TransientError))
            if read.transient or isinstance(error, NotPublicError):  # the user may yet allow that network
                return read
        except InputError:
            raise
        except Exception as error:  # whatever a stranger sends, the crawl goes on
            return Read([], f"not understood ({type(error).__name__})")
        with suppress(OSError):  # a page is free to fetch again
            self._pages.put(key, read)
        return read

    async def _fetched(self, url: str) -> Fetched:
        """Images that match on one page at one time share its fetch."""
        if url not in self._reading:
            self._reading[url] = asyncio.create_task(self._fetcher.page(url))
            self._reading[url].add_done_callback(lambda _: self._reading.pop(url))
        return await self._reading[url]


def _texts(fetched: Fetched, hit: Hit) -> list[tuple[str, float]]:
    return list(Page(fetched.body, charset_of(fetched.content_type)).about(fetched.url, hit.images))
