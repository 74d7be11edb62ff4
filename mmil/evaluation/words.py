"""Top-1 accuracy of keywords (image level) and of keyword-box pairs (patch level)."""

from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np

from mmil.data.tags import Truth
from mmil.evaluation.classification import interval
from mmil.geometry.boxes import iou
from mmil.keywords.nouns import lemma_of


class Pair(NamedTuple):
    word: str
    box: list[int] | None = None
    image: int = 0


def word_figures(truth: Truth, tops: dict[int, list[Pair]]) -> dict[str, Any]:
    """`tops` has each bag's best, or nothing, which is wrong.

    A word is right if it is one of the bag's tags or a synonym of one. A pair is right if its box also has
    IoU >= 0.5 with a box of that tag; bags with no true box are left out of that figure.
    """
    hits: dict[str, dict[int, bool]] = {"word_accuracy": {}, "pair_accuracy": {}}
    has_pairs = any(pair.box for pairs in tops.values() for pair in pairs)
    bags_of_tags = defaultdict(list)
    for index, pairs in tops.items():
        tags = truth.tags[index]
        named = [(tag, pair) for tag in tags for pair in pairs if pair.word in _names(tag, truth)]
        hits["word_accuracy"][index] = bool(named)
        if has_pairs and any(tags.values()):
            boxes = [(pair.box, box) for tag, pair in named for image, box in tags[tag] if image == pair.image]
            hits["pair_accuracy"][index] = any(iou(np.array([ours]), np.array([true])) >= 0.5 for ours, true in boxes)
        for tag in tags:
            bags_of_tags[tag].append(index)
    figures: dict[str, Any] = {
        "intervals": {},
        "classes": {tag: {"bags": len(bags_of_tags[tag])} for tag in sorted(bags_of_tags)},
    }
    for name, right in hits.items():
        if right:
            figures[name] = float(np.mean([*right.values()]))
            figures["intervals"][name] = interval(np.mean, np.array([*right.values()]))
            for tag, indices in bags_of_tags.items():
                values = [right[index] for index in indices if index in right]
                figures["classes"][tag] |= {name: float(np.mean(values))} if values else {}
    return figures


def _names(tag: str, truth: Truth) -> set[str]:
    words = {tag.lower(), *truth.synonyms.get(tag.lower(), ())}
    return words | {lemma_of(word) for word in words if word.endswith("s")}
