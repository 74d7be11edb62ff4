"""The text around each image of a web page, the nearer weighing more."""

import posixpath
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from email.message import Message
from functools import cache
from typing import Any, NamedTuple
from urllib.parse import unquote, urljoin

from bs4.dammit import UnicodeDammit
from lxml import etree

MAX_BYTES = 10_000_000
WEIGHTS = {"caption": 1.0, "alt": 1.0, "title": 0.3, "paragraph": 0.4}  # each further paragraph gets half
PARAGRAPHS = 2  # on each side
_NEAR = 10  # blocks on each side, among which those paragraphs are sought
_LONGEST = 10_000  # characters of one text
_BLOCKS = ["p", "h1", "h2", "h3", "h4"]
_CHROME = ["script", "style", "template", "nav", "footer", "sup"]
_SIZE = re.compile(r"^\d+px-|[-_]\d+x\d+$")

Element = Any  # lxml has no types


class Text(NamedTuple):
    text: str
    weight: float


class Page:
    """A parsed HTML page, which gives the text around its images."""

    def __init__(self, content: bytes, encoding: str | None = None) -> None:
        markup = UnicodeDammit(content[:MAX_BYTES], user_encodings=[encoding] if encoding else [], is_html=True)
        root = _parsed(markup.unicode_markup or "")
        self._words, self._caption = cache(_words), cache(_caption)
        self._title = _words(next(root.iter("title"), None))
        self._blocks: list[Element] = []
        self._images: list[tuple[Element, int]] = []  # each with the number of blocks that start before it
        for element in root.iter("img", *_BLOCKS):
            if element.tag == "img":
                self._images.append((element, len(self._blocks)))
            else:
                self._blocks.append(element)

    def images(self) -> Iterator[tuple[list[str], list[Text]]]:
        """Each image's addresses, as written, and its texts."""
        for image, place in self._images:
            yield _addresses(image), self._texts_of(image, place)

    def about(self, url: str, wanted: Sequence[str]) -> list[Text]:
        """The texts of the image at any of `wanted`, or at another size; else the page's title and opening."""
        names = {_name(address) for address in wanted}
        alike = [(image, place) for image, place in self._images if names & {*map(_name, _addresses(image))} - {""}]
        same = [(image, place) for image, place in alike if {*wanted} & {*resolved(url, _addresses(image))}]
        if same or len(alike) == 1:
            return self._texts_of(*(same or alike)[0])
        return _weighed([(self._title, WEIGHTS["title"]), *self._fading(self._blocks[:_NEAR])])

    def _texts_of(self, image: Element, place: int) -> list[Text]:
        figure = next(filter(_is_figure, image.iterancestors()), None)
        texts = [(self._caption(figure), WEIGHTS["caption"]), (self._title, WEIGHTS["title"])]
        texts += [(" ".join(image.get(name, "").split()), WEIGHTS["alt"]) for name in ("alt", "title")]
        for side in (self._blocks[max(0, place - _NEAR) : place][::-1], self._blocks[place : place + _NEAR]):
            texts += self._fading(side)
        return _weighed(texts)

    def _fading(self, blocks: list[Element]) -> list[tuple[str, float]]:
        texts = [text for block in blocks if not _is_caption(block) and (text := self._words(block))]
        return [(text, WEIGHTS["paragraph"] / 2**rank) for rank, text in enumerate(texts[:PARAGRAPHS])]


def _parsed(markup: str) -> Element:
    parser = etree.HTMLParser(encoding="utf-8", remove_comments=True, remove_pis=True)
    root = etree.fromstring(markup.encode(errors="replace") or b"<p>", parser)
    root = etree.Element("html") if root is None else root
    for element in list(root.iter(*_CHROME)):
        element.clear(keep_tail=True)
    return root


def plain_text(markup: str) -> str:
    """
    >>> plain_text("Black <b>cats</b> &amp; dogs")
    'Black cats & dogs'
    """
    return _words(_parsed(markup))


def _weighed(texts: list[tuple[str, float]]) -> list[Text]:
    """Without blanks, and each text once, at its highest weight."""
    best = dict(sorted(((text[:_LONGEST], weight) for text, weight in texts if text), key=lambda pair: pair[1]))
    return [Text(*pair) for pair in best.items()][::-1]


def _words(element: Element) -> str:
    return "" if element is None else " ".join(" ".join(element.itertext()).split())


def _caption(figure: Element) -> str:
    return "" if figure is None else _words(next(filter(_is_caption, figure.iterdescendants()), None))


def _addresses(image: Element) -> list[str]:
    addresses = [image.get(name).strip() for name in ("data-src", "src") if image.get(name)]
    return addresses + [part.split()[0] for part in image.get("srcset", "").split(", ") if part.strip()]


def _name(address: str) -> str:
    """A file's name, less its suffix and the size that Wikipedia or WordPress puts in it."""
    return _SIZE.sub("", posixpath.splitext(unquote(address.partition("?")[0].rpartition("/")[2]))[0])


def _is_figure(element: Element) -> bool:
    classes = element.get("class", "").split()
    return element.tag == "figure" or not {"thumb", "wp-caption", "gallerybox"}.isdisjoint(classes)


def _is_caption(element: Element) -> bool:
    classes = element.get("class", "").split()
    return element.tag == "figcaption" or not {"thumbcaption", "wp-caption-text", "gallerytext"}.isdisjoint(classes)


def resolved(page: str, addresses: list[str]) -> list[str]:
    """Addresses made absolute, less those that are malformed."""
    absolute = []
    for address in addresses:
        with suppress(ValueError):
            absolute.append(urljoin(page, address))
    return absolute


def charset_of(content_type: str) -> str | None:
    """The character set that a Content-Type header names."""
    header = Message()
    header["Content-Type"] = content_type
    return header.get_content_charset()
