"""A service on the web as a source of text."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from platformdirs import user_cache_path

from mmil.data.catalog import Image
from mmil.errors import UnreadableError
from mmil.keywords.pages import WEIGHTS
from mmil.keywords.voting import Match, Passage, SearchResult
from mmil.messages import count, log
from mmil.sources.keyword_options import KeywordSource
from mmil.sources.pictures import unchanged_picture
from mmil.stores.contents import Item
from mmil.web.crawler import Crawler, Read
from mmil.web.exchange import FetchError
from mmil.web.services import HOURLY_LIMIT, Hit, service

_SUMMARY = 1 / 3  # of an image's weight goes to the service's own words, where there are pages too


@contextmanager
def web_search(source: KeywordSource, root: Path, neighbours: int, jobs: int | None) -> Iterator[WebSearch]:
    name, cache = source.service, source.cache or user_cache_path("mmil") / "web"
    assert name
    asked = service(name, str(source.source), neighbours)
    with Crawler(name, asked, cache, source.max_calls, source.host_rate, jobs) as crawler:
        yield WebSearch(name, crawler, root, neighbours)
    if crawler.client.over_hourly_limit:
        log.warning(f"{name}: {HOURLY_LIMIT}, for the images that are left")
    if crawler.client.calls:
        log.info(f"{name}: {count(crawler.client.calls, 'call')} made; their replies are kept in {cache}")


class WebSearch:
    """Finds the texts about a bag's images through a web service."""

    waiting = 64  # images under way at once

    def __init__(self, name: str, crawler: Crawler, root: Path, neighbours: int) -> None:
        self._name, self._crawler, self._root, self._neighbours = name, crawler, root, neighbours

    def is_cached(self, image: Image) -> bool:
        return self._crawler.client.cached(image.digest) is not None

    def find(self, item: Item) -> SearchResult:
        matches, reads, images = [], [], item.bag.images
        for image in images:
            try:
                hits = self._crawler.hits(
                    image.digest, partial(unchanged_picture, self._root / image.path, image.digest)
                )
            except FetchError as error:
                raise UnreadableError(f"{self._name}: {error}") from None
            hits = hits[: self._neighbours + sum(hit.summary for hit in hits)]
            its_reads = self._crawler.read(hits)
            matches += [match._replace(weight=match.weight / len(images)) for match in self._matches(hits, its_reads)]
            reads += [read for hit, read in zip(hits, its_reads, strict=True) if hit.page]
        failed = Counter(read.cause for read in reads if read.cause)
        cause = "; ".join(f"{count(number, 'page')}: {cause}" for cause, number in failed.most_common(3))
        unfinished = any(read.transient for read in reads)
        return SearchResult(
            matches,
            cause or ("the matches' text has no usable noun" if matches else f"{self._name} found no similar image"),
            unfinished,
            provisional=unfinished and all(read.cause for read in reads),
        )

    def _matches(self, hits: list[Hit], reads: list[Read]) -> list[Match]:
        """Services give an order and no comparable score, so a match weighs by the root of its rank."""
        summaries, others = list[Match](), list[Match]()
        for hit, read in zip(hits, reads, strict=True):
            # Beside its page's text, a result's title is that page's title.
            texts = {text: WEIGHTS["title"] if read.texts else weight for text, weight in hit.texts} | dict(read.texts)
            document = hit.page or "".join(hit.images[:1]) or self._name
            if passages := [Passage(text, weight, document) for text, weight in texts.items() if text.strip()]:
                (summaries if hit.summary else others).append(Match((1 + len(others)) ** -0.5, passages))
        own = (_SUMMARY if others else 1) * bool(summaries)
        total = sum(match.weight for match in others)
        return [match._replace(weight=own) for match in summaries] + [
            match._replace(weight=(1 - own) * match.weight / total) for match in others
        ]
