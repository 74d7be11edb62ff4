"""Apply a model: run whichever of its stages an input has not been through, then score and locate."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import numpy as np

from mmil.data.catalog import Catalog
from mmil.engine.sharding import sharded
from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.models.scorers import SCORERS, decided
from mmil.sources.derived import Derived
from mmil.sources.features import extracted
from mmil.sources.files import open_data
from mmil.sources.joining import WithKeywords, by_role
from mmil.sources.keyword_options import KeywordOptions, KeywordSource
from mmil.sources.keywords import crawled
from mmil.stores.compatibility import require_made_alike, require_same_settings
from mmil.stores.contents import Arrays, Header, Item, Source
from mmil.stores.reading import Store


class Model:
    def __init__(self, path: Path, header: Header, catalog: Catalog, hardware: Hardware) -> None:
        self.path, self.header, self.hardware = path, header, hardware
        self.classes, self.negative_label = catalog.classes, catalog.negative_label
        self.recipe, self.learnt = self.header.recipe, self.header.learnt
        self.settings = self.recipe["train-classifier"]
        self.sees_images = "extract" in self.recipe or "import" in self.recipe

    @classmethod
    def read(cls, path: Path, hardware: Hardware) -> Self:
        with Store(path, "model") as store:
            return cls(path, store.header, store.catalog, hardware)

    def require_fitting(self, source: Source | None, keywords: Store | None) -> None:
        """Refuse inputs that were not made as the model's were. Keywords may come from any source."""
        if source and self.sees_images:
            require_made_alike(source, self.recipe, self.path)
        if keywords:
            ours, theirs = (recipe["crawl-keywords"]["vectors"] for recipe in (keywords.recipe, self.recipe))
            require_same_settings("crawl-keywords", ours, theirs, keywords.path, self.path)

    def decide(self, scores: np.ndarray) -> np.ndarray:
        return decided(scores, self.learnt)

    def can_locate(self, kind: str) -> bool:
        """Whether it finds boxes in an input of this kind."""
        has_instances = self.settings["model"] != "svm" or "codes/objective" in self.learnt
        return has_instances and self.sees_images and kind != "encodings"

    @contextmanager
    def opened(
        self, inputs: list[Path], options: KeywordOptions, jobs: int | None, shard: str | None = None
    ) -> Iterator[Source]:
        """The inputs, brought as far as the model's last stage takes them: features or encodings, and keywords."""
        where = KeywordSource(options)
        with ExitStack() as stack:
            kinds = "regions", "features", "encodings", "keywords"
            source, keywords = by_role([stack.enter_context(open_data(path, options, None, *kinds)) for path in inputs])
            crawl = self.recipe.get("crawl-keywords")
            if crawl is None and (keywords or where.source):
                raise InputError(f"{self.path}: was trained without keywords; leave them out")
            self.require_fitting(source, keywords)
            if self.sees_images:
                if source is None:
                    raise InputError(f"{self.path}: needs images or their features, not keywords alone")
                source = self.features(source)
            if keywords:
                source = WithKeywords(source or keywords, keywords)
            assert source
            source = sharded(source, shard)
            if crawl and not keywords:
                searched = crawl["search"] or crawl.get("service")
                if where.source and not searched:
                    raise InputError(f"{self.path}: learnt from images' own captions; leave --source out")
                if searched and not where.source:
                    raise InputError(f"{self.path}: needs keywords; give their store too, or the --source to search")
                vocabulary = {*self.learnt["vocabulary/word"]} if crawl["vocabulary"] else None
                source = stack.enter_context(crawled(source, crawl, vocabulary, where, self.hardware, jobs))
            yield source

    def features(self, source: Source) -> Source:
        """The source itself, unless features have to be made from its images."""
        tuned = self.header.group("backbone")
        if source.header.kind in ("images", "regions") or tuned:  # a tuned backbone makes its own, from the images
            if "extract" not in self.recipe:
                raise InputError(f"{self.path}: was trained on imported vectors; give it a store from `mmil import`")
            return extracted(source, self.recipe, self.hardware, tuned)
        return source

    def scored(self, source: Source, locate: bool) -> Source:
        """Bags gain `bags/scores` (1, C), and with `locate` each class's box and each instance's evidence."""
        score = SCORERS[self.settings["model"]](self.header, self.classes, locate, self.hardware.device)

        def compute(item: Item) -> Arrays:
            return {name: rows for name, rows in item.rows.items() if name.startswith("keywords/")} | score(item)

        return Derived(source, Header("scores"), compute)
