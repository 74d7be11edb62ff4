"""A bag's pairs: each keyword that names a class, with every object found of that class."""

from dataclasses import replace

import numpy as np

from mmil.geometry.boxes import iou
from mmil.geometry.masks import Objects
from mmil.keywords.synonyms import are_synonyms
from mmil.models.model import Model
from mmil.models.tagger import Tagger
from mmil.models.words import rank_words
from mmil.stores.contents import Arrays, Item

VERSION = 4  # raise it with any change to the pairs that a model gives
_SAME_OBJECT = 0.6  # the IoU from which two words are taken to box one object


def pair_rows(item: Item, model: Model) -> Arrays:
    """Best first, from the model's `prediction_rows`. The best word gets its best object, believed or not."""
    objects, words = Objects.from_rows(item.rows), item.rows["keywords/word"]
    names = model.word_classes(words, names_only=True) * _box_merit(item, model)
    ranked = rank_words(names, item.rows["bags/scores"], item.rows["keywords/weight"])
    pairs: list[tuple[float, int, int]] = []  # score, keyword, object
    for keyword, c, score in ranked:
        own = np.flatnonzero(objects.classes == c)
        if score <= 0 or not len(own):
            continue
        shares = objects.scores[own] / max(objects.scores[own].max(), 1e-30)
        kept = objects.believed[own] | ((np.arange(len(own)) == shares.argmax()) & (not pairs))
        if pairs and kept.any():
            synonyms = are_synonyms(words.tolist(), item.rows["keywords/vector"], keyword)
            kept &= ~_is_among(objects, own, [row for _, other, row in pairs if not synonyms[other]])
        pairs += [(score * share, keyword, row) for share, row in zip(shares[kept], own[kept], strict=True)]
    scores, keywords, rows = np.reshape(sorted(pairs, key=lambda pair: -pair[0]), (-1, 3)).T
    found = replace(objects.take(rows.astype(int)), scores=scores).rows()
    columns = {
        f"instances/{name}": found[f"objects/{name}"] for name in ("score", "boxes", "image", "mask", "mask_size")
    }
    return {"instances/word": words[keywords.astype(int)]} | columns


def _is_among(objects: Objects, rows: np.ndarray, taken: list[int]) -> np.ndarray:
    """Which of these rows show an object that is `taken`, as "camera" does where a cat looks into one."""
    overlapping = iou(objects.boxes[rows], objects.boxes[taken]) >= _SAME_OBJECT
    return np.asarray((overlapping & (objects.image[rows, None] == objects.image[taken])).any(axis=1))


def _box_merit(item: Item, model: Model) -> np.ndarray:
    """From 0 to 1 for each class: tiny boxes are often wrong, and a noun seen all along the border is scenery."""
    rows, sizes = item.rows, np.array([image.size for image in item.bag.images])
    boxes = rows["bags/boxes"][0]
    areas = ((boxes[:, 2:] - boxes[:, :2]) / sizes[rows["bags/image"][0]]).prod(axis=1)
    # A tagger's small box is often a mere part, as what tells "woman" from "man" is seldom the whole person.
    merit = np.minimum(1, areas / 0.4) ** (0.4 if isinstance(model, Tagger) else 0.1)
    regions, evidence = rows["instances/boxes"], rows["instances/scores"]
    on_border = (regions[:, :2] == 0).any(axis=1) | (regions[:, 2:] == sizes[rows["instances/image"]]).any(axis=1)
    if isinstance(model, Tagger) and 0 < on_border.sum() < len(regions):
        contrast = np.maximum(0.1, evidence.max(axis=0) - evidence[on_border].mean(axis=0))
        merit *= np.sqrt(np.minimum(1, contrast / 30))
    return merit
