"""Choose the bags that a model may be scored on, and score them."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mmil.engine.per_bag import each_bag, require_some
from mmil.errors import InputError, some
from mmil.evaluation.outcome import Outcome
from mmil.messages import log
from mmil.models.model import Model
from mmil.models.words import ranked_words
from mmil.sources.keyword_options import KeywordOptions
from mmil.sources.selection import SplitTable, bags_to_score
from mmil.stores.contents import Arrays, Item, Source, stacked


def scored_test_bags(
    model: Model,
    stores: list[Path],
    split: SplitTable | None,
    include_seen: bool,
    options: KeywordOptions,
    jobs: int | None,
) -> tuple[dict[int, Item], dict[str, Any], Source]:
    """The test bags with their scores, and their boxes where there are true ones; the counts; and their source."""
    with model.opened(stores, options, jobs) as source:
        indices, counts = bags_to_score(source, source.catalog.labelled, model.header.history, split, include_seen)
        items, skipped = scored_bags(model, source, indices, jobs)
    return items, counts | {"bags": len(items), "skipped": skipped}, source


def scored_bags(model: Model, source: Source, indices: list[int], jobs: int | None) -> tuple[dict[int, Item], int]:
    """Those that could be read, by index, and the number of skipped files."""
    has_truth = any(image.objects for index in indices for image in source.catalog.bags[index].images)
    scored = model.scored(source, locate=has_truth and model.can_locate(source.header.kind))
    items = {
        index: item._replace(rows=_of_the_bag(item, model))
        for index, item in each_bag(scored, indices, jobs, "scoring")
    }
    skipped = [*source.catalog.skipped, *(entry for item in items.values() for entry in item.skipped)]
    items = {index: item for index, item in items.items() if item.rows}
    require_some(source.path, replace(source.catalog.take(list(items)), skipped=skipped))
    return items, len(skipped)


def _of_the_bag(item: Item, model: Model) -> Arrays:
    """Only what is scored, since the rows of all test bags are held at once."""
    rows = {name: values for name, values in item.rows.items() if name.startswith("bags/")}
    if "keywords/word" in item.rows:
        best = [
            item.rows["keywords/word"][keyword] for keyword, _, _ in ranked_words(item, model.classes, model.learnt)[:1]
        ]
        rows["bags/word"] = np.array(best or [""], object)
    return rows


def outcome_of(model: Model, source: Source, items: dict[int, Item], classes: list[str] | None = None) -> Outcome:
    """In the order of `classes`; by default the model's, and then any other that the test bags hold."""
    catalog, known = source.catalog, {*model.classes, model.negative_label}
    labels = dict(zip(catalog.classes, catalog.labels[list(items)].T, strict=True))
    if known.isdisjoint(labels):
        raise InputError(
            f"{source.path}: has the classes {some(catalog.classes)}, but {model.path} {some(model.classes)}"
        )
    if unknown := [name for name, column in labels.items() if name not in known and column.max() > 0]:
        log.warning(f"{model.path}: does not know {some(unknown)}, so those bags count as mistakes")
    classes = classes or [*model.classes, *unknown]
    rows = stacked([item.rows for item in items.values()])
    said = {name: rows[f"bags/{name}"] for name in ("scores", "boxes", "image") if f"bags/{name}" in rows}
    said["decided"] = model.decide(said["scores"])
    order = [model.classes.index(name) if name in model.classes else -1 for name in classes]  # -1: a column of zeros
    columns = {
        name: np.concatenate([each, np.zeros_like(each[:, :1])], axis=1)[:, order] for name, each in said.items()
    }
    columns["labels"] = np.column_stack([labels.get(name, np.full(len(items), -1, np.int8)) for name in classes])
    return Outcome([item.bag for item in items.values()], classes, model.negative_label, columns)
