"""`mmil dump`"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import compress, repeat
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from mmil.data.coco import ScoredBox, coco_of
from mmil.errors import InputError
from mmil.options import Help, stage
from mmil.stores.contents import Item
from mmil.stores.reading import Store

Rows = Iterator[Sequence[object]]
BOX = ("x0", "y0", "x1", "y1")


@stage
def dump(
    store: Annotated[Path, Help("Any store.")],
    *,
    table: Annotated[Literal["main", "bags", "skipped", "documents"], Help("Which table.")] = "main",
    format: Annotated[
        Literal["csv", "coco"], Help("coco: the boxes of pairs or regions, for labelling tools.")
    ] = "csv",
    least_score: Annotated[float, Help("Leave out pairs that score less.")] = 0,
) -> Rows | dict[str, Any]:
    """Print a store's main table as CSV.

    Example: mmil dump pairs.h5 --format coco --least-score 0.2 > pairs.json
    """
    with Store(store, *(("pairs", "regions") if format == "coco" else ())) as opened:
        if format == "coco":
            return coco_of(opened.catalog, _boxes(opened, least_score))
    return _rows(store, table, least_score)


def _rows(store: Path, table: str, least_score: float) -> Rows:
    main: dict[str, Callable[[Store], Rows]] = {
        "regions": _instances,
        "features": _instances,
        "codebook": _codes,
        "encodings": _encodings,
        "model": _model,
        "keywords": partial(_texts, columns={"keyword": "word", "weight": "weight"}),
        "corpus": partial(_texts, columns={"text": "text", "weight": "weight", "document": "document"}),
        "pairs": partial(_pairs, least_score=least_score),
        "documents": partial(_texts, columns={"keyword": "word", "documents": "documents"}),
        "sweep": _sweep,
        "bags": _bags,
        "table": _bags,  # the record beside a shard of predictions
        "skipped": _skipped,
    }
    with Store(store, *(["keywords"] if table == "documents" else [])) as opened:
        if (
            table in ("main", "documents")
            and opened.catalog.shard
            and not (opened.catalog.bags or "codes/weights" in opened.shapes())
        ):
            raise InputError(f"{store}: this shard is empty")
        yield from main[opened.kind if table == "main" else table](opened)


def _sweep(store: Store) -> Rows:
    columns = store.header.group("sweep")
    names = ["method", "words", *sorted(columns.keys() - {"method", "words"})]
    yield names
    yield from zip(*(columns[name] for name in names), strict=True)


def _texts(store: Store, columns: dict[str, str]) -> Rows:
    yield "name", *columns
    for index, name in enumerate(store.catalog.names):
        for row in zip(*(store.column(f"instances/{column}", index) for column in columns.values()), strict=True):
            yield name, *row


def _boxes(store: Store, least_score: float) -> Iterator[ScoredBox]:
    for index in range(len(store.catalog.bags)):
        rows = store.read(index).rows
        words, scores = rows.get("instances/word", repeat("region")), rows.get("instances/score", repeat(1.0))
        for image, box, word, score in zip(
            rows["instances/image"], rows["instances/boxes"], words, scores, strict=False
        ):
            if score >= least_score:
                yield ScoredBox(index, int(image), word, score, box.tolist())


def _pairs(store: Store, least_score: float) -> Rows:
    yield "name", "keyword", "score", *BOX
    for bag, _, word, score, box in _boxes(store, least_score):
        yield store.catalog.bags[bag].name, word, score, *box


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
    if "bags/cause" in store.shapes():  # bags that are there, but for which the web gave nothing or little
        yield from (row for row in zip(store.catalog.names, store.array("bags/cause"), strict=True) if row[1])


def _instances(store: Store) -> Rows:
    width = store.shapes()["instances/features"][0][1] if store.kind == "features" else 0
    yield "name", "image", *BOX, *_numbered("f", width)
    for item in map(store.read, range(len(store.catalog.bags))):
        features = item.rows["instances/features"] if width else repeat(())
        yield from ((item.bag.name, *place, *row) for place, row in zip(places(item), features, strict=False))


def places(item: Item) -> Rows:
    """Each instance's image and box, blank where it has none."""
    rows = item.rows
    blank = [""] * max(len(values) for name, values in rows.items() if name.startswith("instances/"))
    paths = [item.bag.images[i].path for i in rows["instances/image"].tolist()] if "instances/image" in rows else blank
    return zip(paths, *(rows["instances/boxes"].T.tolist() if "instances/boxes" in rows else [blank] * 4), strict=True)


def _encodings(store: Store) -> Rows:
    yield "name", *_numbered("e", store.shapes()["bags/encoding"][0][1])
    for index, name in enumerate(store.catalog.names):
        yield name, *store.column("bags/encoding", index)[0]


def _codes(store: Store) -> Rows:
    classes, weights, bias = (
        store.array("codes/classes").tolist(),
        store.array("codes/weights"),
        store.array("codes/bias"),
    )
    if "codes/gram" in store.shapes():  # centres, which belong to no class
        classes = [""]
    each = len(weights) // len(classes)
    yield "class", "code", "bias", *_numbered("w", weights.shape[1])
    for i, row in enumerate(weights):
        yield classes[i // each], i % each, bias[i], *row


def _model(store: Store) -> Rows:
    """Each class's threshold, and an SVM's weights or how well a tagger learnt it."""
    learnt, classes = store.header.learnt, store.catalog.classes
    if "nouns/ap" in learnt:
        yield "noun", "bags", "ap", "auroc", "threshold"
        yield from zip(
            classes,
            *(learnt[name] for name in ("nouns/bags", "nouns/ap", "nouns/auroc", "decision/thresholds")),
            strict=True,
        )
        return
    thresholds = learnt.get("decision/thresholds", [""] * len(classes))
    weights = np.zeros((len(classes), 0))
    if "classifier/weights" in learnt:
        weights = np.column_stack([learnt["classifier/bias"], learnt["classifier/weights"]])
    yield "class", "threshold", *["bias", *_numbered("w", weights.shape[1])][: weights.shape[1]]
    for name, threshold, row in zip(classes, thresholds, weights, strict=True):
        yield name, threshold, *row
