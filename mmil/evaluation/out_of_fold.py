"""The predictions of several fits, each for the bags that it did not see, gathered as if one model had made them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmil.data.catalog import Bag, Catalog
from mmil.data.corrections import Correction
from mmil.evaluation.outcome import Outcome
from mmil.evaluation.scoring import outcome_of, read_test_bags
from mmil.sources.selection import GivenSplit
from mmil.stores.contents import Arrays, Header, Item, Recipe, Source
from mmil.stores.history import History
from mmil.stores.outputs import Output
from mmil.stores.predictions import model_classes

_BY_CLASS = ("bags/scores", "bags/predicted", "bags/boxes", "bags/image")


class OutOfFold:
    """A source of predictions for all the classes of `catalog`, which holds the bags of the folds added so far."""

    waiting = 0

    def __init__(self, path: Path, catalog: Catalog, recipe: Recipe, corrections: tuple[Correction, ...]) -> None:
        settings = {"classes": len(catalog.classes), "use_labels": False, "held_out": True}
        self.path, self.catalog = path, catalog
        self.header = Header("predictions", recipe | {"predict": settings}, history=History(corrections=corrections))
        self.outcomes: list[Outcome] = []  # one for each fold
        self._items: dict[int, Item] = {}
        self._thresholds: list[list[float]] = []

    def add(self, fold: Source, split: GivenSplit, jobs: int | None) -> None:
        """Take in the test bags of one fit's predictions for the same bags."""
        items, _ = read_test_bags(fold, split, False, jobs)
        columns = np.array([self.catalog.classes.index(name) for name in model_classes(fold)])
        if not np.array_equal(columns, range(len(self.catalog.classes))):
            items = {index: item._replace(rows=self._widened(item.rows, columns)) for index, item in items.items()}
        self._items |= items
        self._note_decision(fold.header.recipe["predict"], columns)
        self.outcomes.append(outcome_of(self, items))

    def _note_decision(self, fold: dict[str, Any], columns: np.ndarray) -> None:
        """Each fit has thresholds of its own. The report's sliders start at their mean."""
        settings = self.header.recipe["predict"]
        settings["at_most_one"] = settings.get("at_most_one", True) and fold["at_most_one"]
        if "own_thresholds" in fold:
            settings["own_thresholds"] = [None] * len(self.catalog.classes)
        if "thresholds" in fold:
            thresholds = np.full(len(self.catalog.classes), np.mean(fold["thresholds"]))
            thresholds[columns] = fold["thresholds"]
            self._thresholds.append(thresholds.tolist())
            settings["thresholds"] = np.mean(self._thresholds, axis=0).tolist()

    def _widened(self, rows: Arrays, columns: np.ndarray) -> Arrays:
        """A fit may have left out a rare class, which then gets zeros."""
        wide = {}
        for name in rows.keys() & _BY_CLASS:
            wide[name] = np.zeros((1, len(self.catalog.classes), *rows[name].shape[2:]), rows[name].dtype)
            wide[name][:, columns] = rows[name]
        if "objects/class" in rows:
            wide["objects/class"] = columns[rows["objects/class"]].astype(np.int32)
        return rows | wide

    def identify(self, index: int) -> Bag:
        return self.catalog.bags[index]

    def read(self, index: int) -> Item:
        item = self._items[index]
        return item._replace(rows=item.rows | {"bags/held_out": np.ones(1, np.int8)})

    def write(self, output: Output, kind: str = "predictions", learnt: Arrays | None = None) -> None:
        """Publish them as a store in which every bag is a test bag."""
        writer, indices = output.writer(kind), sorted(self._items)
        for index in indices:
            writer.append(self.read(index).rows)
        catalog = self.catalog.take(indices)
        header = replace(self.header, kind=kind, learnt=learnt or {})
        writer.finish(header, replace(catalog, bags=[bag._replace(split="test") for bag in catalog.bags]))
        output.publish(writer.path)
