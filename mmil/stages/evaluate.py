"""`mmil evaluate`"""

from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mmil.data.tags import Truth, read_truth
from mmil.errors import InputError, some
from mmil.features.backbones.extractor import Hardware
from mmil.scoring.classification import interval
from mmil.scoring.localisation import first_matches, recall_figures
from mmil.scoring.outcome import merged
from mmil.scoring.words import Pair, word_figures
from mmil.stages.model import Model
from mmil.stages.parameters import Columns, Device, Help, Jobs, Precision, Split, stage
from mmil.stages.testing import bags_to_score, outcome_of, scored_test_bags
from mmil.stages.where import Cache, HostRate, Index, KeywordSource, MaxCalls, Where
from mmil.stores.contents import History
from mmil.stores.reading import Store
from mmil.web.names import HOST_RATE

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
    cache: Cache = None,
    max_calls: MaxCalls = None,
    host_rate: HostRate = HOST_RATE,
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
    loaded = Model.read(model, Hardware(device, precision))
    items, counts, opened = scored_test_bags(
        loaded, stores, split, include_seen, Where(source, index, cache, max_calls, host_rate), jobs
    )
    figures = counts | outcome_of(loaded, opened, items).figures()
    if "crawl-keywords" in loaded.recipe and (synonyms or tags):
        tops = {i: [Pair(item.rows["bags/word"][0])] for i, item in items.items()}
        figures = merged(figures, word_figures(read_truth(opened.catalog, tags, synonyms), tops))
    return figures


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
