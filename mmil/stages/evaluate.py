"""`mmil evaluate`"""

from pathlib import Path
from typing import Annotated, Any, Unpack

import numpy as np

from mmil.data.corrections import read_corrections
from mmil.data.tags import Truth, read_truth
from mmil.data.truth import with_truth
from mmil.errors import InputError, some
from mmil.evaluation.localisation import first_matches, proposal_figures
from mmil.evaluation.scoring import has_true_objects, outcome_of, read_test_bags, with_true_objects
from mmil.evaluation.summary import merged
from mmil.evaluation.words import Pair, word_figures
from mmil.messages import log
from mmil.models.kinds import load
from mmil.models.options import MovedBackbone, refuse_options
from mmil.models.predictions import Predicted
from mmil.options import (
    Corrections,
    Device,
    Help,
    Jobs,
    Precision,
    Split,
    TrueMasks,
    TrueObjects,
    changed_options,
    stage,
)
from mmil.sources.correcting import correct, require_matches
from mmil.sources.keyword_options import KeywordOptions
from mmil.sources.selection import SplitTable, bags_to_score
from mmil.stores.contents import Source
from mmil.stores.history import History
from mmil.stores.reading import Store

_OVERLAPS = (0.5, 0.7)


@stage
def evaluate(
    stores: Annotated[
        list[Path], Help("Predictions, stores made as the model's were, or labelled images.", metavar="STORE...")
    ],
    *,
    model: Annotated[
        Path | None, Help("The model to score. Predictions, regions, keywords and pairs need none.")
    ] = None,
    split: Split = None,
    corrections: Corrections = None,
    include_seen: Annotated[bool, Help("Also score bags that the model, or a stage before it, was fitted on.")] = False,
    synonyms: Annotated[
        Path | None, Help("Words that count as naming each tag: JSON, or a table of tag and word.")
    ] = None,
    tags: Annotated[Path | None, Help("True tags to score words by: image, tag, and perhaps x0, y0, x1, y1.")] = None,
    truth: TrueObjects = None,
    truth_masks: TrueMasks = None,
    backbone: MovedBackbone = None,
    device: Device = "auto",
    precision: Precision = "auto",
    jobs: Jobs = None,
    **options: Unpack[KeywordOptions],
) -> dict[str, Any]:
    """Score a model or its predictions on the test bags, or regions, keywords or pairs against the truth.

    Example: mmil evaluate features.h5 --model model.h5
    """
    columns = options.get("columns")
    chosen = SplitTable(split, columns) if split else None
    of_words = {"synonyms": synonyms, "tags": tags}

    def scored(predictions: Source) -> dict[str, Any]:
        settings = predictions.header.recipe["predict"]
        if "keywords" not in settings:
            refuse_options(of_words, "scores words, and this model ranks none")
        items, counts = read_test_bags(predictions, chosen, include_seen, jobs)
        if truth or truth_masks:
            if not any("objects/class" in item.rows for item in items.values()):
                raise InputError(f"{predictions.path}: has no objects for --truth or --truth-masks to score")
            items = with_true_objects(items, with_truth(predictions.catalog, truth, truth_masks, columns))
        figures = counts | outcome_of(predictions, items).figures()
        if settings["use_labels"]:
            log.warning(f"{predictions.path}: was made with --use-labels, so its boxes had the true labels' help")
            figures["use_labels"] = True
        if synonyms or tags:
            tops = {i: [Pair(item.rows["bags/word"][0])] for i, item in items.items()}
            true_tags = read_truth(predictions.catalog, tags, synonyms, columns)
            figures = merged(figures, word_figures(true_tags, tops, predictions.catalog.bags))
        return figures

    if model:
        loaded = load(model, device=device, precision=precision, backbone=backbone)
        with loaded.inputs.opened(stores, options, jobs) as bags:
            locate = bool(truth or truth_masks) or has_true_objects(bags.catalog)
            rows = read_corrections(corrections) if corrections else None
            predicted = Predicted(loaded, bags, locate and loaded.can_locate(bags.header.kind), corrections=rows)
            if corrections and rows:
                require_matches(corrections, rows, predicted.catalog, bags.path)
            return scored(predicted)
    with Store(stores[0]) as store:
        if store.kind not in ("predictions", "regions", "keywords", "pairs"):
            raise InputError(f"{some(stores)}: scoring {store.kind} needs --model")
        if len(stores) > 1:
            raise InputError(f"{some(stores)}: without --model, stores are scored one at a time")
        changed = changed_options(
            {"backbone": backbone, "device": device, "precision": precision, **options}, [evaluate]
        )
        refuse_options({name: name != "columns" for name in changed}, "is for running a --model")
        if store.kind == "predictions":
            correct(store, corrections)
            return scored(store)
        store.catalog = with_truth(store.catalog, truth, None, columns)
        refuse_options({"truth_masks": truth_masks, "corrections": corrections}, f"does not apply to {store.kind}")
        if store.kind == "regions":
            refuse_options(of_words | {"include_seen": include_seen}, "does not apply to regions")
            return _recall(store, chosen)
        return _words(store, read_truth(store.catalog, tags, synonyms, columns), chosen, include_seen)


def _recall(store: Store, split: SplitTable | None) -> dict[str, Any]:
    has_truth = np.array(
        [any(not t.difficult for image in bag.images for t in image.objects) for bag in store.catalog.bags]
    )
    if not has_truth.any():
        raise InputError(f"{store.path}: has no true boxes to score against; give them by --truth")
    indices, counts = bags_to_score(store, has_truth, History(), split, include_seen=False)
    ranks, most = [], 0
    for bag, rows, _ in map(store.read, indices):
        ranks.append(np.array(first_matches(bag, rows["instances/boxes"], rows["instances/image"], _OVERLAPS)))
        most = max(most, int(np.bincount(rows["instances/image"]).max()))
    return counts | proposal_figures([store.catalog.bags[index] for index in indices], ranks, _OVERLAPS, most)


def _words(store: Store, truth: Truth, split: SplitTable | None, include_seen: bool) -> dict[str, Any]:
    indices, counts = bags_to_score(
        store, np.array([bool(tags) for tags in truth.tags]), store.header.history, split, include_seen
    )
    columns = ("word", "boxes", "image") if store.kind == "pairs" else ("word",)
    firsts = {i: [store.column(f"instances/{name}", i)[:1].tolist() for name in columns] for i in indices}
    tops = {i: [Pair(*row) for row in zip(*first, strict=True)] for i, first in firsts.items()}
    return counts | word_figures(truth, tops, store.catalog.bags)
