"""`mmil evaluate`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mmil.errors import InputError, some
from mmil.features.backbones.extractor import Hardware
from mmil.messages import count, log
from mmil.scoring.classification import classification_figures
from mmil.scoring.localisation import box_figures, first_matches, recall_figures
from mmil.stages.model import Model
from mmil.stages.parameters import Device, Help, Jobs, Precision, Split, stage
from mmil.stages.per_bag import each_bag, require_some
from mmil.stages.selection import parts_of
from mmil.stores.contents import History, Item, Source, stacked
from mmil.stores.reading import Store

_OVERLAPS = (0.5, 0.7)


@stage
def evaluate(
    stores: Annotated[list[Path], Help("Stores made as the model's were, or labelled images.", metavar="STORE...")],
    *,
    model: Annotated[Path | None, Help("The model to score. Without one, regions are scored by recall.")] = None,
    split: Split = None,
    include_seen: Annotated[bool, Help("Also score bags that the model, or a stage before it, was fitted on.")] = False,
    device: Device = "auto",
    precision: Precision = "auto",
    jobs: Jobs = None,
) -> dict[str, Any]:
    """Score a model on the test bags, or proposals against true boxes.

    Example: mmil evaluate features.h5 --model model.h5
    """
    if model is None:
        with Store(stores[0]) as store:
            if store.kind != "regions" or len(stores) > 1:
                raise InputError(f"{store.path}: scoring {store.kind} needs --model")
            return _recall(store, split)
    loaded = Model(model)
    items, counts, source = scored_test_bags(loaded, stores, split, include_seen, Hardware(device, precision), jobs)
    return counts | model_figures(loaded, source, items)


def scored_test_bags(
    model: Model, stores: list[Path], split: Path | None, include_seen: bool, hardware: Hardware, jobs: int | None
) -> tuple[dict[int, Item], dict[str, Any], Source]:
    """The test bags with their scores, and their boxes where there are true ones; the counts; and their source."""
    with model.opened(stores) as source:
        indices, counts = bags_to_score(source, source.catalog.labelled, model.header.history, split, include_seen)
        has_truth = any(image.objects for index in indices for image in source.catalog.bags[index].images)
        scored = model.scored(source, hardware, locate=has_truth and model.can_locate(source.header.kind))
        items = {
            index: item._replace(rows={name: rows for name, rows in item.rows.items() if name.startswith("bags/")})
            for index, item in each_bag(scored, indices, jobs, "scoring")
        }
    skipped = [*source.catalog.skipped, *(entry for item in items.values() for entry in item.skipped)]
    items = {index: item for index, item in items.items() if item.rows}
    require_some(source, len(items), skipped)
    return items, counts | {"bags": len(items), "skipped": len(skipped)}, source


def model_figures(model: Model, source: Source, items: dict[int, Item]) -> dict[str, Any]:
    rows = stacked([item.rows for item in items.values()])
    classes, labels = aligned_labels(source, list(items), model)
    unknown = ((0, 0), (0, len(classes) - len(model.classes)))  # classes that the model can never choose
    decided, scores = np.pad(model.decide(rows["bags/scores"]), unknown), np.pad(rows["bags/scores"], unknown)
    figures = classification_figures(scores, decided, labels, classes, model.negative_label)
    if "bags/boxes" in rows:
        located = box_figures(
            [item.bag for item in items.values()], rows["bags/boxes"], rows["bags/image"], model.classes
        )
        figures["intervals"] |= located.pop("intervals")
        for name, each in located.pop("classes").items():
            figures["classes"][name] |= each
        figures = located | figures
    return figures


def bags_to_score(
    source: Source, scorable: np.ndarray, history: History, split: Path | None, include_seen: bool
) -> tuple[list[int], dict[str, Any]]:
    """Which of the `scorable` bags to score, given what a fit saw, and the counts that go with every result."""
    bags = [source.identify(index) for index in range(len(scorable))]
    parts = parts_of(replace(source.catalog, bags=bags), source.path, split, history, source.header.history)
    tests = np.flatnonzero(scorable if parts is None else scorable & (parts == "test")).tolist()
    if not tests:
        raise InputError(
            f"{source.path}: no labelled test bag to score; give a --split that has some, or use `predict`"
        )
    unseen = [index for index in tests if not history.saw(bags[index])]
    if not unseen and not include_seen:
        raise InputError(
            f"{source.path}: the model was fitted on all {count(len(tests), 'bag')} to score, or their groups; "
            "hold some out with `mmil split` and fit again, or pass --include-seen"
        )
    chosen, seen = tests if include_seen else unseen, len(tests) - len(unseen)
    return chosen, {
        "bags": len(chosen),
        "seen": seen,
        "include_seen": include_seen,
        "skipped": len(source.catalog.skipped),
    }


def aligned_labels(source: Source, indices: list[int], model: Model) -> tuple[list[str], np.ndarray]:
    """Labels for the model's classes, and then for any other class that the test bags hold."""
    catalog, known = source.catalog, {*model.classes, model.negative_label}
    columns = dict(zip(catalog.classes, catalog.labels[indices].T, strict=True))
    if known.isdisjoint(columns):
        raise InputError(
            f"{source.path}: has the classes {some(catalog.classes)}, but {model.path} {some(model.classes)}"
        )
    unknown = [name for name, column in columns.items() if name not in known and column.max() > 0]
    if unknown:
        log.warning(f"{model.path}: does not know {some(unknown)}, so those bags count as mistakes")
    classes = [*model.classes, *unknown]
    return classes, np.column_stack([columns.get(name, np.full(len(indices), -1, np.int8)) for name in classes])


def _recall(store: Store, split: Path | None) -> dict[str, Any]:
    has_truth = np.array(
        [any(not t.difficult for image in bag.images for t in image.objects) for bag in store.catalog.bags]
    )
    if not has_truth.any():
        raise InputError(f"{store.path}: has no true boxes to score against; those come from VOC folders and COCO JSON")
    indices, counts = bags_to_score(store, has_truth, History(), split, include_seen=False)
    ranks, most = [], 0
    for bag, rows, _ in map(store.read, indices):
        ranks += first_matches(bag, rows["instances/boxes"], rows["instances/image"], _OVERLAPS)
        most = max(most, int(np.bincount(rows["instances/image"]).max()))
    return counts | {"objects": len(ranks), "recall_by_boxes": recall_figures(np.array(ranks), _OVERLAPS, most)}
