"""The one mechanism of every per-image stage: threads, progress, skipping, reuse and resuming.

A bag that the old output or a part of an unfinished run already holds, by digest, is not computed again.
"""

import time
from collections.abc import Generator, Hashable, Iterable, Iterator
from contextlib import closing, suppress
from dataclasses import replace
from functools import lru_cache, partial
from itertools import chain, compress, groupby, takewhile
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from mmil.compute.digests import digest_of
from mmil.compute.signals import uninterrupted
from mmil.compute.threads import in_order
from mmil.data.catalog import Bag, Catalog, Image, Skipped
from mmil.engine.parts import Parts, Place, concatenate
from mmil.errors import InputError, UnreadableError
from mmil.messages import count, log, progress
from mmil.stores.blocks import Block, in_runs, read_run
from mmil.stores.contents import Item, Source
from mmil.stores.freshness import reusable_store
from mmil.stores.narrowing import stored_bytes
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


class _Done(NamedTuple):
    block: Block
    place: Place | None  # if it was reused; the block then has no rows


def each_block(source: Source, indices: Iterable[int], jobs: int | None, what: str) -> Iterable[Block]:
    """Read bags on threads and yield them in order, for stages that write no store of them."""
    wanted = np.fromiter(indices, int)
    blocks = in_order(partial(read_run, source), in_runs(source, wanted), jobs, waiting=source.waiting)
    return progress(chain.from_iterable(blocks), len(wanted), what, "bags", lambda block: len(block.bags))


def each_bag(source: Source, indices: Iterable[int], jobs: int | None, what: str) -> Iterator[tuple[int, Item]]:
    """`each_block`, bag by bag, with each one's index."""
    indices = list(indices)
    return zip(indices, chain.from_iterable(map(Block.items, each_block(source, indices, jobs, what))), strict=True)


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
        for _ in done.blocks():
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
                place = Place(store.path, range(i, i + 1))
                self._cached[self._key(bag, store.catalog, i)] = _CachedBag(place, bag, causes, old)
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

    def _work(self, run: np.ndarray) -> list[_Done]:
        found = [*map(self.reusable, run.tolist())] if self._cached else []
        if not any(found):
            return [_Done(block, None) for block in read_run(self._source, run)]
        done = []
        for new, positions in groupby(range(len(run)), lambda position: not found[position]):
            if new:
                done += [_Done(block, None) for block in read_run(self._source, run[list(positions)])]
            else:
                reused = filter(None, map(found.__getitem__, positions))
                done += [_Done(Block.of(item), place) for item, place in reused]
        return done

    def _compute(self) -> Generator[_Done]:
        everything, waiting = np.arange(len(self._source.catalog.bags)), self._source.waiting
        runs, deadline = in_runs(self._source, everything), time.monotonic() + _SAMPLE_SECONDS
        spread = range(0, len(runs), 1 + (len(runs) - 1) // _SAMPLE or 1)
        in_time = (runs[number] for number in takewhile(lambda _: time.monotonic() < deadline, spread))
        sample = dict(zip(spread, list(in_order(self._work, in_time, self._jobs, 1, waiting)), strict=False))
        sizes = [stored_bytes(block.rows) for done in sample.values() for block, _ in done]
        self._parts.plan(sum(sizes) * len(runs) / max(1, len(sample)), reusing=bool(self._cached))
        ahead = int(min(16, max(2, _AHEAD_BYTES * len(runs) / (1 + self._parts.planned))))  # work goes on in a write

        def work(number: int) -> list[_Done]:
            return sample.pop(number, None) or self._work(runs[number])

        with closing(in_order(work, range(len(runs)), self._jobs, ahead, waiting)) as results:
            yield from chain.from_iterable(results)

    def blocks(self) -> Iterator[tuple[Block, Place]]:
        """The bags that can be read, in order. Those computed before have no rows: `reread` gives them."""
        source, skipped = self._source, list(self._source.catalog.skipped)
        indices, bags, end = list[int](), list[Bag](), 0
        total, kind = len(source.catalog.bags), source.header.kind
        for block, place in progress(self._results, total, kind, "bags", lambda done: len(done.block.bags)):
            skipped += block.skipped
            own = list(range(end, end := end + len(block.bags)))
            if place or block.rows:
                indices += own
                bags += block.bags
                self._places.append(place or self._parts.add(own, block))
                yield block, self._places[-1]
        self.catalog = replace(
            source.catalog, bags=bags, labels=source.catalog.labels[indices], skipped=sorted(skipped)
        )
        require_some(source.path, self.catalog)

    def reread(self, place: Place) -> Block:
        """A bag that was reused, as it was stored."""
        return Block.of(self._opened(place.path).read(place.bags[0]))

    def assemble(self) -> bool:
        """Publish the store, unless the old one is the same. Returns whether it did."""
        if self._old and self._old.same_as(self.catalog) and {path for path, _ in self._places} <= {self._output.path}:
            self._output.discard_parts()
            return False
        writer = self._parts.take_if_whole(len(self.catalog.bags))
        writer = writer or concatenate(self._output, self._source.header, self.catalog, self._places, self._opened)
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
