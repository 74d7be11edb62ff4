"""`mmil evaluate`"""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mmil.data.tags import Truth, read_truth
from mmil.errors import InputError, some
from mmil.features.backbones.extractor import Hardware
from mmil.messages import count, log
from mmil.scoring.classification import interval
from mmil.scoring.localisation import first_matches, recall_figures
from mmil.scoring.outcome import Outcome, merged
from mmil.scoring.words import Pair, word_figures
from mmil.stages.keyword_sources import Where
from mmil.stages.model import Model
from mmil.stages.parameters import Columns, Device, Help, Index, Jobs, KeywordSource, Precision, Split, stage
from mmil.stages.per_bag import each_bag, require_some
from mmil.stages.selection import parts_of
from mmil.stages.words import ranked_words
from mmil.stores.contents import Arrays, History, Item, Source, stacked
from mmil.stores.reading import Store

_OVERLAPS = (0.5, 0.7)


@stage
def evaluate(
    stores: Annotated[list[Path], Help("Stores made as the model's were, or labelled images.", metavar="STORE...")],
    *,
    model: Annotated[Path | None, Help("The model to score. Regions, keywords and pairs need none.")] = None,
    split: Split = None,
    include_seen: Annotated[bool, Help("Also score bags that the model, or a stage before it, was fitted on.")] = False,
    synonyms: Annotated[
        Path | None, Help("Words that count as naming each tag: JSON, or a table of tag and word.")
    ] = None,
    tags: Annotated[Path | None, Help("True tags to score words by: image, tag, and perhaps x0, y0, x1, y1.")] = None,
    source: KeywordSource = None,
    index: Index = None,
    device: Device = "auto",
    precision: Precision = "auto",
    columns: Columns = None,
    jobs: Jobs = None,
) -> dict[str, Any]:
    """Score a model on the test bags, or regions, keywords or pairs against the truth.

    Example: mmil evaluate features.h5 --model model.h5
    """
    if model is None:
        with Store(stores[0]) as store:
            if store.kind not in ("regions", "keywords", "pairs") or len(stores) > 1:
                raise InputError(f"{some(stores)}: scoring {store.kind} needs --model")
            if store.kind == "regions":
                return _recall(store, split)
            return _words(store, read_truth(store.catalog, tags, synonyms), split, include_seen)
    loaded = Model.read(model)
    hardware = Hardware(device, precision)
    items, counts, opened = scored_test_bags(loaded, stores, split, include_seen, Where(source, index), hardware, jobs)
    figures = counts | outcome_of(loaded, opened, items).figures()
    if "crawl-keywords" in loaded.recipe and (synonyms or tags):
        tops = {i: [Pair(item.rows["bags/word"][0])] for i, item in items.items()}
        figures = merged(figures, word_figures(read_truth(opened.catalog, tags, synonyms), tops))
    return figures


def scored_test_bags(
    model: Model,
    stores: list[Path],
    split: Path | None,
    include_seen: bool,
    where: Where,
    hardware: Hardware,
    jobs: int | None,
) -> tuple[dict[int, Item], dict[str, Any], Source]:
    """The test bags with their scores, and their boxes where there are true ones; the counts; and their source."""
    with model.opened(stores, where, hardware, jobs) as source:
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
    require_some(source, len(items), skipped)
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


def _recall(store: Store, split: Path | None) -> dict[str, Any]:
    has_truth = np.array(
        [any(not t.difficult for image in bag.images for t in image.objects) for bag in store.catalog.bags]
    )
    if not has_truth.any():
        raise InputError(f"{store.path}: has no true boxes to score against; those come from VOC folders and COCO JSON")
    indices, counts = bags_to_score(store, has_truth, History(), split, include_seen=False)
    ranks, most = [], 0
    for bag, rows, _ in map(store.read, indices):
        ranks.append(np.array(first_matches(bag, rows["instances/boxes"], rows["instances/image"], _OVERLAPS)))
        most = max(most, int(np.bincount(rows["instances/image"]).max()))
    intervals = {}
    for i, overlap in enumerate(_OVERLAPS):  # of the recall of all boxes
        found = np.array([(np.isfinite(each[:, i]).sum(), len(each)) for each in ranks])
        intervals[str(overlap)] = interval(lambda rows: rows[:, 0].sum() / rows[:, 1].sum(), found)
    recall = recall_figures(np.concatenate(ranks), _OVERLAPS, most)
    return counts | {"objects": sum(map(len, ranks)), "recall_by_boxes": recall, "intervals": intervals}


def _words(store: Store, truth: Truth, split: Path | None, include_seen: bool) -> dict[str, Any]:
    indices, counts = bags_to_score(
        store, np.array([bool(tags) for tags in truth.tags]), store.header.history, split, include_seen
    )
    columns = ("word", "boxes", "image") if store.kind == "pairs" else ("word",)
    firsts = {i: [store.column(f"instances/{name}", i)[:1].tolist() for name in columns] for i in indices}
    return counts | word_figures(
        truth, {i: [Pair(*row) for row in zip(*first, strict=True)] for i, first in firsts.items()}
    )
