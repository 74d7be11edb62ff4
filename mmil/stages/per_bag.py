"""The one mechanism of every per-image stage: threads, progress, skipping, reuse and resuming.

Computed bags go into parts, each a small store, closed every `PART_SECONDS`. A bag that the old output or a
part already holds, by digest, is not computed again. One streaming concatenation then makes the output,
except that a lone part which holds everything becomes the output as it is.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mmil.compute.signals import uninterrupted
from mmil.compute.threads import in_order
from mmil.data.catalog import Bag, Catalog, Skipped
from mmil.errors import InputError
from mmil.messages import count, log, progress, size
from mmil.stores.contents import Item, Source
from mmil.stores.outputs import Output, claim
from mmil.stores.reading import Store
from mmil.stores.writing import Writer

PART_SECONDS = 45.0
_SAMPLE = 16  # bags, spread over the data set, from which the size is estimated
_LARGE = 200e6
_AHEAD_BYTES = 32e6  # for each thread
_NAMED = 5


class _Place(NamedTuple):
    path: Path
    bag: int


class _Held(NamedTuple):
    place: _Place
    bag: Bag
    causes: dict[str, str]  # why files of its store were skipped, by digest


def each_bag(source: Source, indices: Iterable[int], jobs: int | None, what: str) -> Iterator[tuple[int, Item]]:
    """Read bags in order, for stages whose output is not a store."""
    indices = list(indices)
    yield from zip(indices, progress(in_order(source.read, indices, jobs), len(indices), what, "bags"), strict=True)


def write_store(source: Source, out: Path, inputs: Iterable[Path | None], jobs: int | None) -> Path:
    with claim(out, source.header.kind, [source.path, *inputs]) as output:
        held, old = _already_computed(source, output)
        parts = _Parts(source, output)
        try:
            catalog, places = _compute(source, held, parts, jobs)
        except (KeyboardInterrupt, SystemExit):
            parts.close()
            raise
        changed = parts.computed or old is None or not old.same_as(catalog)
        if changed:
            parts.assemble(catalog, places)
        for part in output.parts():
            part.unlink(missing_ok=True)
    reused = len(places) - parts.computed
    state = "up to date, " if not changed else f"{count(reused, 'bag')} reused, " if reused else ""
    log.info(f"{out}: {state}{source.header.kind} of {count(len(places), 'bag')}{skipped_note(catalog.skipped)}")
    return out


def skipped_note(skipped: list[Skipped]) -> str:
    if not skipped:
        return ""
    named = "; ".join(f"{entry.name}: {entry.cause}" for entry in skipped[:_NAMED])
    more = "; `mmil dump --table skipped` lists all" if len(skipped) > _NAMED else ""
    return f"; skipped {count(len(skipped), 'file')} ({named}{more})"


def require_some(source: Source, readable: int, skipped: list[Skipped]) -> None:
    if not readable:
        first = f" ({skipped[0].name}: {skipped[0].cause})" if skipped else ""
        raise InputError(f"{source.path}: none of its files, in {source.catalog.root}, can be read{first}")


def _already_computed(source: Source, output: Output) -> tuple[dict[str, _Held], Catalog | None]:
    """Bags by digest, and the old output's catalog, as far as the same recipe made them."""
    held: dict[str, _Held] = {}
    old = None
    for path in (*output.parts(), output.path):
        with suppress(InputError), Store(path) as store:
            if store.recipe == source.header.recipe:
                causes = {entry.digest: entry.cause for entry in store.catalog.skipped}
                # A copy may have other captions, so a bag is known by its name too.
                for i, bag in enumerate(store.catalog.bags):
                    held[bag.digest] = held[bag.digest + bag.name] = _Held(_Place(path, i), bag, causes)
                old = store.catalog if path == output.path else None
    return held, old


def _reuse(bag: Bag, held: _Held) -> Item:
    """Today's names, groups and captions, with what reading the images told before."""
    sizes = {image.digest: image.size for image in held.bag.images}
    images = tuple(image._replace(size=sizes[image.digest]) for image in bag.images if image.digest in sizes)
    skipped = tuple(
        Skipped(image.path, held.causes.get(image.digest, "unreadable"), bag.name, image.digest)
        for image in bag.images
        if image.digest not in sizes
    )
    return Item(bag._replace(images=images), {}, skipped)


def _compute(source: Source, held: dict[str, _Held], parts: "_Parts", jobs: int | None) -> tuple[Catalog, list[_Place]]:
    def work(index: int) -> tuple[Item, _Place | None]:
        if held and (bag := source.identify(index)).digest in held:
            found = held.get(bag.digest + bag.name, held[bag.digest])
            return _reuse(bag, found), found.place
        return source.read(index), None

    total = len(source.catalog.bags)
    spread = range(0, total, -(-total // _SAMPLE))
    sample = dict(zip(spread, in_order(work, spread, jobs), strict=True))
    parts.plan([values.nbytes for item, _ in sample.values() for values in item.rows.values()], total / len(sample))
    ahead = int(min(16, max(2, _AHEAD_BYTES * total / (1 + parts.planned))))  # so that workers go on during a write
    results = in_order(lambda index: sample.pop(index, None) or work(index), range(total), jobs, ahead)
    indices, bags, places, skipped = [], [], [], list(source.catalog.skipped)
    for index, (item, place) in enumerate(progress(results, total, source.header.kind, "bags")):
        skipped += item.skipped
        if place or item.rows:
            indices.append(index)
            bags.append(item.bag)
            places.append(place or parts.add(index, item))
    require_some(source, len(bags), skipped)
    return replace(source.catalog.take(indices), bags=bags, skipped=skipped), places


class _Parts:
    def __init__(self, source: Source, output: Output) -> None:
        self._source, self._output = source, output
        self._writer: Writer | None = None
        self._items: dict[int, Item] = {}  # those of the open part, without their rows
        self._deadline = self.planned = self._written = 0.0
        self.computed = 0

    def plan(self, sample_bytes: list[int], scale: float) -> None:
        self.planned = sum(sample_bytes) * scale
        if self.planned > _LARGE:
            log.info(f"{self._output.path}: writing about {size(self.planned)}")
        self._output.require_space(self.planned)

    def add(self, index: int, item: Item) -> _Place:
        if self._writer and time.monotonic() > self._deadline:
            first = len(self._items) == self.computed
            self.close()
            if first:  # now the rest needs room, and so does the concatenation
                self._output.require_space(2 * self.planned - self._written)
        with uninterrupted():
            writer = self._writer = self._writer or self._open()
            writer.append(item.rows)
            self._items[index] = item._replace(rows={})
        self._written += sum(values.nbytes for values in item.rows.values())
        self.computed += 1
        return _Place(writer.path.with_suffix(".h5"), len(self._items) - 1)

    def _open(self) -> Writer:
        self._items, self._deadline = {}, time.monotonic() + PART_SECONDS
        return self._output.writer()

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            bags = [item.bag for item in self._items.values()]
            skipped = [entry for item in self._items.values() for entry in item.skipped]
            catalog = replace(self._source.catalog.take(list(self._items)), bags=bags, skipped=skipped)
            with uninterrupted():
                writer.finish(self._source.header, catalog)
                writer.path.rename(writer.path.with_suffix(".h5"))

    def assemble(self, catalog: Catalog, places: list[_Place]) -> None:
        writer = self._writer
        if writer is None or len(self._items) < len(places):
            self.close()
            writer = concatenate(self._output, places)
        writer.finish(self._source.header, catalog)
        self._output.publish(writer.path)


def concatenate(output: Output, places: list[_Place]) -> Writer:
    """Stream the rows at `places` into a new temporary store."""
    writer = output.writer()
    opened = lru_cache(maxsize=64)(Store)  # a store that falls out closes as it is collected
    for path, index in progress(places, len(places), "joining", "bags"):
        writer.append(opened(path).read(index).rows)
    return writer
