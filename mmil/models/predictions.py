"""A model's predictions as a source of bags: what a store of predictions holds, computed on demand."""

from dataclasses import replace

import numpy as np

from mmil.data.catalog import Bag, Catalog
from mmil.data.corrections import Correction, with_corrected_labels
from mmil.errors import InputError, some
from mmil.models.maps import map_rows
from mmil.models.model import Model
from mmil.models.thresholds import adjustable, starting_thresholds
from mmil.sources.selection import SplitTable, parts_of
from mmil.stores.blocks import Block, bag_bytes, block_of
from mmil.stores.contents import Header, Item, Source
from mmil.stores.predictions import stored_rows, with_classes


class Predicted:
    """The predictions for `bags`, which have been through `model.inputs`.

    locate: find boxes and objects too.  use_labels, held_out: see `Model.prediction_rows`.
    details: keep the keywords and the instances' evidence, which a store has no place for.
    maps: add what a store keeps of that evidence, for `export`.
    corrections: of the bags' labels, in place of those that the model was given.
    """

    def __init__(
        self,
        model: Model,
        bags: Source,
        locate: bool,
        *,
        use_labels: bool = False,
        held_out: bool = False,
        details: bool = False,
        maps: bool = False,
        corrections: tuple[Correction, ...] | None = None,
    ) -> None:
        self.path, self.waiting = bags.path, bags.waiting
        self.catalog = with_classes(bags.catalog, model.classes, model.negative_label)
        if corrections := model.header.history.corrections if corrections is None else corrections:
            self.catalog = _corrected(self.catalog, bags, corrections)
        if use_labels and {*model.classes, model.negative_label}.isdisjoint(bags.catalog.classes):
            raise InputError(f"{bags.path}: --use-labels needs bags labelled with {some(model.classes)}")
        settings = {"model": model.digest, "classes": len(model.classes), "objects": locate}
        settings |= {"use_labels": use_labels, "held_out": held_out, "at_most_one": bool(model.decision.at_most_one)}
        if not model.decision.gives_one:  # where the report's sliders start
            settings["thresholds"] = starting_thresholds(model.decision, len(model.classes)).tolist()
        if model.decision.exactly_one or model.decision.against_rest:  # None for a class that has no threshold yet
            settings["own_thresholds"] = adjustable(model.decision, len(model.classes)).listed_thresholds
        if coords := bags.header.recipe.get("import", {}).get("coords"):  # these bags', not the training bags'
            settings["tile_unit"] = coords["unit"]
        if model.inputs.takes_keywords:
            settings["keywords"] = bags.header.recipe["crawl-keywords"]
        self.header: Header = replace(model.header, learnt={}).then("predictions", "predict", settings)
        self._model, self._bags, self._locate, self._details = model, bags, locate, details
        self.use_labels, self._held_out, self._maps = use_labels, held_out, maps

    def record_split(self, table: SplitTable) -> None:
        """Make this the bags' own split, and forget the model's, which may have known only some of them."""
        parts = parts_of(self.catalog, self.path, table)
        assert parts is not None
        bags = [bag._replace(split=part) for bag, part in zip(self.catalog.bags, parts.tolist(), strict=True)]
        self.catalog, self.header.history = replace(self.catalog, bags=bags), self.header.history.without_split()

    def _as_listed(self, bag: Bag, index: int) -> Bag:
        listed = self.catalog.bags[index]
        return bag if bag is listed else bag._replace(corrected=listed.corrected, split=listed.split)

    def identify(self, index: int) -> Bag:
        return self._as_listed(self._bags.identify(index), index)

    def bag_bytes(self) -> np.ndarray | None:
        return bag_bytes(self._bags) if "import" in self.header.recipe else None

    def block(self, indices: np.ndarray) -> Block | None:
        block = block_of(self._bags, indices)
        if not block or (self._locate and "instances/boxes" in block.rows):
            return None
        block = block._replace(bags=[*map(self._as_listed, block.bags, indices.tolist(), strict=True)])
        return self._model.prediction_block(block, self._locate and self._details, self._held_out)

    def read(self, index: int) -> Item:
        item = self._bags.read(index)
        if not item.rows:
            return item
        labels = self.catalog.labels[index, : len(self._model.classes)] if self.use_labels else None
        rows = self._model.prediction_rows(item, self._locate, labels, self._held_out)
        if self._maps:
            rows |= map_rows(item.bag, rows)
        bag = self._as_listed(item.bag, index)
        return item._replace(bag=bag, rows=rows if self._details else stored_rows(rows))


def _corrected(catalog: Catalog, bags: Source, corrections: tuple[Correction, ...]) -> Catalog:
    """Image files must be read for their digests, which is spared where they have no labels at all."""
    if not bags.catalog.classes:
        return catalog
    known = [bag if bag.digest else bags.identify(index) for index, bag in enumerate(catalog.bags)]
    return with_corrected_labels(replace(catalog, bags=known), corrections)
