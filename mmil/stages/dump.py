"""`mmil dump`"""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Annotated, Literal

import numpy as np

from mmil.stages.parameters import Help, stage
from mmil.stores.contents import Item
from mmil.stores.reading import Store

Rows = Iterator[Sequence[object]]
BOX = ("x0", "y0", "x1", "y1")


@stage
def dump(
    store: Annotated[Path, Help("Any store.")],
    *,
    table: Annotated[Literal["main", "bags", "skipped"], Help("Which table.")] = "main",
) -> Rows:
    """Print a store's main table as CSV.

    Example: mmil dump regions.h5 > regions.csv
    """
    with Store(store) as opened:
        main = {
            "regions": _instances,
            "features": _instances,
            "codebook": _codes,
            "encodings": _encodings,
            "model": _model,
        }
        yield from {"main": main[opened.kind], "bags": _bags, "skipped": _skipped}[table](opened)


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i}" for i in range(count)]


def _bags(store: Store) -> Rows:
    catalog = store.catalog
    yield "name", "label", "group", "split", "images", "digest"
    for bag, labels in zip(catalog.bags, catalog.labels, strict=True):
        label = ";".join(compress(catalog.classes, labels > 0)) or (catalog.negative_label if labels.any() else "")
        yield bag.name, label, bag.group, bag.split, len(bag.images), bag.digest


def _skipped(store: Store) -> Rows:
    yield "name", "cause"
    yield from (entry[:2] for entry in store.catalog.skipped)


def _instances(store: Store) -> Rows:
    width = store.shapes()["instances/features"][0][1] if store.kind == "features" else 0
    yield "name", "image", *BOX, *_numbered("f", width)
    for item in map(store.read, range(len(store.catalog.bags))):
        for i, place in enumerate(places(item)):
            yield item.bag.name, *place, *(item.rows["instances/features"][i] if width else ())


def places(item: Item) -> Rows:
    """Each instance's image and box, blank where it has none."""
    rows = item.rows
    for i in range(max(len(values) for name, values in rows.items() if name.startswith("instances/"))):
        image = item.bag.images[rows["instances/image"][i]].path if "instances/image" in rows else ""
        yield image, *(rows["instances/boxes"][i].tolist() if "instances/boxes" in rows else [""] * 4)


def _encodings(store: Store) -> Rows:
    yield "name", *_numbered("e", store.shapes()["bags/encoding"][0][1])
    for index, name in enumerate(store.catalog.names):
        yield name, *store.column("bags/encoding", index)[0]


def _codes(store: Store) -> Rows:
    classes, weights, bias = store.catalog.classes, store.array("codes/weights"), store.array("codes/bias")
    each = len(weights) // len(classes)
    yield "class", "code", "bias", *_numbered("w", weights.shape[1])
    for i, row in enumerate(weights):
        yield classes[i // each], i % each, bias[i], *row


def _model(store: Store) -> Rows:
    """Each class's threshold, and its weights if the model is an SVM."""
    learnt, classes = store.header.learnt, store.catalog.classes
    thresholds = learnt.get("decision/thresholds", [""] * len(classes))
    weights = np.zeros((len(classes), 0))
    if "classifier/weights" in learnt:
        weights = np.column_stack([learnt["classifier/bias"], learnt["classifier/weights"]])
    yield "class", "threshold", *["bias", *_numbered("w", weights.shape[1])][: weights.shape[1]]
    for name, threshold, row in zip(classes, thresholds, weights, strict=True):
        yield name, threshold, *row
