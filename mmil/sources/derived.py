"""Bags whose rows are computed from those of another source."""

from collections.abc import Callable

from mmil.data.catalog import Bag, Skipped
from mmil.errors import UnreadableError
from mmil.stores.contents import Arrays, Header, Item, Source


class Derived:
    """`compute` applied to each bag of another source."""

    def __init__(self, source: Source, header: Header, compute: Callable[[Item], Arrays], waiting: int = 0) -> None:
        self.path, self.catalog, self.header = source.path, source.catalog, header
        self._source, self._compute, self.waiting = source, compute, max(waiting, source.waiting)

    def identify(self, index: int) -> Bag:
        return self._source.identify(index)

    def read(self, index: int) -> Item:
        item = self._source.read(index)
        try:
            return item._replace(rows=self._compute(item)) if item.rows else item
        except UnreadableError as error:
            return Item(item.bag, {}, (*item.skipped, Skipped(item.bag.name, str(error), item.bag.name)))
