"""Bags whose rows are computed from those of another source."""

from collections.abc import Callable

import numpy as np

from mmil.data.catalog import Bag, Skipped
from mmil.errors import UnreadableError
from mmil.stores.blocks import Block, bag_bytes, block_of
from mmil.stores.contents import Arrays, Header, Item, Source


class Derived:
    """`compute` applied to each bag of another source. `compute_block` does the same for many, where that pays."""

    def __init__(
        self,
        source: Source,
        header: Header,
        compute: Callable[[Item], Arrays],
        waiting: int = 0,
        compute_block: Callable[[Block], Block] | None = None,
    ) -> None:
        self._compute_block = compute_block
        self.path, self.catalog, self.header = source.path, source.catalog, header
        self._source, self._compute, self.waiting = source, compute, max(waiting, source.waiting)

    def identify(self, index: int) -> Bag:
        return self._source.identify(index)

    def bag_bytes(self) -> np.ndarray | None:
        return bag_bytes(self._source) if self._compute_block else None

    def block(self, indices: np.ndarray) -> Block | None:
        block = self._compute_block and block_of(self._source, indices)
        return self._compute_block(block) if self._compute_block and block else None

    def read(self, index: int) -> Item:
        item = self._source.read(index)
        try:
            return item._replace(rows=self._compute(item)) if item.rows else item
        except UnreadableError as error:
            return Item(item.bag, {}, (*item.skipped, Skipped(item.bag.name, str(error), item.bag.name)))
