"""The images in web archives (WARC), each with the text of a page that shows it."""

import io
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import brotlicffi
from warcio import ArchiveIterator
from warcio.exceptions import ArchiveLoadFailed

from mmil.errors import InputError, UnreadableError, some
from mmil.images.pictures import MAX_BYTES
from mmil.keywords.pages import MAX_BYTES as MAX_PAGE_BYTES
from mmil.keywords.pages import Page, charset_of, resolved
from mmil.keywords.voting import Passage
from mmil.messages import count, log

_REDIRECTS = 20  # as browsers follow
_IMAGE_TYPES = ("image/", "application/octet-stream", "binary/octet-stream")

Record = Any  # warcio has no types


def shown_images(paths: list[Path]) -> Iterator[tuple[str, Callable[[], bytes], list[Passage]]]:
    """For each image on each page: its URL, a function that reads it, and its text. It may lie in any of `paths`."""
    crawl = _Crawl()
    for path in paths:
        try:
            with path.open("rb") as file:
                for record in (records := ArchiveIterator(file)):
                    crawl.add(record, path, records.get_record_offset)
        except (ArchiveLoadFailed, zlib.error, EOFError) as error:
            raise InputError(f"{path}: not a WARC that can be read; mend or delete it") from error
    if crawl.unread:
        log.warning(f"{some(paths)}: left out {count(len(crawl.unread), 'page')}: {some(crawl.unread)}")
    for addresses, passages in crawl.shown:
        if image := next(filter(None, map(crawl.image_at, addresses)), None):
            yield *image, passages


class _Crawl:
    def __init__(self) -> None:
        self.shown: list[tuple[list[str], list[Passage]]] = []
        self.unread: list[str] = []
        self._images: dict[str, tuple[str, Callable[[], bytes]]] = {}
        self._moved: dict[str, str] = {}

    def add(self, record: Record, path: Path, offset: Callable[[], int]) -> None:
        if record.rec_type not in ("response", "revisit") or not record.http_headers:
            return
        url, headers = record.rec_headers["WARC-Target-URI"], record.http_headers
        status, kind = headers.get_statuscode(), headers.get("Content-Type", "").lower()
        # A revisit stands for an equal response that was stored earlier, perhaps under another URL.
        target = headers.get("Location") if status.startswith("3") else record.rec_headers["WARC-Refers-To-Target-URI"]
        if target:
            self._moved |= {_canonical(url): _canonical(each) for each in resolved(url, [target])}
        elif record.rec_type == "revisit" or not status.startswith("2"):
            return
        elif "html" in kind:
            try:
                page = Page(_body(record, MAX_PAGE_BYTES), charset_of(kind))
                self.shown += [(resolved(url, at), [Passage(*t, url) for t in texts]) for at, texts in page.images()]
            except UnreadableError as error:
                self.unread.append(f"{url} ({error})")
        elif kind.startswith(_IMAGE_TYPES):
            self._images[_canonical(url)] = url, partial(_read_image, path, offset())

    def image_at(self, address: str) -> tuple[str, Callable[[], bytes]] | None:
        url = _canonical(address)
        for _ in range(_REDIRECTS):
            if url in self._images or url not in self._moved:
                break
            url = self._moved[url]
        return self._images.get(url)


def _canonical(url: str) -> str:
    """One spelling for what a page writes and what a crawler then asks for.

    >>> _canonical("HTTPS://Example.org:443/caf%c3%a9%20a.jpg#top")
    'https://example.org/café a.jpg'
    """
    with suppress(ValueError):
        parts = urlsplit(url)
        host = parts.netloc.lower().removesuffix(":443" if parts.scheme == "https" else ":80")
        url = parts._replace(netloc=host.encode("idna").decode(), fragment="").geturl()
    return unquote(url, errors="surrogateescape")


def _read_image(path: Path, offset: int) -> bytes:
    with path.open("rb") as file:
        file.seek(offset)
        return _body(next(ArchiveIterator(file)), MAX_BYTES)


def _body(record: Record, most_bytes: int) -> bytes:
    coding = record.http_headers.get("Content-Encoding", "").lower()
    if coding == "compress":
        raise UnreadableError(f"compressed with {coding}")
    if coding not in ("br", "zstd"):
        return bytes(record.content_stream().read(most_bytes))
    record.http_headers.remove_header("Content-Encoding")  # warcio would unpack it with no limit on its size
    body = bytes(record.content_stream().read(most_bytes))
    if coding == "zstd":
        from compression import zstd  # only here, since Python may be built without it

        with suppress(zstd.ZstdError, EOFError):
            return zstd.open(io.BytesIO(body)).read(most_bytes)
    else:
        with suppress(brotlicffi.error):
            return bytes(brotlicffi.Decompressor().decompress(body, output_buffer_limit=most_bytes))
    return body  # crawlers that drive a browser store the body unpacked, and keep the header
