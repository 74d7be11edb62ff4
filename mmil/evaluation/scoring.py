"""Gather predictions, from a store or straight from a model, and set them beside the truth."""

from dataclasses import replace
from itertools import compress
from typing import Any

import numpy as np

from mmil.data.catalog import Bag, Catalog
from mmil.engine.per_bag import each_bag, require_some
from mmil.errors import InputError, some
from mmil.evaluation.outcome import Outcome
from mmil.geometry.masks import Objects
from mmil.messages import log
from mmil.sources.selection import GivenSplit, bags_to_score, without_seen
from mmil.stores.contents import Item, Source, stacked
from mmil.stores.predictions import is_unfamiliar, model_classes

_COLUMNS = {"scores": "bags/scores", "decided": "bags/predicted", "boxes": "bags/boxes", "image": "bags/image"}


def has_true_objects(catalog: Catalog) -> bool:
    """Whether boxes or masks could be scored, which is when it pays to find them."""
    return any(image.objects or image.masks for bag in catalog.bags for image in bag.images)


def read_test_bags(
    predictions: Source, split: GivenSplit, include_seen: bool, jobs: int | None
) -> tuple[dict[int, Item], dict[str, Any]]:
    """The labelled test bags that the model may be scored on, by index, and the counts that go with every result."""
    catalog, history = predictions.catalog, predictions.header.history
    indices, counts = bags_to_score(predictions, catalog.labelled, history, split, include_seen)
    _require_shared_label(predictions, catalog.labels[indices])
    items = dict(each_bag(predictions, indices, jobs, "scoring"))
    skipped = [*catalog.skipped, *(entry for item in items.values() for entry in item.skipped)]
    read = {index: item.bag for index, item in items.items() if item.rows}
    require_some(predictions.path, replace(catalog.take(list(read)), skipped=skipped))
    indices, counts = without_seen(predictions, read, history, counts)
    if "bags/unfamiliar" in items[indices[0]].rows:
        counts["unfamiliar"] = sum(is_unfamiliar(items[index].rows) for index in indices)
    return {index: items[index] for index in indices}, counts | {"skipped": len(skipped)}


def with_true_objects(items: dict[int, Item], truth: Catalog) -> dict[int, Item]:
    """The bags that were read, with the objects and masks that `truth` gives their images."""

    def with_its_own(item: Item, true: Bag) -> Item:
        known = {image.path: image for image in true.images}
        images = (
            image._replace(objects=known[image.path].objects, masks=known[image.path].masks)
            for image in item.bag.images
        )
        return item._replace(bag=item.bag._replace(images=tuple(images)))

    return {index: with_its_own(item, truth.bags[index]) for index, item in items.items()}


def _require_shared_label(predictions: Source, labels: np.ndarray) -> None:
    classes = model_classes(predictions)
    ours, theirs = np.split(labels, [len(classes)], axis=1)
    if not ours.any() or ((theirs > 0).any(axis=1) & ~(ours > 0).any(axis=1)).all():
        found = list(compress(predictions.catalog.classes[len(classes) :], theirs.max(axis=0) > 0))
        raise InputError(
            f"{predictions.path}: its test bags have the classes {some(found)}, but the model {some(classes)}"
        )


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
    objects = [Objects.from_rows(item.rows) for item in items.values()] if "objects/class" in rows else None
    return Outcome(bags, classes, catalog.negative_label, columns, objects, catalog.root)
