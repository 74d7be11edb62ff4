"""Rank a bag's keywords by a model: a word is as good as the class that it names is likely."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmil.keywords.nouns import lemma_of, spelling_of
from mmil.keywords.synonyms import are_synonyms
from mmil.keywords.unseen import UNSEEN
from mmil.keywords.vectors import DIMENSION
from mmil.sources.joining import WithKeywords
from mmil.sources.selection import Training

_MOST_WORDS = 20_000


@dataclass
class WordClasses:
    """How each keyword's weight correlates with each class, over the training bags."""

    word: np.ndarray  # (W,) sorted
    correlation: np.ndarray  # (W, C)
    names: np.ndarray | None = None  # (W, C) bool: it is a name of the class, and does not merely go with it

    @classmethod
    def fit(cls, source: WithKeywords, training: Training) -> Self:
        bags = [source.keywords_of(index) for index in training.indices]
        words = sorted(
            word for word, _ in Counter(w for bag in bags for w in bag["keywords/word"]).most_common(_MOST_WORDS)
        )
        row_of, present = {word: row for row, word in enumerate(words)}, training.catalog.labels > 0
        centred = (present - present.mean(axis=0)) / present.std(axis=0)
        products, sums, squares = np.zeros((len(words), present.shape[1])), np.zeros(len(words)), np.zeros(len(words))
        vectors = np.zeros((len(words), DIMENSION), np.float16)
        for bag, label in zip(bags, centred, strict=True):
            each = zip(bag["keywords/word"], bag["keywords/weight"].tolist(), bag["keywords/vector"], strict=True)
            for word, weight, vector in each:
                if (row := row_of.get(word)) is not None:
                    vectors[row] = vector
                    products[row] += weight * label
                    sums[row] += weight
                    squares[row] += weight**2
        deviations = np.sqrt(np.maximum(squares / len(bags) - (sums / len(bags)) ** 2, 1e-12))
        correlation = (products / len(bags) / deviations[:, None]).astype(np.float32)
        names = [_names(*pair, words, vectors) for pair in zip(training.catalog.classes, correlation.T, strict=True)]
        return cls(np.array(words, object), correlation, np.column_stack(names))

    def of(self, words: np.ndarray, names_only: bool = False) -> np.ndarray:
        """(words, C): the positive correlations, and 0 for a word that training did not meet."""
        if not len(self.word):
            return np.zeros((len(words), self.correlation.shape[1]))
        rows = np.minimum(np.searchsorted(self.word, words), len(self.word) - 1)
        known = np.maximum(0, self.correlation[rows]) * (self.word[rows] == words)[:, None]
        return known * self.names[rows] if names_only and self.names is not None else known


def spellings_of_class(name: str) -> set[str]:
    """The `spelling_of` each keyword that is this class's own name."""
    return {spelling_of(name), spelling_of(lemma_of(name.replace("_", " ").strip() or name))}


def _names(name: str, correlation: np.ndarray, words: list[str], vectors: np.ndarray) -> np.ndarray:
    """(W,) bool: the synonyms of the class's own name, if that is a keyword, or else of its most telling word."""
    if not words:
        return np.zeros(0, bool)
    spellings = spellings_of_class(name)
    own = np.array([spelling_of(word) in spellings for word in words]) & (correlation > 0)
    seen = np.array([word not in UNSEEN for word in words])
    return are_synonyms(words, vectors, int(np.argmax(correlation * seen + 2 * own)))


def rank_words(names: np.ndarray, bag_scores: np.ndarray, weights: np.ndarray) -> list[tuple[int, int, float]]:
    """(keyword, class, score), best first. names: (words, C), how surely each word names each class."""
    scores = names * bag_scores * weights[:, None] ** 0.25
    best = scores.max(axis=1, initial=0)
    return [(int(k), int(scores[k].argmax()), float(best[k])) for k in np.argsort(-best, kind="stable")]
