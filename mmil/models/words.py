"""Rank a bag's keywords by a model: a word is as good as the class that it names is likely."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from mmil.sources.joining import WithKeywords
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays, Item

_MOST_WORDS = 20_000


def word_arrays(source: WithKeywords, training: Training) -> Arrays:
    """How each keyword's weight correlates with each class, over the training bags."""
    bags = [source.keywords_of(index) for index in training.indices]
    words = sorted(
        word for word, _ in Counter(w for bag in bags for w in bag["keywords/word"]).most_common(_MOST_WORDS)
    )
    row_of, present = {word: row for row, word in enumerate(words)}, training.catalog.labels > 0
    centred = (present - present.mean(axis=0)) / present.std(axis=0)
    products, sums, squares = np.zeros((len(words), present.shape[1])), np.zeros(len(words)), np.zeros(len(words))
    for bag, label in zip(bags, centred, strict=True):
        for word, weight in zip(bag["keywords/word"], bag["keywords/weight"].tolist(), strict=True):
            if (row := row_of.get(word)) is not None:
                products[row] += weight * label
                sums[row] += weight
                squares[row] += weight**2
    deviations = np.sqrt(np.maximum(squares / len(bags) - (sums / len(bags)) ** 2, 1e-12))
    return {
        "words/word": np.array(words, object),
        "words/correlation": (products / len(bags) / deviations[:, None]).astype(np.float32),
    }


def ranked_words(
    item: Item, classes: Sequence[str], learnt: Arrays, prior: np.ndarray | float = 1
) -> list[tuple[int, int, float]]:
    """(keyword, class, score) by their indices, best first, for a scored bag. `prior` weighs classes."""
    words, weights = item.rows["keywords/word"], item.rows["keywords/weight"]
    names = np.zeros((len(words), len(classes)))
    if "nouns/ap" in learnt:
        names = (words[:, None] == np.array(classes, object)) * learnt["nouns/ap"]
    elif len(known := learnt["words/word"]):
        rows = np.minimum(np.searchsorted(known, words), len(known) - 1)
        names = np.maximum(0, learnt["words/correlation"][rows]) * (known[rows] == words)[:, None]
    scores = names * prior * item.rows["bags/scores"] * weights[:, None] ** 0.25
    best = scores.max(axis=1, initial=0)
    return [(int(k), int(scores[k].argmax()), float(best[k])) for k in np.argsort(-best, kind="stable")]
