"""Where an image's text comes from, and the lazy source of its keywords."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mmil.engine.sharding import Sharded
from mmil.errors import InputError, UnreadableError
from mmil.features.backbones.extractor import BackboneExtractor, Hardware
from mmil.features.backbones.settings import BACKBONE, backbone_settings, has_tokens
from mmil.keywords.compounds import COMPOUNDS, WHOLES
from mmil.keywords.vectors import WordVectors
from mmil.keywords.voting import Match, Passage, SearchResult, vote
from mmil.sources.corpus import CorpusSearch, build_index
from mmil.sources.derived import Derived
from mmil.sources.keyword_options import KeywordSource
from mmil.sources.pictures import unchanged_picture
from mmil.sources.regions import proposed
from mmil.stores.compatibility import identity, require_same_settings
from mmil.stores.contents import PROVISIONAL, Arrays, Header, Item, Recipe, Source, stacked
from mmil.stores.reading import Store, is_hdf5


class TextSource(Protocol):
    @property
    def waiting(self) -> int:
        """As for a `Source`."""

    def find(self, item: Item) -> SearchResult:
        """The images like this bag's, with their text. Raises UnreadableError if the search failed."""


class OwnCaptions:
    waiting = 0

    def find(self, item: Item) -> SearchResult:
        return SearchResult(
            [Match(1, [Passage(text, 1, image.path) for image in item.bag.images for text in image.captions])]
        )


class Keywords(Derived):
    """The keywords of `images`. A bag keeps its other rows, and gains the table `keywords`."""

    def __init__(
        self,
        images: Source,
        texts: TextSource,
        settings: dict[str, Any],
        vocabulary: set[str] | None,
        hardware: Hardware,
    ) -> None:
        self.images = proposed(images, {"method": "whole"}, hardware) if images.header.kind == "images" else images
        self.texts, self._settings, self._vocabulary = texts, settings, vocabulary
        self._vectors = WordVectors(settings["vectors"])
        known = COMPOUNDS if vocabulary is None else WHOLES | {word for word in vocabulary if " " in word}
        self._compounds = known if settings["version"] > 1 else frozenset()  # as a model's own keywords were found
        recipe = images.header.recipe | {"crawl-keywords": settings}
        super().__init__(self.images, Header("keywords", recipe), self._keywords, texts.waiting)

    def _keywords(self, item: Item) -> Arrays:
        found = self.texts.find(item)
        keywords, foreign = vote(found.matches, self._vocabulary, self._settings["keywords"], self._compounds)
        if found.unfinished and not keywords:
            raise UnreadableError(found.cause)
        rows = item.rows | {
            "keywords/word": np.array([keyword.word for keyword in keywords], object),
            "keywords/weight": np.array([keyword.weight for keyword in keywords], np.float32),
            "keywords/proper": np.array([keyword.proper for keyword in keywords], np.int8),
            "keywords/documents": np.array([json.dumps(k.documents, ensure_ascii=False) for k in keywords], object),
            "keywords/vector": self._vectors([keyword.word for keyword in keywords]),
            "bags/foreign_texts": np.array([foreign], np.int32),
        }
        if found.cause:
            rows["bags/cause"] = np.array([found.cause if found.provisional or not keywords else ""], object)
            rows[PROVISIONAL] = np.array([found.provisional], np.int8)
        return rows


@contextmanager
def crawled(
    images: Source,
    settings: dict[str, Any],
    vocabulary: set[str] | None,
    keyword_source: KeywordSource,
    hardware: Hardware,
    jobs: int | None,
) -> Iterator[Keywords]:
    """The bags with their keywords, found on demand in their captions, a corpus or the web."""
    with _text_source(images, settings, keyword_source, hardware, jobs) as (texts, fingerprint):
        yield Keywords(images, texts, settings | {"texts": fingerprint}, vocabulary, hardware)


def search_settings(recipe: Recipe, corpus: Path) -> dict[str, Any]:
    """An index's own backbone, else that of the features, else the default."""
    if is_hdf5(corpus):
        with Store(corpus, "corpus") as index:
            return index.recipe["extract"]
    if not corpus.exists():
        raise InputError(f"{corpus}: no such file or folder, nor a service")
    return recipe["extract"] if has_tokens(recipe) else backbone_settings(BACKBONE, None, 1, crop=False)


@contextmanager
def _text_source(
    images: Source, settings: dict[str, Any], keyword_source: KeywordSource, hardware: Hardware, jobs: int | None
) -> Iterator[tuple[TextSource, str]]:
    """The source, and what tells its text from that of others."""
    root = Path(images.catalog.root)
    if keyword_source.service:
        from mmil.sources.web import web_search

        with web_search(keyword_source, root, settings["neighbours"], jobs) as web:
            yield web, keyword_source.service
    elif path := keyword_source.corpus:
        search = settings["search"] or search_settings(images.header.recipe, path)
        if not is_hdf5(path):
            path = build_index(path, keyword_source, search, hardware, jobs)
        with Store(path, "corpus") as index:
            require_same_settings("extract", search, index.recipe["extract"], images.path, path)
            described = identity(images.header.recipe.get("extract", {})) == identity(search)
            queries = _stored_vectors(images) if described else None
            texts: TextSource = CorpusSearch(index, settings["neighbours"], queries, hardware, jobs)
            if not described:
                texts = _DescribedFirst(
                    texts, BackboneExtractor(search, hardware, {}), root, images.header.recipe, hardware.waiting
                )
            yield texts, index.catalog.fingerprint()
    else:
        yield OwnCaptions(), "captions"


def _stored_vectors(images: Source) -> np.ndarray | None:
    """The whole-image vectors of a store's bags, which are best searched all at once."""
    store = images.whole if isinstance(images, Sharded) else images
    if not (isinstance(store, Store) and images.catalog.bags):
        return None
    if isinstance(images, Sharded):
        return np.concatenate([store.column("images/vector", index) for index in images.indices])
    return store.array("images/vector")


@dataclass
class _DescribedFirst:
    """Search for bags whose features, if they have any, are not the index's: the image files are described anew."""

    search: TextSource
    extractor: BackboneExtractor
    root: Path
    recipe: Recipe  # says how the images are decoded
    waiting: int

    def find(self, item: Item) -> SearchResult:
        pictures = [unchanged_picture(self.root / image.path, image.digest, self.recipe) for image in item.bag.images]
        return self.search.find(item._replace(rows=stacked([self.extractor(picture, None) for picture in pictures])))
