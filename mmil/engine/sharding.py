"""One shard of a source's bags, and the record by which `merge` knows a shard of a table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.catalog import Bag, Catalog
from mmil.data.shards import parse_shard, require_whole, shard_of
from mmil.errors import InputError
from mmil.stores.blocks import Block, bag_bytes, block_of
from mmil.stores.contents import Header, Item, Recipe, Source
from mmil.stores.outputs import claim

_SAMPLE = 8


def sharded(source: Source, option: str | None) -> Source:
    """The bags of `--shard`. What is made from a shard is that shard too, with or without the option."""
    asked, own = parse_shard(option), source.catalog.shard
    if asked is None or (own and asked[:2] == own[:2]):
        return source
    require_whole(source.path, own)
    bags = source.catalog.bags
    sample = [source.identify(index).digest for index in range(0, len(bags), 1 + len(bags) // _SAMPLE)]
    shard = asked._replace(listing=source.catalog.fingerprint(), sample=digest_of(" ".join(sample).encode()))
    indices = [index for index, bag in enumerate(bags) if shard_of(bag.name, shard.of) == shard.number]
    skipped = [entry for entry in source.catalog.skipped if shard_of(entry.bag, shard.of) == shard.number]
    placed = [bags[index]._replace(place=index) for index in indices]
    return Sharded(source, indices, replace(source.catalog.take(indices), bags=placed, skipped=skipped, shard=shard))


class Sharded:
    """The bags of `whole` at `indices`, each marked with its place in the whole."""

    def __init__(self, whole: Source, indices: list[int], catalog: Catalog) -> None:
        self.path, self.header, self.waiting = whole.path, whole.header, whole.waiting
        self.whole, self.indices, self.catalog = whole, indices, catalog

    def identify(self, index: int) -> Bag:
        return self.whole.identify(self.indices[index])._replace(place=self.indices[index])

    def bag_bytes(self) -> np.ndarray | None:
        sizes = bag_bytes(self.whole)
        return None if sizes is None else sizes[self.indices]

    def block(self, indices: np.ndarray) -> Block | None:
        places = [self.indices[index] for index in indices.tolist()]
        if not (block := block_of(self.whole, np.array(places))):
            return None
        return block._replace(bags=[bag._replace(place=place) for bag, place in zip(block.bags, places, strict=True)])

    def read(self, index: int) -> Item:
        item = self.whole.read(self.indices[index])
        return item._replace(bag=item.bag._replace(place=self.indices[index]))


def record_of(table: Path) -> Path:
    """The hidden store beside a shard of a CSV table, which holds what `merge` must know and CSV has no room for."""
    return table.with_name(f".{table.name}.shard")


def write_record(table: Path, recipe: Recipe, catalog: Catalog, start: bytes, lengths: Sequence[int]) -> None:
    """Write the record of a shard of a CSV table. `lengths` are the bytes of its header and of each bag's lines."""
    learnt = {
        "table/offsets": np.cumsum(lengths),
        "table/digest": np.array(digest_of(table.read_bytes()), object),
    }
    with claim(record_of(table), "table", []) as output:
        output.write_store(Header("table", recipe | {"table": {"start": start.decode()}}, learnt), catalog)


def recorded_text(table: Path, record: Header) -> bytes:
    """The table's content, which must be what its record describes."""
    if digest_of(text := table.read_bytes()) != record.learnt["table/digest"].item():
        raise InputError(f"{table}: has changed since `mmil predict --shard` wrote it; run that shard again")
    return text
