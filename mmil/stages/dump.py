"""`mmil dump`"""

from collections.abc import Callable
from functools import partial
from itertools import repeat
from operator import add
from pathlib import Path
from typing import Annotated, Any, Literal

from mmil.data.corrections import NO_CLASS
from mmil.errors import InputError
from mmil.evaluation.suspects import suspects
from mmil.evaluation.uncertain import uncertain
from mmil.exports import coco
from mmil.exports.findings import Findings
from mmil.features.backbones.extractor import Hardware
from mmil.messages import count, log
from mmil.models.kinds import model_in
from mmil.options import Help, stage
from mmil.reports.tables import BOX, OBJECT_COLUMNS, Rows, instance_places, object_rows, prediction_row, score_columns
from mmil.stores.kinds import KINDS
from mmil.stores.predictions import label_names, model_classes, read_predictions, strangest_first, unfamiliar_bags
from mmil.stores.reading import Store

_BY_SCORE = ("pairs", "objects")  # the tables that --least-score applies to
# The tables that only one kind of store has.
_TABLE_OF = {"documents": "keywords"} | dict.fromkeys(("objects", "unfamiliar", "suspects", "uncertain"), "predictions")


@stage
def dump(
    store: Annotated[Path, Help("Any store.")],
    *,
    table: Annotated[
        Literal["main", "bags", "skipped", "documents", "objects", "unfamiliar", "suspects", "uncertain"],
        Help("Which table. suspects: labels that may be wrong. uncertain: what to label next."),
    ] = "main",
    format: Annotated[Literal["csv", "coco"], Help("coco: pairs or regions, as `mmil export` writes them.")] = "csv",
    least_score: Annotated[
        float | None,
        Help("Give the pairs or objects that score at least this. Default: all pairs; the objects that are believed."),
    ] = None,
) -> Rows | dict[str, Any]:
    """Print a store's main table as CSV.

    Example: mmil dump predictions.h5 --table objects > objects.csv
    """
    if format == "coco" and table != "main":
        raise InputError("--format coco gives a store's boxes, not a table; leave --table out")
    kinds = ("pairs", "regions") if format == "coco" else (_TABLE_OF[table],) if table in _TABLE_OF else ()
    with Store(store, *kinds, shard_ok=True) as opened:
        name = KINDS[opened.kind].main_table if table == "main" else table
        if least_score is not None and name not in _BY_SCORE:
            raise InputError(f"--least-score is for pairs and for --table objects, and this table holds {name}")
        if table == "unfamiliar" and unfamiliar_bags(opened) is None:
            raise InputError(f"{store}: its model keeps no training examples to tell unfamiliar bags by")
        if table == "suspects" and not opened.catalog.labelled.any():
            raise InputError(f"{store}: no bag has a label to doubt; --table uncertain ranks those to label")
        if format == "coco":
            content = coco.data_set(Findings(opened, {"least_score": least_score}))
            return content | {key: list(content[key]) for key in ("images", "annotations")}
        empty = opened.catalog.shard and not (opened.catalog.bags or "codes/weights" in opened.shapes())
        if empty and table not in ("bags", "skipped"):
            raise InputError(f"{store}: this shard is empty")
    return _rows(store, name, least_score)


def _rows(store: Path, table: str, least_score: float | None) -> Rows:
    tables: dict[str, Callable[[Store], Rows]] = {
        "instances": _instances,
        "codes": _codes,
        "encodings": _encodings,
        "model": _model,
        "predictions": _predictions,
        "objects": partial(_objects, least_score=least_score),
        "unfamiliar": _unfamiliar,
        "suspects": _suspects,
        "uncertain": _uncertain,
        "keywords": partial(_texts, columns={"keyword": "word", "weight": "weight"}),
        "corpus": partial(_texts, columns={"text": "text", "weight": "weight", "document": "document"}),
        "pairs": partial(_pairs, least_score=least_score or 0),
        "documents": partial(_texts, columns={"keyword": "word", "documents": "documents"}),
        "sweep": _sweep,
        "bags": _bags,
        "skipped": _skipped,
    }
    with Store(store, shard_ok=True) as opened:
        yield from tables[table](opened)


def _predictions(store: Store) -> Rows:
    yield "name", "label", *score_columns(model_classes(store))
    yield from map(prediction_row, read_predictions(store))
    if strange := strangest_first(store):
        log.info(f"{store.path}: {count(len(strange), 'unfamiliar bag')}, which --table unfamiliar lists")


def _suspects(store: Store) -> Rows:
    catalog, found = store.catalog, suspects(store)
    held_out, trained = store.array("bags/held_out"), store.header.history.digests
    if seen := sum(catalog.bags[each.index].digest in trained and not held_out[each.index] for each in found):
        log.warning(
            f"{store.path}: {count(seen, 'bag')} scored by a fit that learnt their labels, which hides mistakes; "
            "`cross-validate --predictions` scores every bag by a fit that did not"
        )
    if pairs := [(each.index, each.twin) for each in found if each.twin is not None]:
        first = " and ".join(catalog.bags[index].name for index in pairs[0])
        log.info(f"{store.path}: near-copies disagree on the labels of {count(len(pairs), 'bag')}, such as {first}")
    yield "name", "label", "suggested", "score"
    for index, suggested, score, _ in found:
        label = ";".join(label_names(catalog.labels[index] > 0, catalog)) or NO_CLASS
        yield catalog.bags[index].name, label, suggested, float(f"{score:.6g}")


def _uncertain(store: Store) -> Rows:
    if not (found := uncertain(store)):
        log.info(f"{store.path}: every bag has a label already")
    yield "name", "suggested", "reason", "score"
    for index, suggested, reason, score in found:
        yield store.catalog.bags[index].name, suggested, reason, float(f"{score:.6g}")


def _objects(store: Store, least_score: float | None) -> Rows:
    yield OBJECT_COLUMNS
    for prediction in read_predictions(store):
        yield from object_rows(prediction, store.catalog.classes, least_score)


def _unfamiliar(store: Store) -> Rows:
    """The bags that are unlike any in training, the strangest first."""
    novelty, predicted, names = store.array("bags/novelty"), store.array("bags/predicted"), store.catalog.names
    yield "name", "label", "novelty"
    for index in strangest_first(store):
        yield names[index], ";".join(label_names(predicted[index], store.catalog)), novelty[index]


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


def _pairs(store: Store, least_score: float) -> Rows:
    yield "name", "keyword", "score", *BOX
    for index, name in enumerate(store.catalog.names):
        words, scores, boxes = (store.column(f"instances/{column}", index) for column in ("word", "score", "boxes"))
        for word, score, box in zip(words, scores, boxes.tolist(), strict=True):
            if score >= least_score:
                yield name, word, score, *box


def _numbered(prefix: str, count: int) -> list[str]:
    return [f"{prefix}{i}" for i in range(count)]


def _bags(store: Store) -> Rows:
    catalog = store.catalog
    yield "name", "label", "group", "split", "images", "digest"
    for bag, labels in zip(catalog.bags, catalog.labels, strict=True):
        label = ";".join(label_names(labels > 0, catalog)) if labels.any() else ""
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
        rows = map(add, repeat((item.bag.name,)), instance_places(item))
        yield from map(add, rows, map(tuple, item.rows["instances/features"]), strict=True) if width else rows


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
    columns = model_in(store, Hardware()).describe()
    yield tuple(columns)
    yield from zip(*columns.values(), strict=True)
