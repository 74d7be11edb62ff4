"""Imported features, put in the order of the table that a model or codebook was fitted on."""

from dataclasses import replace

import numpy as np

from mmil.data.catalog import Bag
from mmil.data.vector_bags import FeatureColumns
from mmil.sources.vectors import identified
from mmil.stores.blocks import Block, bag_bytes, block_of
from mmil.stores.contents import Item, Recipe, Source


def in_column_order(source: Source, recipe: Recipe) -> Source:
    """`source`, with its columns reordered if they have the headers of those in `recipe`, in another order."""
    ours, theirs = (each.get("import", {}).get("columns") for each in (source.header.recipe, recipe))
    if source.header.kind == "features" and ours and theirs and ours["names"] == theirs["names"]:
        return source if ours == theirs else _Reordered(source, theirs["order"])
    return source


class _Reordered:
    def __init__(self, source: Source, order: list[int] | None) -> None:
        settings = source.header.recipe["import"]
        self._places = FeatureColumns(order=settings["columns"]["order"]).places_for(order, settings["dimension"])
        settings = settings | {"columns": settings["columns"] | {"order": order}}
        self.header = replace(source.header, recipe={"import": settings})
        self.path, self.waiting, self._source = source.path, source.waiting, source
        # With the digests that the bags have in that order, a fit still knows those that it saw.
        bags = [self.read(index).bag for index in range(len(source.catalog.bags))]
        self.catalog = replace(source.catalog, bags=bags)

    def identify(self, index: int) -> Bag:
        return self.catalog.bags[index]

    def bag_bytes(self) -> np.ndarray | None:
        return bag_bytes(self._source)

    def block(self, indices: np.ndarray) -> Block | None:
        if not (block := block_of(self._source, indices)):
            return None
        rows = block.rows | {"instances/features": block.rows["instances/features"].take(self._places, axis=1)}
        return block._replace(bags=[self.catalog.bags[index] for index in indices], rows=rows)

    def read(self, index: int) -> Item:
        item = self._source.read(index)
        rows = item.rows | {"instances/features": item.rows["instances/features"].take(self._places, axis=1)}
        return item._replace(bag=identified(item.bag, rows), rows=rows)
