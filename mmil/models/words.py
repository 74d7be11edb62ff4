"""Rank a bag's keywords by a model: a word is as good as the class that it names is likely."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmil.sources.joining import WithKeywords
from mmil.sources.selection import Training

_MOST_WORDS = 20_000


@dataclass
class WordClasses:
    """How each keyword's weight correlates with each class, over the training bags."""

    word: np.ndarray  # (W,) sorted
    correlation: np.ndarray  # (W, C)

    @classmethod
    def fit(cls, source: WithKeywords, training: Training) -> Self:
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
        return cls(np.array(words, object), (products / len(bags) / deviations[:, None]).astype(np.float32))

    def of(self, words: np.ndarray) -> np.ndarray:
        """(words, C): the positive correlations, and 0 for a word that training did not meet."""
        if not len(self.word):
            return np.zeros((len(words), self.correlation.shape[1]))
        rows = np.minimum(np.searchsorted(self.word, words), len(self.word) - 1)
        return np.maximum(0, self.correlation[rows]) * (self.word[rows] == words)[:, None]


def rank_words(names: np.ndarray, bag_scores: np.ndarray, weights: np.ndarray) -> list[tuple[int, int, float]]:
    """(keyword, class, score), best first. names: (words, C), how surely each word names each class."""
    scores = names * bag_scores * weights[:, None] ** 0.25
    best = scores.max(axis=1, initial=0)
    return [(int(k), int(scores[k].argmax()), float(best[k])) for k in np.argsort(-best, kind="stable")]
