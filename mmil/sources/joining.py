"""Features and keywords as one source. Bags join by name, checked by digest."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import replace
from pathlib import Path
from typing import Self

import numpy as np

from mmil.data.catalog import Bag
from mmil.data.shards import require_whole
from mmil.errors import InputError, some
from mmil.messages import count, log
from mmil.sources.correcting import correct
from mmil.stores.contents import Item, Source, digest_of_arrays
from mmil.stores.reading import Store


class WithKeywords:
    """The bags of `base`, each with the table `keywords`. `base` may be the store of keywords itself."""

    def __init__(self, base: Source, keywords: Store) -> None:
        self.path, self.catalog, self.keywords, self._base = base.path, base.catalog, keywords, base
        if not (base.catalog.shard and base.catalog.shard[:2] == (keywords.catalog.shard or ())[:2]):
            require_whole(keywords.path, keywords.catalog.shard)
        self.waiting, learnt = base.waiting, base.header.learnt | keywords.header.learnt
        crawl = keywords.recipe["crawl-keywords"] | {"found": _digest_of_keywords(keywords)}
        self.header = replace(base.header, recipe=base.header.recipe | {"crawl-keywords": crawl}, learnt=learnt)
        self.offsets = (base if isinstance(base, Store) else keywords).offsets
        self._rows = {name: row for row, name in enumerate(keywords.catalog.names)}
        missing = [name for name in self.catalog.names if name not in self._rows]
        if missing and len(missing) == len(self.catalog.bags):
            raise InputError(f"{keywords.path} does not belong with {base.path}: they share no bag's name")
        if missing:
            log.warning(
                f"{keywords.path}: lacks {count(len(missing), 'bag')} ({some(missing)}), taken to have no keywords"
            )
        for bag in self.catalog.bags:
            self._require_same_images(bag)

    def _require_same_images(self, bag: Bag) -> None:
        ours = [image.digest for image in bag.images]
        if bag.name in self._rows and all(ours):
            theirs = [image.digest for image in self.keywords.catalog.bags[self._rows[bag.name]].images]
            if ours != theirs:
                raise InputError(
                    f"{self.keywords.path} does not belong with {self.path}: {bag.name} is another image there"
                )

    def keywords_alone(self) -> Self:
        """The same bags, without their features."""
        alone, sizes = copy(self), np.append(np.diff(self.keywords.offsets["instances"]), 0)
        alone._base = self.keywords
        alone.header = replace(self.header, recipe={"crawl-keywords": self.header.recipe["crawl-keywords"]})
        alone.offsets = {"instances": np.cumsum([0, *sizes[[self._rows.get(name, -1) for name in self.catalog.names]]])}
        return alone

    def identify(self, index: int) -> Bag:
        return self._base.identify(index)

    def keywords_of(self, index: int) -> dict[str, np.ndarray]:
        row = self._rows.get(self.catalog.bags[index].name)
        return {
            f"keywords/{name}": self.keywords.column(f"instances/{name}", row or 0)[: 0 if row is None else None]
            for name in ("word", "weight", "proper", "vector")
        }

    def read(self, index: int) -> Item:
        if self._base is self.keywords:
            return Item(self.catalog.bags[index], self.keywords_of(index))
        item = self._base.read(index)
        self._require_same_images(item.bag)
        return item._replace(rows=item.rows | self.keywords_of(index)) if item.rows else item


def _digest_of_keywords(store: Store) -> str:
    """Captions and the web can change the keywords under the same settings, and what used them must then rerun."""
    names = {"bags/name", "bags/offsets", "instances/word", "instances/weight"} & store.shapes().keys()
    return digest_of_arrays({name: store.array(name) for name in names})


def by_role(sources: list[Source]) -> tuple[Source | None, Store | None]:
    """The one source of images or features, and the one store of keywords, in whichever order they came."""
    keywords = [source for source in sources if isinstance(source, Store) and source.kind == "keywords"]
    others = [source for source in sources if source not in keywords]
    if len(keywords) > 1 or len(others) > 1 or (keywords and others and others[0].header.kind == "encodings"):
        raise InputError(
            f"{some([source.path for source in sources])}: only features and keywords go together, one of each"
        )
    return next(iter(others), None), next(iter(keywords), None)


@contextmanager
def open_stores(
    paths: list[Path], negative_label: str | None, corrections: Path | None = None
) -> Iterator[Store | WithKeywords]:
    """What a model is trained from: encodings, features, keywords, or features and keywords."""
    with ExitStack() as stack:
        other, keywords = by_role(
            [stack.enter_context(Store(path, "features", "encodings", "keywords")) for path in paths]
        )
        base = other or keywords
        assert isinstance(base, Store)
        base.catalog = base.catalog.with_negative_label(negative_label, base.path)
        correct(base, corrections)
        yield WithKeywords(base, keywords) if keywords else base
