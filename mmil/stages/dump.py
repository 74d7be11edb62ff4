"""`mmil dump`"""

from collections.abc import Iterator, Sequence
from itertools import compress
from pathlib import Path
from typing import Annotated, Literal

from mmil.stages.parameters import Help, stage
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
    for index in range(len(store.catalog.bags)):
        bag, rows, _ = store.read(index)
        for i, box in enumerate(rows["instances/boxes"].tolist()):
            yield (
                bag.name,
                bag.images[rows["instances/image"][i]].path,
                *box,
                *(rows["instances/features"][i] if width else ()),
            )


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
    weights, bias = store.array("classifier/weights"), store.array("classifier/bias")
    yield "class", "bias", *_numbered("w", weights.shape[1])
    for i, name in enumerate(store.catalog.classes):
        yield name, bias[i], *weights[i]
