"""Computed bags go into parts, each a small store, closed every `PART_SECONDS`.

One streaming concatenation then makes the output, except that a lone part which holds everything becomes the output
as it is.
"""

import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from mmil.compute.signals import uninterrupted
from mmil.messages import log, progress, size
from mmil.stores.contents import Item, Source
from mmil.stores.outputs import Output, part_of
from mmil.stores.reading import Store
from mmil.stores.writing import Writer

PART_SECONDS = 45.0
_ANNOUNCED_BYTES = 200e6
_SMALL_BAG_BYTES, _BAGS_PER_WRITE = 20_000, 100  # holding signals back costs more than writing one small bag


class Place(NamedTuple):
    """Where a bag's rows lie: a store, and the bag's index there."""

    path: Path
    bag: int


class Parts:
    """Writes the bags of one pass into a series of parts."""

    def __init__(self, source: Source, output: Output) -> None:
        self._source, self._output = source, output
        self._writer: Writer | None = None
        self._items: dict[int, Item] = {}  # those of the open part, without their rows
        self._pending: list[tuple[int, Item]] = []
        self._deadline = self.planned = self._written = 0.0
        self.computed = 0

    def plan(self, planned: float) -> None:
        """Take note of the store's estimated bytes, and stop early if the disk cannot hold them."""
        self.planned = planned
        if self.planned > _ANNOUNCED_BYTES:
            log.info(f"{self._output.path}: writing about {size(self.planned)}")
        self._output.require_space(self.planned)

    def add(self, index: int, item: Item) -> Place:
        """Write the source's bag `index`. It can be read at the returned place once its part is closed."""
        if self._writer and time.monotonic() > self._deadline:
            first = len(self._items) + len(self._pending) == self.computed
            self.close()
            if first:  # now the rest needs room, and so does the concatenation
                self._output.require_space(2 * self.planned - self._written)
        self._writer = self._writer or self._open()
        place = Place(self._path, len(self._items) + len(self._pending))
        self._pending.append((index, item))
        self._written += (bag_bytes := sum([values.nbytes for values in item.rows.values()]))
        self.computed += 1
        if bag_bytes > _SMALL_BAG_BYTES or len(self._pending) == _BAGS_PER_WRITE:
            self._write_pending(self._writer)
        return place

    def _write_pending(self, writer: Writer) -> None:
        with uninterrupted():
            pending, self._pending = self._pending, []
            for index, item in pending:
                writer.append(item.rows)
                self._items[index] = Item(item.bag, {}, item.skipped)

    def _open(self) -> Writer:
        self._items, self._deadline = {}, time.monotonic() + PART_SECONDS
        writer = self._output.writer(self._source.header.kind)
        self._path = part_of(writer)
        return writer

    @uninterrupted()
    def close(self) -> None:
        """Finish the open part, if there is one."""
        writer, self._writer = self._writer, None
        if writer:
            self._write_pending(writer)
            bags = [item.bag for item in self._items.values()]
            skipped = [entry for item in self._items.values() for entry in item.skipped]
            catalog = replace(self._source.catalog.take(list(self._items)), bags=bags, skipped=skipped)
            self._output.keep_part(writer, self._source.header, catalog)

    def take_if_whole(self, bags: int) -> Writer | None:
        """The open part, if it holds all the bags. Otherwise it is closed."""
        if self._writer:
            self._write_pending(self._writer)
        if len(self._items) < bags:
            self.close()
        writer, self._writer = self._writer, None
        return writer


def concatenate(output: Output, kind: str, places: list[Place], opened: Callable[[Path], Store]) -> Writer:
    """Stream the rows at `places` into a new temporary store."""
    writer = output.writer(kind)
    for path, index in progress(places, len(places), "joining", "bags"):
        writer.append(opened(path).rows(index))
    return writer
