"""Some of a source's bags, and images whose features are partly in a store already."""

from dataclasses import replace
from pathlib import Path

from mmil.data.catalog import Bag, Catalog
from mmil.data.headers import PATH
from mmil.data.tables import plain_name, read_table
from mmil.errors import InputError, some
from mmil.stores.contents import Item, Source
from mmil.stores.reading import Store


class Subset:
    """The bags of `whole` at `indices`, which `catalog` describes."""

    def __init__(self, whole: Source, indices: list[int], catalog: Catalog) -> None:
        self.path, self.header, self.waiting = whole.path, whole.header, whole.waiting
        self.whole, self.indices, self.catalog = whole, indices, catalog

    def identify(self, index: int) -> Bag:
        return self.whole.identify(self.indices[index])

    def read(self, index: int) -> Item:
        return self.whole.read(self.indices[index])


def listed_in(table: Path | None, source: Source) -> Source:
    """The bags that a table names."""
    if table is None:
        return source
    rows = read_table(table, None, {"name": ("name", "bag", *PATH)})
    wanted, catalog = {plain_name(row.cells["name"]) for row in rows}, source.catalog
    names = [*map(plain_name, catalog.names)]
    skipped = [entry for entry in catalog.skipped if plain_name(entry.bag) in wanted]
    if absent := sorted(wanted - {*names, *(plain_name(entry.bag) for entry in skipped)}):
        raise InputError(
            f"{table}: names {some(absent)}, but {source.path} has no such bag; its names are like {names[0]}"
        )
    indices = [index for index, name in enumerate(names) if name in wanted]
    return Subset(source, indices, replace(catalog.take(indices), skipped=skipped))


class PartlyStored:
    """The features that `computed` gives, but read from `store` for the bags whose very files it was made from."""

    def __init__(self, computed: Source, store: Store) -> None:
        self.path, self.header, self.waiting = computed.path, computed.header, computed.waiting
        self.catalog, self._computed, self._store = computed.catalog, computed, store
        self._rows = {name: row for row, name in enumerate(store.catalog.names)}

    def identify(self, index: int) -> Bag:
        return self._computed.identify(index)

    def read(self, index: int) -> Item:
        if (row := self._rows.get(self.catalog.bags[index].name)) is not None:
            bag, stored = self.identify(index), self._store.identify(row)
            if bag.digest == stored.digest and len(bag.images) == len(stored.images):
                images = (
                    image._replace(size=known.size, appearance=known.appearance)
                    for image, known in zip(bag.images, stored.images, strict=True)
                )
                return Item(bag._replace(images=tuple(images)), self._store.rows(row))
        return self._computed.read(index)
