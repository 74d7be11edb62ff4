"""Bring inputs, from files or from memory, through the stages before a model: features or encodings, and keywords."""

import os
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.catalog import Bag, Catalog, Image
from mmil.engine.sharding import sharded
from mmil.errors import InputError, UnreadableError
from mmil.features.backbones.extractor import Hardware
from mmil.images.pictures import ImageLike
from mmil.sources.column_order import in_column_order
from mmil.sources.features import ImageFeatures
from mmil.sources.files import open_data
from mmil.sources.joining import WithKeywords, by_role
from mmil.sources.keyword_options import KeywordOptions, KeywordSource
from mmil.sources.keywords import crawled
from mmil.sources.subsets import PartlyStored
from mmil.stores.compatibility import require_made_alike, require_same_settings
from mmil.stores.contents import Header, Item, Source
from mmil.stores.reading import Store

Captions = Sequence[str | Sequence[str]]  # for each image, one or several


class ModelInputs:
    """The stages before one model, as its recipe records them. A backbone loads once, and stays loaded."""

    def __init__(self, path: Path, header: Header, hardware: Hardware) -> None:
        self._path, self._header, self._recipe, self._hardware = path, header, header.recipe, hardware
        self.takes_features = "extract" in self._recipe or "import" in self._recipe
        self.takes_keywords = "crawl-keywords" in self._recipe
        self._tuned = header.group("backbone")
        self._image_features: ImageFeatures | None = None
        self._loading = threading.Lock()

    @property
    def image_features(self) -> ImageFeatures:
        if "extract" not in self._recipe:
            raise InputError(f"{self._path}: was trained on imported vectors; give it a store from `mmil import`")
        with self._loading:
            self._image_features = self._image_features or ImageFeatures(self._recipe, self._hardware, self._tuned)
        return self._image_features

    def require_fitting(self, source: Source | None, keywords: Store | None) -> None:
        """Refuse inputs that were not made as the model's were. Keywords may come from any source."""
        if source and self.takes_features:
            require_made_alike(source, self._recipe, self._path)
        if keywords:
            ours, theirs = (recipe["crawl-keywords"]["vectors"] for recipe in (keywords.recipe, self._recipe))
            require_same_settings("crawl-keywords", ours, theirs, keywords.path, self._path)

    def features(self, source: Source) -> Source:
        """The source itself, unless features have to be made from its images, as a tuned backbone's always do."""
        from_images = source.header.kind in ("images", "regions") or self._tuned
        return self.image_features.over(source) if from_images else source

    @contextmanager
    def opened(
        self,
        paths: list[Path],
        options: KeywordOptions,
        jobs: int | None,
        shard: str | None = None,
        shard_ok: bool = False,
    ) -> Iterator[Source]:
        """Data sets or stores as the bags that the model scores. With `shard_ok`, the stores may be shards."""
        with ExitStack() as stack:
            kinds = "regions", "features", "encodings", "keywords"
            given = [stack.enter_context(open_data(path, options, None, *kinds, shard_ok=shard_ok)) for path in paths]
            stored = _features_beside_images(given)
            source, keywords = by_role([each for each in given if each is not stored])
            if keywords and not self.takes_keywords:
                raise InputError(f"{self._path}: was trained without keywords; leave them out")
            if keywords and options.get("source"):
                raise InputError(f"{keywords.path}: holds the keywords already; leave --source out")
            source = source and in_column_order(source, self._recipe)
            self.require_fitting(source, keywords)
            if self.takes_features:
                if source is None:
                    raise InputError(f"{self._path}: needs images or their features, not keywords alone")
                source = self.features(source)
                if stored:
                    self.require_fitting(stored, None)
                    source = source if self._tuned else PartlyStored(source, stored)
            if keywords:
                yield sharded(WithKeywords(source or keywords, keywords), shard)
            else:
                assert source
                yield stack.enter_context(self._with_keywords(sharded(source, shard), options, jobs))

    @contextmanager
    def given(
        self, inputs: Iterable[ImageLike], captions: Captions | None, options: KeywordOptions, jobs: int | None
    ) -> Iterator[Source]:
        """Images or arrays of vectors as the bags that the model scores, one bag each."""
        if not self.takes_features:
            raise InputError(f"{self._path}: was trained on keywords alone; give `mmil.predict` their store")
        imported = "import" in self._recipe
        one_array = isinstance(inputs, np.ndarray) and inputs.dtype.kind in "biuf" and inputs.ndim < 4 - imported
        if one_array or isinstance(inputs, str | bytes) or not isinstance(inputs, Iterable):
            raise InputError("predict takes a list; for one input, write `result, = model.predict([input])`")
        inputs = list(inputs)
        crawl, sources = self._recipe.get("crawl-keywords", {}), (captions is not None) + bool(options.get("source"))
        if self.takes_keywords and (sources > 1 or (not sources and _is_searched(crawl))):
            raise InputError(f"{self._path}: needs keywords; give either each image's captions or the source to search")
        if captions is not None and (not self.takes_keywords or len(captions) != len(inputs)):
            raise InputError("captions are for a model that was trained with keywords, and need one entry an image")
        bags = []
        for index, each in enumerate(inputs):
            name = os.fspath(each) if isinstance(each, str | os.PathLike) else f"input {index}"
            texts = () if captions is None else captions[index]
            images = () if imported else (Image(name, (texts,) if isinstance(texts, str) else tuple(texts)),)
            bags.append(Bag(name, images))
        header = Header("features") if imported else self.image_features.header

        def read(index: int) -> Item:
            try:
                if imported:
                    return Item(bags[index], {"instances/features": self._vectors(inputs[index])})
                return self._described(bags[index], inputs[index])
            except UnreadableError as error:
                raise InputError(f"{bags[index].name}: {error}") from error

        source = _InMemory(bags, header, read, 0 if imported else self.image_features.waiting)
        with self._with_keywords(source, options, jobs) as whole:
            yield whole

    def _described(self, bag: Bag, image: ImageLike) -> Item:
        picture = self.image_features.picture(image)
        rows = self.image_features(picture, thumbnail=self.takes_keywords)
        for name in [name for name in rows if name.endswith("/boxes")]:
            rows[name.replace("boxes", "image")] = np.zeros(len(rows[name]), np.int32)
        # A keyword search may read the file again, and checks it by its digest.
        digest = digest_of(picture.content) if self.takes_keywords and isinstance(picture.content, bytes) else ""
        return Item(bag._replace(images=(bag.images[0]._replace(size=picture.size, digest=digest),)), rows)

    def _vectors(self, bag: object) -> np.ndarray:
        dimension = self._recipe["import"]["dimension"]
        wanted = f"this model was trained on imported bags, and takes arrays of numbers of the shape (n, {dimension})"
        try:
            with np.errstate(over="ignore"):
                vectors = np.asarray(bag).astype(np.float32, casting="same_kind")
        except (TypeError, ValueError) as error:
            raise UnreadableError(wanted) from error
        if vectors.shape[1:] != (dimension,) or not len(vectors):
            raise UnreadableError(f"has the shape {vectors.shape}, but {wanted}")
        if not np.isfinite(vectors).all():
            raise UnreadableError("holds values that are not finite")
        return vectors

    @contextmanager
    def _with_keywords(self, source: Source, options: KeywordOptions, jobs: int | None) -> Iterator[Source]:
        """The bags with their keywords, found as the model's were, if it takes any."""
        keyword_source = KeywordSource(options)
        if not self.takes_keywords:
            if keyword_source.source:
                raise InputError(f"{self._path}: was trained without keywords; leave them out")
            yield source
            return
        crawl = self._recipe["crawl-keywords"]
        searched = _is_searched(crawl)
        if keyword_source.source and not searched:
            raise InputError(f"{self._path}: learnt from images' own captions; leave --source out")
        if searched and not keyword_source.source:
            raise InputError(f"{self._path}: needs keywords; give their store too, or the --source to search")
        vocabulary = {*self._header.learnt["vocabulary/word"]} if crawl["vocabulary"] else None
        with crawled(source, crawl, vocabulary, keyword_source, self._hardware, jobs) as bags:
            yield bags


def _is_searched(crawl: dict[str, Any]) -> bool:
    """Whether keywords of these settings come from similar images, and not from an image's own captions."""
    return bool(crawl["search"] or crawl.get("service"))


def _features_beside_images(sources: list[Source]) -> Store | None:
    """A store of features that comes with images, to spare computing those of its bags again."""
    with_images = any(source.header.kind in ("images", "regions") for source in sources)
    stores = (source for source in sources if isinstance(source, Store) and source.kind == "features")
    return next(stores, None) if with_images else None


class _InMemory:
    """A source of the bags that a program hands over."""

    def __init__(self, bags: list[Bag], header: Header, read: Callable[[int], Item], waiting: int) -> None:
        self.path, self.header, self.waiting, self._read = Path("the inputs"), header, waiting, read
        self.catalog = Catalog("", [], bags, np.zeros((len(bags), 0), np.int8))

    def identify(self, index: int) -> Bag:
        return self.catalog.bags[index]

    def read(self, index: int) -> Item:
        return self._read(index)
