"""The text around each image of a web page, the nearer weighing more."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from email.message import Message
from typing import NamedTuple
from urllib.parse import urljoin

from bs4 import BeautifulSoup, Tag, UnusualUsageWarning

MAX_BYTES = 10_000_000
WEIGHTS = {"caption": 1.0, "alt": 1.0, "title": 0.3, "paragraph": 0.4}  # each further paragraph gets half
PARAGRAPHS = 2  # on each side
_BLOCKS = ["p", "h1", "h2", "h3", "h4"]
_CHROME = ["script", "style", "template", "nav", "footer", "sup"]

warnings.filterwarnings("ignore", category=UnusualUsageWarning)


class Text(NamedTuple):
    text: str
    weight: float


class Page:
    def __init__(self, content: bytes, encoding: str | None = None) -> None:
        self._soup = BeautifulSoup(content[:MAX_BYTES], "lxml", from_encoding=encoding)
        for element in self._soup(_CHROME):
            element.extract()
        self._title = _words(self._soup.title)

    def images(self) -> Iterator[tuple[list[str], list[Text]]]:
        """Each image's addresses, as written, and its texts."""
        for image in self._soup("img"):
            addresses = [str(image[name]).strip() for name in ("data-src", "src") if image.get(name)]
            addresses += [part.split()[0] for part in str(image.get("srcset", "")).split(", ") if part.strip()]
            yield addresses, self._texts_of(image)

    def _texts_of(self, image: Tag) -> list[Text]:
        figure = image.find_parent(_is_figure)
        caption = figure.find(_is_caption) if figure else None
        texts = [(_words(caption), WEIGHTS["caption"]), (self._title, WEIGHTS["title"])]
        texts += [(" ".join(str(image.get(name, "")).split()), WEIGHTS["alt"]) for name in ("alt", "title")]
        for side in (image.find_all_previous(_BLOCKS, limit=10), image.find_all_next(_BLOCKS, limit=10)):
            texts += self._fading(side)
        return self._weighed(texts)

    @staticmethod
    def _fading(blocks: list[Tag]) -> list[tuple[str, float]]:
        texts = [text for block in blocks if not _is_caption(block) and (text := _words(block))]
        return [(text, WEIGHTS["paragraph"] / 2**rank) for rank, text in enumerate(texts[:PARAGRAPHS])]

    @staticmethod
    def _weighed(texts: list[tuple[str, float]]) -> list[Text]:
        """Without blanks, and each text once, at its highest weight."""
        return [Text(*pair) for pair in dict(sorted(texts, key=lambda pair: pair[1])).items() if pair[0]][::-1]


def _words(element: Tag | None) -> str:
    return " ".join(element.get_text(" ").split()) if element else ""


def _is_figure(element: Tag) -> bool:
    return element.name == "figure" or not {"thumb", "wp-caption", "gallerybox"}.isdisjoint(
        element.get_attribute_list("class")
    )


def _is_caption(element: Tag) -> bool:
    classes = element.get_attribute_list("class")
    return element.name == "figcaption" or not {"thumbcaption", "wp-caption-text", "gallerytext"}.isdisjoint(classes)


def resolved(page: str, addresses: list[str]) -> list[str]:
    """Addresses made absolute, less those that are malformed."""
    absolute = []
    for address in addresses:
        with suppress(ValueError):
            absolute.append(urljoin(page, address))
    return absolute


def charset_of(content_type: str) -> str | None:
    header = Message()
    header["Content-Type"] = content_type
    return header.get_content_charset()
