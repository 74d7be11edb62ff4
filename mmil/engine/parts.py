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
_LARGE = 200e6
_SMALL, _TOGETHER = 20_000, 100  # bags of so few bytes go to the writer so many at a time


class Place(NamedTuple):
    path: Path
    bag: int


class Parts:
    def __init__(self, source: Source, output: Output) -> None:
        self._source, self._output = source, output
        self._writer: Writer | None = None
        self._items: dict[int, Item] = {}  # those of the open part, without their rows
        self._pending: list[tuple[int, Item]] = []
        self._deadline = self.planned = self._written = 0.0
        self.computed = 0

    def plan(self, planned: float) -> None:
        self.planned = planned
        if self.planned > _LARGE:
            log.info(f"{self._output.path}: writing about {size(self.planned)}")
        self._output.require_space(self.planned)

    def add(self, index: int, item: Item) -> Place:
        if self._writer and time.monotonic() > self._deadline:
            first = len(self._items) + len(self._pending) == self.computed
            self.close()
            if first:  # now the rest needs room, and so does the concatenation
                self._output.require_space(2 * self.planned - self._written)
        self._writer = self._writer or self._open()
        place = Place(self._path, len(self._items) + len(self._pending))
        self._pending.append((index, item))
        self._written += (its_bytes := sum([values.nbytes for values in item.rows.values()]))
        self.computed += 1
        if its_bytes > _SMALL or len(self._pending) == _TOGETHER:  # holding signals back costs more than a small bag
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
