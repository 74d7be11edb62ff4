"""Blocks: small bags, read and computed many at a time, since each call costs more than such a bag's arithmetic.

A source that is `InBlocks` must give a bag the same rows in any block as it does alone.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple, Protocol, Self, runtime_checkable

import numpy as np

from mmil.compute.ragged import runs
from mmil.data.catalog import Bag, Skipped
from mmil.stores.contents import Arrays, Item, Source

BLOCK_BYTES = 2**20
_BAG_BYTES = 300  # what a bag costs beside its rows


class Block(NamedTuple):
    """Bags, and their rows one below the other. A bag that could not be read is a block of its own, with no rows."""

    bags: list[Bag]
    rows: Arrays
    sizes: dict[str, np.ndarray]  # by table, how many rows each bag has. In `bags` that is 1, and may be left out
    skipped: tuple[Skipped, ...] = ()

    @classmethod
    def of(cls, item: Item) -> Self:
        sizes = {name.partition("/")[0]: len(values) for name, values in item.rows.items()}
        return cls([item.bag], item.rows, {table: np.array([size]) for table, size in sizes.items()}, item.skipped)

    def items(self) -> Iterator[Item]:
        """Its bags one by one."""
        if len(self.bags) == 1:
            return iter([Item(self.bags[0], self.rows, self.skipped)])

        def divided(name: str) -> list[np.ndarray]:
            values, sizes = self.rows[name], self.sizes.get(name.partition("/")[0])
            if sizes is None:
                return [*values[:, None]]
            return [values[start:stop] for start, stop in pairwise([0, *np.cumsum(sizes).tolist()])]

        each = zip(*map(divided, self.rows), strict=True)
        return map(Item, self.bags, (dict(zip(self.rows, rows, strict=True)) for rows in each), strict=True)


@runtime_checkable
class InBlocks(Protocol):
    """A source that can also give many bags at once."""

    def bag_bytes(self) -> np.ndarray | None:
        """(B,) about how much must be read for each bag. None if, as it is set up, it gives no blocks."""

    def block(self, indices: np.ndarray) -> Block | None:
        """These bags, whose indices rise. None if they are to be read one by one."""


def bag_bytes(source: Source) -> np.ndarray | None:
    return source.bag_bytes() if isinstance(source, InBlocks) else None


def block_of(source: Source, indices: np.ndarray) -> Block | None:
    return source.block(indices) if len(indices) > 1 and isinstance(source, InBlocks) else None


def in_runs(source: Source, indices: np.ndarray) -> list[np.ndarray]:
    """The indices, cut into those that are best read together."""
    sizes = bag_bytes(source) if len(indices) > 1 and (np.diff(indices) > 0).all() else None
    if sizes is None:
        return [*indices[:, None]]
    return [indices[run] for run in runs(sizes[indices] + _BAG_BYTES, BLOCK_BYTES)]


def read_run(source: Source, run: np.ndarray) -> list[Block]:
    """One of `in_runs`, as one block or as one for each bag."""
    block = block_of(source, run)
    return [block] if block else [Block.of(source.read(index)) for index in run.tolist()]
