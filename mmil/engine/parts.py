"""Computed bags go into parts, each a small store, closed every `PART_SECONDS`.

One streaming concatenation then makes the output, except that a lone part which holds everything becomes the output
as it is. The concatenation grows out of the first part, and is a part itself until it is whole, so each other part is
deleted as soon as it has been copied.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmil.compute.signals import uninterrupted
from mmil.data.catalog import Bag, Catalog, Skipped
from mmil.messages import log, progress, size
from mmil.stores.blocks import Block, in_runs, read_run
from mmil.stores.contents import Header, Source
from mmil.stores.narrowing import stored_bytes
from mmil.stores.outputs import Output, part_of
from mmil.stores.reading import Store
from mmil.stores.writing import Writer

PART_SECONDS = 45.0
_ANNOUNCED_BYTES = 200e6
_PART_SHARE, _SMALL_PART = 1 / 20, 20e6  # of the store, and bytes: a part that will be copied closes above both


class Place(NamedTuple):
    """Where some bags' rows lie: a store, and the bags' indices there."""

    path: Path
    bags: range


class Parts:
    """Writes the bags of one pass into a series of parts."""

    def __init__(self, source: Source, output: Output) -> None:
        self._source, self._output = source, output
        self._writer: Writer | None = None
        self._copied = False  # whether the open part will have to be
        self.planned = 0.0
        self.computed = 0

    def plan(self, planned: float, reusing: bool) -> None:
        """Take note of the store's estimated bytes, and stop early if the disk cannot hold them."""
        self.planned, self._copied = planned, reusing
        if self.planned > _ANNOUNCED_BYTES:
            log.info(f"{self._output.path}: writing about {size(self.planned)}")
        self._output.require_space(self.planned * (1 + _PART_SHARE))

    def add(self, indices: list[int], block: Block) -> Place:
        """Write the source's bags at `indices`. They can be read at the returned place once their part is closed."""
        if self._writer and self._is_due():
            self.close()
        with uninterrupted():
            self._writer = self._writer or self._open()
            place = Place(part_of(self._writer), range(len(self._bags), len(self._bags) + len(indices)))
            self._writer.append(block.rows, block.sizes, len(indices))
            self._indices += indices
            self._bags += block.bags
            self._skipped += block.skipped
            self._bytes += stored_bytes(block.rows)
            self.computed += len(indices)
        return place

    def _is_due(self) -> bool:
        full = self._copied and self._bytes > max(_SMALL_PART, _PART_SHARE * self.planned)
        return full or time.monotonic() > self._deadline

    def _open(self) -> Writer:
        self._indices, self._bags, self._skipped = list[int](), list[Bag](), list[Skipped]()
        self._bytes, self._deadline = 0, time.monotonic() + PART_SECONDS
        return self._output.writer(self._source.header.kind)

    @uninterrupted()
    def close(self) -> None:
        """Finish the open part, if there is one."""
        writer, self._writer, self._copied = self._writer, None, True
        if writer:
            writer.flush()
            catalog = replace(self._source.catalog.take(self._indices), bags=self._bags, skipped=self._skipped)
            self._output.keep_part(writer, self._source.header, catalog)

    def take_if_whole(self, bags: int) -> Writer | None:
        """The open part, if it holds all the bags. Otherwise it is closed."""
        if self._writer and len(self._bags) < bags:
            self.close()
        writer, self._writer = self._writer, None
        return writer


def concatenate(
    output: Output, header: Header, catalog: Catalog, places: Iterable[Place], opened: Callable[[Path], Store]
) -> Writer:
    """Stream the rows at `places`, which are those of the catalog's bags, into a store that is yet to be finished."""
    places = _coalesced(places)
    last_use = {place.path: place for place in places}
    writer = _first_part(output, places[0], last_use, opened) if places else None
    if writer:
        output.keep_growing(writer, header, catalog)
        del places[0]
    writer = writer or output.writer(header.kind)
    runs = ((place, run) for place in places for run in in_runs(opened(place.path), np.array(place.bags)))
    total = sum(len(place.bags) for place in places)
    for place, run in progress(runs, total, "joining", "bags", lambda each: len(each[1])):
        for block in read_run(store := opened(place.path), run):
            writer.append(block.rows, block.sizes, len(block.bags))
        used_up = run[-1] == place.bags[-1] and last_use[place.path] is place
        if used_up and place.path in output.parts and place is not places[-1]:
            output.keep_growing(writer, header, catalog)
            store.close()
            output.discard_part(place.path)
    return writer


def _coalesced(places: Iterable[Place]) -> list[Place]:
    joined: list[Place] = []
    for path, bags in places:
        if joined and joined[-1].bags.stop == bags.start and joined[-1].path == path:
            bags = range(joined.pop().bags.start, bags.stop)
        joined.append(Place(path, bags))
    return joined


def _first_part(
    output: Output, first: Place, last_use: dict[Path, Place], opened: Callable[[Path], Store]
) -> Writer | None:
    """The part that begins with the output's first bags, opened to take the rest, if no other bag needs it."""
    if first.path not in output.parts or first.bags.start or last_use[first.path] is not first:
        return None
    if not (store := opened(first.path)).can_grow:
        return None
    store.close()
    return output.reopened(first.path, store.kind, len(first.bags))
