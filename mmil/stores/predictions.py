"""What the rows of predictions mean, whether they come from a store or straight from a model.

    bags/scores (B, M), bags/predicted (B, M)   for the model's M classes, which come first in `classes`
    bags/held_out (B,)                          1 where the scores come from a fit that left this training bag out
    bags/unfamiliar (B,), bags/novelty (B,)     see `models.novelty`; absent if the model cannot tell
    bags/sketch (B, at most 256) int8           similar bags have similar directions; absent with the last two
    bags/boxes (B, M, 4), bags/image (B, M)     each class's best box, and its image within the bag
    bags/word (B,)                              the best keyword, for a model that ranks them
    objects/...                                 see `geometry.masks`
    images/heat, tiles/...                      see `models.maps`

Any further `classes` are true labels of the bags that the model does not know.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from mmil.data.catalog import Bag, Catalog
from mmil.geometry.masks import Objects
from mmil.stores.contents import Arrays, Item, Source
from mmil.stores.reading import Store

STORE_SUFFIXES = (".h5", ".hdf5")


class Prediction(NamedTuple):
    """What a model made of one bag."""

    bag: Bag
    labels: list[str]  # the classes found, or else the negative label, if there is one
    scores: np.ndarray  # (M,)
    objects: Objects  # all that were kept; `objects.chosen()` are those that the model believes in
    unfamiliar: bool | None  # whether it is unlike anything in training; None if the model cannot tell
    novelty: float | None  # above 1 where it is

    @classmethod
    def of(cls, item: Item, catalog: Catalog) -> Self:
        labels = label_names(item.rows["bags/predicted"][0], catalog)
        novelty = item.rows["bags/novelty"].item() if "bags/novelty" in item.rows else None
        unfamiliar = None if novelty is None else is_unfamiliar(item.rows)
        return cls(item.bag, labels, item.rows["bags/scores"][0], Objects.from_rows(item.rows), unfamiliar, novelty)


def read_predictions(source: Source) -> Iterator[Prediction]:
    """Each bag's prediction, in order."""
    for index in range(len(source.catalog.bags)):
        yield Prediction.of(source.read(index), source.catalog)


def is_unfamiliar(rows: Arrays) -> bool:
    """Whether a bag's rows mark it as unlike anything in training."""
    return "bags/unfamiliar" in rows and bool(rows["bags/unfamiliar"][0])


def unfamiliar_bags(store: Store) -> np.ndarray | None:
    """(B,) bool, or None if the store has no such marks."""
    return store.array("bags/unfamiliar") > 0 if "bags/unfamiliar" in store.shapes() else None


def strangest_first(store: Store) -> list[int]:
    """The indices of the unfamiliar bags, by falling novelty."""
    if (marks := unfamiliar_bags(store)) is None:
        return []
    return [int(bag) for bag in np.argsort(-store.array("bags/novelty"), kind="stable")[: marks.sum()]]


def stored_rows(rows: Arrays) -> Arrays:
    """Those of a bag's `Model.prediction_rows` that a store keeps."""
    return {
        name: values for name, values in rows.items() if name.startswith(("bags/", "objects/", "images/heat", "tiles/"))
    }


def model_classes(source: Source) -> list[str]:
    """The classes that a source of predictions has scores for."""
    return source.catalog.classes[: source.header.recipe["predict"]["classes"]]


def label_names(present: np.ndarray, catalog: Catalog) -> list[str]:
    """The names of the classes marked in `present`; if there are none, that of the negative label."""
    return list(compress(catalog.classes, present)) or [*filter(None, [catalog.negative_label])]


def with_classes(catalog: Catalog, classes: list[str], negative_label: str) -> Catalog:
    """The catalog with a model's classes first. If it shares no label with the model, those are unknown in all bags."""
    columns = dict(zip(catalog.classes, catalog.labels.T, strict=True))
    if catalog.negative_label:
        columns[catalog.negative_label] = catalog.labelled * np.where((catalog.labels > 0).any(axis=1), -1, 1)
    absent = -1 * catalog.labelled * (not columns.keys().isdisjoint([*classes, negative_label]))
    names = [*classes, *(name for name in catalog.classes if name not in (*classes, negative_label))]
    labels = np.column_stack([columns.get(name, absent) for name in names]).astype(np.int8)
    return replace(catalog, classes=names, labels=labels, negative_label=negative_label)
