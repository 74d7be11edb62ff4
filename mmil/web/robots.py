"""What a site allows a crawler: its robots.txt (RFC 9309), and a page's X-Robots-Tag."""

from collections.abc import Iterable

from protego import Protego

from mmil.web.exchange import AGENT

MOST_BYTES = 512 * 1024
_REFUSALS = {"none", "noindex", "noai", "noimageai", "noimageindex"}
_WITH_VALUES = {"unavailable_after", "max-snippet", "max-image-preview", "max-video-preview"}


class Rules:
    def __init__(self, text: bytes = b"") -> None:
        self._parsed = Protego.parse(text.decode("utf-8-sig", errors="replace"))
        self.delay: float = self._parsed.crawl_delay(AGENT) or 0

    def allow(self, url: str) -> bool:
        return bool(self._parsed.can_fetch(url, AGENT))


def opts_out(tags: Iterable[str]) -> bool:
    """Whether any X-Robots-Tag header tells all crawlers, or this one, to keep off.

    >>> opts_out(["googlebot: noindex"]), opts_out(["NoIndex, unavailable_after: 25 Jun 2030 15:00:00 PST"])
    (False, True)
    """
    for tag in tags:
        name, colon, rest = (part.strip() for part in tag.lower().partition(":"))
        addressed = colon and "," not in name and name not in _WITH_VALUES
        directives = (rest if name == AGENT else "") if addressed else tag.lower()
        if not _REFUSALS.isdisjoint(directive.strip() for directive in directives.split(",")):
            return True
    return False
