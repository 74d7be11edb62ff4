"""Top-1 accuracy of keywords (image level) and of keyword-box pairs (patch level)."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from mmil.data.catalog import Bag
from mmil.data.tags import Truth
from mmil.evaluation.localisation import fixed_guesses
from mmil.evaluation.summary import summary, units_of
from mmil.geometry.boxes import iou
from mmil.keywords.nouns import lemma_of, spelling_of
from mmil.metrics.intervals import Figure


class Pair(NamedTuple):
    """A bag's top word, with its box and that box's image if it has one."""

    word: str
    box: list[int] | None = None
    image: int = 0


def word_figures(truth: Truth, tops: dict[int, list[Pair]], bags: Sequence[Bag]) -> dict[str, Any]:
    """`tops` has each bag's best, or nothing, which is wrong. `truth` and `bags` are those of the whole catalog.

    A word is right if it is one of the bag's tags or a synonym of one. A pair is right if its box also has
    IoU >= 0.5 with a box of that tag; bags with no true box are left out of that figure. The guess to beat is the
    commonest tag, with a fixed box.
    """
    tags, scored = [truth.tags[index] for index in tops], [bags[index] for index in tops]
    has_pairs = any(pair.box for pairs in tops.values() for pair in pairs)
    trials = np.array([(True, has_pairs and any(its_tags.values())) for its_tags in tags])
    hits = _hits(truth, tops)
    commonest = [tag.lower() for tag, _ in Counter(tag for its_tags in tags for tag in its_tags).most_common(1)]
    guesses = [
        _hits(truth, {index: [Pair(word, box) for word in commonest] for index, box in zip(tops, boxes, strict=True)})
        for boxes in zip(
            *(fixed_guesses(bag.images[0].size if bag.images else (0, 0)).tolist() for bag in scored), strict=True
        )
    ]
    rows = defaultdict(list)
    for row, its_tags in enumerate(tags):
        for tag in its_tags:
            rows[tag].append(row)
    classes: dict[str, dict[str, float]] = {tag: {"bags": len(rows[tag])} for tag in sorted(rows)}
    figures, chance = {}, {}
    for i, name in enumerate(("word_accuracy", "pair_accuracy")):
        figures[name] = Figure.of_rates(hits[:, i], trials[:, i])
        chance[name] = max(Figure.of_rates(guess[:, i], trials[:, i]).value for guess in guesses)
        for tag, its_rows in rows.items():
            if size := trials[its_rows, i].sum():
                classes[tag][name] = float(hits[its_rows, i].sum() / size)
    return summary(figures, chance, units_of(scored)) | {"classes": classes}


def _hits(truth: Truth, tops: dict[int, list[Pair]]) -> np.ndarray:
    """(B, 2) bool: whether each bag's word is right, and whether its box is too."""
    hits = []
    for index, pairs in tops.items():
        tags = truth.tags[index]
        named = [(tag, pair) for tag in tags for pair in pairs if spelling_of(pair.word) in _names(tag, truth)]
        boxes = [(pair.box, box) for tag, pair in named for image, box in tags[tag] if pair.box and image == pair.image]
        hits.append((bool(named), any(iou(np.array([ours]), np.array([true])) >= 0.5 for ours, true in boxes)))
    return np.array(hits)


def _names(tag: str, truth: Truth) -> set[str]:
    words = {tag.lower(), *truth.synonyms.get(tag.lower(), ())}
    return {*map(spelling_of, words | {lemma_of(word) for word in words if word.endswith("s")})}
