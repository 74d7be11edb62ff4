"""`mmil evaluate`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mmil.errors import InputError, some
from mmil.messages import count, log
from mmil.scoring.classification import classification_figures
from mmil.stages.model import Model
from mmil.stages.parameters import Help, Jobs, Split, stage
from mmil.stages.per_bag import each_bag, require_some
from mmil.stages.selection import parts_of
from mmil.stores.contents import Source


@stage
def evaluate(
    stores: Annotated[list[Path], Help("A store made as the model's was, or labelled images.", metavar="STORE...")],
    *,
    model: Annotated[Path, Help("A model from `train-classifier` or `run`.")],
    split: Split = None,
    include_seen: Annotated[bool, Help("Also score bags that the model, or a stage before it, was fitted on.")] = False,
    jobs: Jobs = None,
) -> dict[str, Any]:
    """Score a model on the test bags.

    Example: mmil evaluate encodings.h5 --model model.h5
    """
    loaded = Model(model)
    with loaded.scoring(stores) as source:
        indices, seen = _test_bags(source, loaded, split, include_seen)
        items = dict(each_bag(source, indices, jobs, "scoring"))
    skipped = [*source.catalog.skipped, *(entry for item in items.values() for entry in item.skipped)]
    items = {index: item for index, item in items.items() if item.rows}
    require_some(source, len(items), skipped)
    scores = np.concatenate([item.rows["bags/scores"] for item in items.values()])
    classes, labels = _aligned_labels(source, list(items), loaded)
    unknown = ((0, 0), (0, len(classes) - len(loaded.classes)))  # classes that the model can never choose
    decided, scores = np.pad(loaded.decide(scores), unknown), np.pad(scores, unknown)
    counts = {"bags": len(items), "seen": seen, "include_seen": include_seen, "skipped": len(skipped)}
    return counts | classification_figures(scores, decided, labels, classes, loaded.negative_label)


def _test_bags(source: Source, model: Model, split: Path | None, include_seen: bool) -> tuple[list[int], int]:
    """The bags to score, and how many test bags the model has seen."""
    history, labelled = model.header.history, source.catalog.labelled
    bags = [source.identify(index) for index in range(len(labelled))]
    parts = parts_of(replace(source.catalog, bags=bags), source.path, split, history, source.header.history)
    tests = np.flatnonzero(labelled if parts is None else labelled & (parts == "test")).tolist()
    if not tests:
        raise InputError(
            f"{source.path}: no labelled test bag to score; give a --split that has some, or use `predict`"
        )
    unseen = [index for index in tests if not history.saw(bags[index])]
    if not unseen and not include_seen:
        raise InputError(
            f"{source.path}: {model.path} was fitted on all {count(len(tests), 'bag')} to score, or their groups; "
            "hold some out with `mmil split` and fit again, or pass --include-seen"
        )
    return tests if include_seen else unseen, len(tests) - len(unseen)


def _aligned_labels(source: Source, indices: list[int], model: Model) -> tuple[list[str], np.ndarray]:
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
