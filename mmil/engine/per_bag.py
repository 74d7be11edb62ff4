"""The one mechanism of every per-image stage: threads, progress, skipping, reuse and resuming.

A bag that the old output or a part of an unfinished run already holds, by digest, is not computed again.
"""

import time
from collections.abc import Generator, Hashable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import compress, takewhile
from pathlib import Path
from typing import NamedTuple, Self

from mmil.compute.digests import digest_of
from mmil.compute.signals import uninterrupted
from mmil.compute.threads import in_order
from mmil.data.catalog import Bag, Catalog, Image, Skipped
from mmil.engine.parts import Parts, Place, concatenate
from mmil.errors import InputError, UnreadableError
from mmil.messages import count, log, progress
from mmil.stores.contents import Arrays, Item, Source
from mmil.stores.freshness import reusable_store
from mmil.stores.outputs import Output, claim
from mmil.stores.reading import Store

_SAMPLE, _SAMPLE_SECONDS = 16, 10.0  # bags, spread over the data set, from which the size is estimated
_AHEAD_BYTES = 32e6  # for each thread
_SKIPPED_SHOWN = 5
_SMALL_SHARD = 20  # files: in a shard of no more, all may be unreadable by chance


class _CachedBag(NamedTuple):
    place: Place
    bag: Bag
    causes: dict[str, str]  # why files of its store were skipped, by digest
    predates_appearances: bool


def each_bag(source: Source, indices: Iterable[int], jobs: int | None, what: str) -> Iterator[tuple[int, Item]]:
    """Read bags on threads and yield them in order, for stages that write no store of them."""
    indices = list(indices)
    items = in_order(source.read, indices, jobs, waiting=source.waiting)
    yield from zip(indices, progress(items, len(indices), what, "bags"), strict=True)


def write_store(
    source: Source,
    out: Path,
    inputs: Iterable[Path | None],
    jobs: int | None,
    named: bool = False,
    labelled: bool = False,
) -> Path:
    """Write every bag of `source` to the store `out`, reusing what is there. `Pass` explains `named` and `labelled`."""
    with (
        claim(out, source.header.kind, [source.path, *inputs]) as output,
        Pass(source, output, jobs, named, labelled) as done,
    ):
        for _ in done.bags():
            pass
        changed = done.assemble()
    reused, catalog = len(done.catalog.bags) - done.computed, done.catalog
    state = "up to date, " if not changed else f"{count(reused, 'bag')} reused, " if reused else ""
    shard = f", shard {catalog.shard}" if catalog.shard else ""
    log.info(
        f"{out}: {state}{source.header.kind} of {count(len(catalog.bags), 'bag')}{shard}{skipped_note(catalog.skipped)}"
    )
    return out


def still_to_do(source: Source, out: Path, jobs: int | None) -> list[int]:
    """The bags that `write_store` would compute, with `named`. Nothing is written."""
    output = Output(out)
    output.find_parts()
    with Pass(source, output, jobs, named=True) as done:
        found = in_order(done.reusable, range(len(source.catalog.bags)), jobs)
        return [index for index, reused in enumerate(found) if not reused]


def skipped_note(skipped: list[Skipped]) -> str:
    """The end of a closing line, naming the first few skipped files."""
    if not skipped:
        return ""
    named = "; ".join(f"{entry.name}: {entry.cause}" for entry in skipped[:_SKIPPED_SHOWN])
    more = "; `mmil dump --table skipped` lists all" if len(skipped) > _SKIPPED_SHOWN else ""
    return f"; skipped {count(len(skipped), 'file')} ({named}{more})"


def require_some(path: Path, catalog: Catalog) -> None:
    """Refuse a result in which no bag could be read."""
    if not catalog.bags and not (catalog.shard and len(catalog.skipped) <= _SMALL_SHARD):
        first = "".join(f" ({entry.name}: {entry.cause})" for entry in catalog.skipped[:1])
        raise InputError(f"{path}: none of its files, in {catalog.root}, can be used{first}")


class Pass:
    """One pass over a source's bags. If it is cut short, its work so far is kept beside the output.

    With `named`, rows depend on a bag's names and captions as well as on its images; with `labelled`, on its labels.
    """

    def __init__(self, source: Source, output: Output, jobs: int | None, named: bool, labelled: bool = False) -> None:
        self._labelled = labelled
        self._source, self._output, self._jobs, self._named = source, output, jobs, named
        self._parts, self._places = Parts(source, output), list[Place]()
        self._cached: dict[Hashable, _CachedBag] = {}
        self._old: Catalog | None = None
        self._opened = lru_cache(maxsize=64)(partial(Store, shard_ok=True))  # one that falls out is closed
        self._results = self._compute()
        self.catalog = source.catalog  # once all bags are done, of those that could be read

    def __enter__(self) -> Self:
        for path in (*self._output.parts, self._output.path):
            with suppress(InputError), reusable_store(path, self._source.header) as store:
                if store:
                    self._add_to_cache(store)
        return self

    def __exit__(self, _: object, error: BaseException | None, __: object) -> None:
        with closing(self._results), suppress(OSError):  # the error at hand is the one to report
            if error and not isinstance(error, OSError):
                self._parts.close()

    @property
    def computed(self) -> int:
        """The number of bags that were not reused."""
        return self._parts.computed

    def _key(self, bag: Bag, catalog: Catalog, index: int) -> Hashable:
        key = (bag.digest, bag.name) if self._named else bag.digest
        return (
            (key, *compress(catalog.classes, catalog.labels[index]), catalog.labels[index].tobytes())
            if self._labelled
            else key
        )

    def _add_to_cache(self, store: Store) -> None:
        causes, provisional = {entry.digest: entry.cause for entry in store.catalog.skipped}, store.provisional()
        old = store.attributes["format_version"] == 1
        for i, bag in enumerate(store.catalog.bags):
            if i not in provisional:
                self._cached[self._key(bag, store.catalog, i)] = _CachedBag(Place(store.path, i), bag, causes, old)
        self._old = store.catalog if store.path == self._output.path else None

    def reusable(self, index: int) -> tuple[Item, Place] | None:
        """The bag without its rows, and where those lie, if an earlier run computed them."""
        if not self._cached:
            return None
        bag = self._source.identify(index)
        if found := self._cached.get(self._key(bag, self._source.catalog, index)):
            item = _reuse(bag, found)
            if not self._named or item.bag.images == found.bag.images:
                if found.predates_appearances:
                    images = tuple(_with_appearance(image, self._source.catalog.root) for image in item.bag.images)
                    item = item._replace(bag=item.bag._replace(images=images))
                return item, found.place
        return None

    def _work(self, index: int) -> tuple[Item, Place | None]:
        return self.reusable(index) or (self._source.read(index), None)

    def _compute(self) -> Generator[tuple[Item, Place | None], None, None]:
        total, waiting = len(self._source.catalog.bags), self._source.waiting
        spread, deadline = range(0, total, 1 + (total - 1) // _SAMPLE or 1), time.monotonic() + _SAMPLE_SECONDS
        in_time = takewhile(lambda _: time.monotonic() < deadline, spread)
        sample = dict(zip(spread, list(in_order(self._work, in_time, self._jobs, 1, waiting)), strict=False))
        sizes = [values.nbytes for item, _ in sample.values() for values in item.rows.values()]
        self._parts.plan(sum(sizes) * total / max(1, len(sample)))
        ahead = int(min(16, max(2, _AHEAD_BYTES * total / (1 + self._parts.planned))))  # workers go on during a write
        yield from in_order(lambda i: sample.pop(i, None) or self._work(i), range(total), self._jobs, ahead, waiting)

    def bags(self) -> Iterator[tuple[Item, Place]]:
        """Each bag that can be read, in order. One that was computed before has no rows: `rows` reads them."""
        source, indices, bags, skipped = self._source, [], [], list(self._source.catalog.skipped)
        for index, (item, place) in enumerate(
            progress(self._results, len(source.catalog.bags), source.header.kind, "bags")
        ):
            skipped += item.skipped
            if place or item.rows:
                indices.append(index)
                bags.append(item.bag)
                self._places.append(place or self._parts.add(index, item))
                yield item, self._places[-1]
        self.catalog = replace(source.catalog.take(indices), bags=bags, skipped=sorted(skipped))
        require_some(source.path, self.catalog)

    def rows(self, place: Place) -> Arrays:
        """The rows of a bag that was reused."""
        return self._opened(place.path).rows(place.bag)

    def assemble(self) -> bool:
        """Publish the store, unless the old one is the same. Returns whether it did."""
        if self._old and self._old.same_as(self.catalog) and {path for path, _ in self._places} <= {self._output.path}:
            self._output.discard_parts()
            return False
        writer = self._parts.take_if_whole(len(self._places))
        writer = writer or concatenate(self._output, self._source.header.kind, self._places, self._opened)
        with uninterrupted():
            writer.finish(self._source.header, self.catalog)
            self._output.publish(writer.path)
        self._opened.cache_clear()
        return True


def _with_appearance(image: Image, root: str) -> Image:
    """Add what format version 1 did not keep. That takes decoding the image, but not computing its rows again."""
    from mmil.images.appearance import appearance
    from mmil.images.pictures import Picture, read_file

    with suppress(UnreadableError):
        if any(image.size) and not image.appearance:
            content = read_file(Path(root, image.path))
            if digest_of(content) == image.digest:
                return image._replace(appearance=appearance(Picture(content)))
    return image


def _reuse(bag: Bag, cached: _CachedBag) -> Item:
    """The bag's current names, groups and captions, with what the earlier run learnt by decoding its images."""
    known = {image.digest: image for image in cached.bag.images}
    images = tuple(
        image._replace(size=before.size, appearance=image.appearance or before.appearance)
        for image in bag.images
        if (before := known.get(image.digest))
    )
    skipped = tuple(
        Skipped(image.path, cached.causes.get(image.digest, "unreadable"), bag.name, image.digest)
        for image in bag.images
        if image.digest not in known
    )
    return Item(bag._replace(images=images), {}, skipped)
