"""Gather predictions, from a store or straight from a model, and set them beside the truth."""

from dataclasses import replace
from typing import Any

import numpy as np

from mmil.data.catalog import Catalog
from mmil.engine.per_bag import each_bag, require_some
from mmil.errors import InputError, some
from mmil.evaluation.outcome import Outcome
from mmil.messages import log
from mmil.sources.selection import SplitTable, bags_to_score
from mmil.stores.contents import Item, Source, stacked
from mmil.stores.predictions import model_classes

_COLUMNS = {"scores": "bags/scores", "decided": "bags/predicted", "boxes": "bags/boxes", "image": "bags/image"}


def has_true_boxes(catalog: Catalog) -> bool:
    """Whether boxes could be scored, which is when it pays to find them."""
    return any(image.objects for bag in catalog.bags for image in bag.images)


def choose_test_bags(
    predictions: Source, split: SplitTable | None, include_seen: bool
) -> tuple[list[int], dict[str, Any]]:
    """The labelled test bags that the model may be scored on, and the counts that go with every result."""
    catalog, classes = predictions.catalog, model_classes(predictions)
    if catalog.labelled.any() and not catalog.labels[:, : len(classes)].any():
        theirs = some(catalog.classes[len(classes) :])
        raise InputError(f"{predictions.path}: has the classes {theirs}, but the model {some(classes)}")
    return bags_to_score(predictions, catalog.labelled, predictions.header.history, split, include_seen)


def read_bags(predictions: Source, indices: list[int], jobs: int | None) -> tuple[dict[int, Item], dict[str, int]]:
    """Those that could be read, by index, with the numbers of bags and of skipped files."""
    items = dict(each_bag(predictions, indices, jobs, "scoring"))
    skipped = [*predictions.catalog.skipped, *(entry for item in items.values() for entry in item.skipped)]
    items = {index: item for index, item in items.items() if item.rows}
    require_some(predictions.path, replace(predictions.catalog.take(list(items)), skipped=skipped))
    return items, {"bags": len(items), "skipped": len(skipped)}


def outcome_of(predictions: Source, items: dict[int, Item]) -> Outcome:
    """For the model's classes, and then any other that these bags hold."""
    catalog, known = predictions.catalog, len(model_classes(predictions))
    labels = catalog.labels[list(items)]
    unknown = known + np.flatnonzero((labels[:, known:] > 0).any(axis=0))
    if len(unknown):
        names = some([catalog.classes[c] for c in unknown])
        log.warning(f"{predictions.path}: the model does not know {names}, so those bags count as mistakes")
    rows, kept = stacked([item.rows for item in items.values()]), [*range(known), *unknown]
    columns = {
        column: np.concatenate([rows[name], np.zeros_like(rows[name][:, [0] * len(unknown)])], axis=1)
        for column, name in _COLUMNS.items()
        if name in rows
    }
    columns |= {"decided": columns["decided"] > 0, "labels": labels[:, kept]}
    bags, classes = [item.bag for item in items.values()], [catalog.classes[c] for c in kept]
    return Outcome(bags, classes, catalog.negative_label, columns)
