"""Where an image's text comes from, and the lazy source of its keywords."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from mmil.data.catalog import digest_of
from mmil.errors import InputError
from mmil.features.backbones.extractor import BackboneExtractor, Hardware
from mmil.keywords.vectors import WordVectors
from mmil.keywords.voting import Match, Passage, vote
from mmil.stages.belonging import identity, require_same_settings
from mmil.stages.corpus_index import CorpusSearch, build_index
from mmil.stages.propose import proposed
from mmil.stages.sources import Derived, unchanged_picture
from mmil.stores.contents import Arrays, Header, Item, Source, stacked
from mmil.stores.reading import Store, is_hdf5


class TextSource(Protocol):
    def matches(self, item: Item) -> list[Match]:
        """The images like this bag's, with their text."""


class OwnCaptions:
    def matches(self, item: Item) -> list[Match]:
        return [Match(1, [Passage(text, 1, image.path) for image in item.bag.images for text in image.captions])]


@dataclass
class Where:
    """What a call says of its keyword source."""

    source: str | None = None
    index: Path | None = None


@contextmanager
def crawled(
    images: Source,
    settings: dict[str, Any],
    vocabulary: set[str] | None,
    where: Where,
    hardware: Hardware,
    jobs: int | None,
) -> Iterator[Source]:
    """The keywords of `images`. A bag keeps its other rows, and gains the table `keywords`."""
    with _text_source(images, settings, where, hardware, jobs) as (texts, fingerprint):
        vectors = WordVectors(settings["vectors"])

        def compute(item: Item) -> Arrays:
            found, foreign = vote(texts.matches(item), vocabulary, settings["keywords"])
            return item.rows | {
                "keywords/word": np.array([keyword.word for keyword in found], object),
                "keywords/weight": np.array([keyword.weight for keyword in found], np.float32),
                "keywords/proper": np.array([keyword.proper for keyword in found], np.int8),
                "keywords/documents": np.array([json.dumps(k.documents, ensure_ascii=False) for k in found], object),
                "keywords/vector": vectors([keyword.word for keyword in found]),
                "bags/foreign_texts": np.array([foreign], np.int32),
            }

        read = proposed(images, {"method": "whole"}, hardware) if images.header.kind == "images" else images
        yield Derived(read, Header("keywords", {"crawl-keywords": settings | {"texts": fingerprint}}), compute)


@contextmanager
def _text_source(
    images: Source, settings: dict[str, Any], where: Where, hardware: Hardware, jobs: int | None
) -> Iterator[tuple[TextSource, str]]:
    """The source, and a fingerprint of its text."""
    if where.source is None:
        captions = [(bag.name, [(image.path, image.captions) for image in bag.images]) for bag in images.catalog.bags]
        yield OwnCaptions(), digest_of(json.dumps(captions).encode())
        return
    path, search = Path(where.source), settings["search"]
    if search is None:
        raise InputError(f"{path}: the model learnt from images' own captions; leave --source out")
    if not is_hdf5(path):
        path = build_index(path, where.index, search, hardware, jobs)
    with Store(path, "corpus") as index:
        require_same_settings("extract", search, index.recipe["extract"], images.path, path)
        described = identity(images.header.recipe.get("extract", {})) == identity(search)
        queries = images.array("images/vector") if described and isinstance(images, Store) else None
        texts: TextSource = CorpusSearch(index, settings["neighbours"], queries, jobs)
        if not described:
            texts = _DescribedFirst(texts, BackboneExtractor(search, hardware, {}), Path(images.catalog.root))
        yield texts, index.catalog.fingerprint()


@dataclass
class _DescribedFirst:
    """Search for bags whose features, if they have any, are not the index's: the image files are described anew."""

    search: TextSource
    extractor: BackboneExtractor
    root: Path

    def matches(self, item: Item) -> list[Match]:
        pictures = [unchanged_picture(self.root / image.path, image.digest) for image in item.bag.images]
        return self.search.matches(item._replace(rows=stacked([self.extractor(picture, None) for picture in pictures])))
