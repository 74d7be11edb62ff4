"""Index a local corpus into a store, and search it."""

import json
import threading
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.catalog import Bag, Image, Skipped, digest_of_bag
from mmil.data.corpora import Corpus
from mmil.engine.per_bag import write_store
from mmil.errors import UnreadableError
from mmil.features.backbones.extractor import BackboneExtractor, Hardware
from mmil.features.scaling import unit
from mmil.images.pictures import Picture
from mmil.keywords.voting import Match, Passage, SearchResult
from mmil.sources.keyword_options import KeywordSource
from mmil.stores.compatibility import identity
from mmil.stores.contents import Header, Item
from mmil.stores.reading import Store

TEMPERATURE = 0.15  # of the softmax that turns the neighbours' cosines into weights
_SPARE = 20  # further candidates, in case the nearest are copies of the query


def build_index(
    path: Path, keyword_source: KeywordSource, search: dict[str, Any], hardware: Hardware, jobs: int | None
) -> Path:
    """Bring the index up to date. By default it lies in the user's cache, as the corpus may be read-only."""
    from platformdirs import user_cache_path

    key = digest_of(json.dumps([str(path.resolve()), identity(search)]).encode())[:12]
    index = keyword_source.index or user_cache_path("mmil") / "corpora" / f"{path.resolve().name}-{key}.h5"
    return write_store(
        _Described(Corpus(path, keyword_source.reading), BackboneExtractor(search, hardware, {})), index, [], jobs
    )


class _Described:
    """A corpus's images as whole-image vectors, with their passages as instances."""

    def __init__(self, corpus: Corpus, extractor: BackboneExtractor) -> None:
        self.path, self.catalog, self.header = (
            corpus.path,
            corpus.catalog(),
            Header("corpus", {"extract": extractor.settings}),
        )
        self._entries, self._extractor = list(corpus.entries.values()), extractor
        self.waiting = extractor.hardware.waiting

    def _bag(self, index: int, content: bytes, size: tuple[int, int]) -> Bag:
        name, _, passages = self._entries[index]
        image = Image(name, digest=digest_of(content), size=size)
        return Bag(name, (image,), digest=digest_of_bag([image.digest], digest_of(json.dumps(passages).encode())))

    def identify(self, index: int) -> Bag:
        try:
            return self._bag(index, self._entries[index].read(), (0, 0))
        except UnreadableError:
            return self.catalog.bags[index]

    def read(self, index: int) -> Item:
        name, read, passages = self._entries[index]
        try:
            picture = Picture(read())
            rows = {
                column: values
                for column, values in self._extractor(picture, None).items()
                if column.startswith("images/")
            }
        except UnreadableError as error:
            return Item(self.catalog.bags[index], {}, (Skipped(name, str(error), name),))
        texts, weights, documents = zip(*passages, strict=True)
        rows |= {"instances/text": np.array(texts, object), "instances/document": np.array(documents, object)}
        return Item(
            self._bag(index, picture.content, picture.size), rows | {"instances/weight": np.array(weights, np.float32)}
        )


class CorpusSearch:
    """The text of an image's nearest neighbours in an index. `queries`, if given, are searched all at once."""

    waiting = 0

    def __init__(
        self, index: Store, neighbours: int, queries: np.ndarray | None, hardware: Hardware, jobs: int | None
    ) -> None:
        from mmil.keywords import search

        self._index, self._neighbours, self._jobs = index, neighbours, jobs
        self._vectors, self._thumbnails = (
            search.unit_halves(index.array("images/vector")),
            index.array("images/thumbnail"),
        )
        self._nearest_rows = partial(search.nearest, corpus=self._vectors)
        if hardware.waiting or hardware.device not in ("cpu", "auto"):  # else torch is not needed
            from mmil.compute.devices import choose_device
            from mmil.keywords.device_search import DeviceSearch

            if (device := choose_device(hardware.device)).type != "cpu":
                self._nearest_rows = partial(DeviceSearch(self._vectors, device).nearest)
        self._digests, self._queries = index.array("images/digest"), queries
        self._known: dict[bytes, np.ndarray] | None = None
        self._searching = threading.Lock()

    def _candidates(self, vector: np.ndarray, count: int) -> np.ndarray:
        with self._searching:
            if self._known is None and self._queries is not None:
                found = self._nearest_rows(self._queries, count=count, jobs=self._jobs)
                self._known = dict(zip(map(bytes, self._queries), found, strict=True))
        known = (self._known or {}).get(bytes(vector), np.zeros(0, int))
        return (
            known
            if len(known) >= min(count, len(self._vectors))
            else self._nearest_rows(vector[None], count=count, jobs=1)[0]
        )

    def find(self, item: Item) -> SearchResult:
        images = range(len(item.bag.images))
        nearest = [neighbour for image in images for neighbour in self._nearest(item, image)]
        return SearchResult([Match(weight / len(images), self._passages(row)) for row, weight in nearest])

    def _nearest(self, item: Item, image: int) -> list[tuple[int, float]]:
        from mmil.keywords import search

        vector, count, own = item.rows["images/vector"][image], self._neighbours + _SPARE, item.bag.digests()
        while True:
            rows = np.sort(self._candidates(vector, count))
            copies = search.are_copies(item.rows["images/thumbnail"], self._thumbnails[rows])
            rows = rows[~copies & [digest not in own for digest in self._digests[rows]]]
            if len(rows) >= self._neighbours or count >= len(self._vectors):
                break
            count *= 4
        # Summed row by row, so that a cosine does not depend on what else was searched.
        cosines = (self._vectors[rows].astype(np.float32) * unit(vector.astype(np.float32))).sum(axis=1)
        best = np.argsort(-cosines, kind="stable")[: self._neighbours]
        weights = np.exp(cosines[best] / TEMPERATURE)
        return list(zip(rows[best].tolist(), (weights / weights.sum()).tolist(), strict=True))

    def _passages(self, row: int) -> list[Passage]:
        columns = (self._index.column(f"instances/{name}", row).tolist() for name in Passage._fields)
        return [Passage(*passage) for passage in zip(*columns, strict=True)]
