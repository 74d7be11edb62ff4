"""Turn scores into labels.

Where no bag has two classes, the negative label is learnt as one more class, exactly as if it had not been named, and
its column is dropped from the scores. Thresholds, which few held-out bags set badly, are left for several labels a bag,
and for users who ask for them (see `thresholds`).
"""

from bisect import bisect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmil.data.catalog import Catalog

_TRUSTED = 20  # positive bags, with which a class's own threshold counts as much as that of all classes together


@dataclass
class Decision:
    """The rule that turns scores into labels."""

    at_most_one: bool  # no training bag had two classes
    thresholds: np.ndarray | None = None  # (C,), infinite for a class that has none
    against_rest: bool = False  # a class with no threshold must beat the negative label: what the scores leave of 1
    by_score: bool = False  # of the classes that reach their thresholds, the best is by score, not by lead over those
    exactly_one: bool = False  # no bag goes without a class, whatever the thresholds

    @classmethod
    def fit(cls, margins: np.ndarray, labels: np.ndarray, as_scores: Callable[[np.ndarray], np.ndarray]) -> Self:
        """margins: (B, C) held-out logits or SVM margins, NaN for a bag with none. `as_scores` maps them to scores."""
        scored, at_most_one = ~np.isnan(margins[:, 0]), (labels > 0).sum(axis=1).max() == 1
        margins, labels = margins[scored], labels[scored]
        shared, positives = best_thresholds(margins.reshape(-1, 1), labels.reshape(-1, 1)), (labels > 0).sum(axis=0)
        thresholds = shared + (best_thresholds(margins, labels) - shared) * positives / (positives + _TRUSTED)
        return cls(at_most_one, as_scores(thresholds.astype(np.float32)[None])[0])

    @property
    def listed_thresholds(self) -> list[float | None] | None:
        """As JSON holds them: None for a class that has none, or for all."""
        return None if self.thresholds is None else [t if t < np.inf else None for t in self.thresholds.tolist()]

    @property
    def gives_one(self) -> bool:
        """Whether every bag gets exactly one class."""
        return bool(self.exactly_one or (self.thresholds is None and not self.against_rest))

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """(B, C) bool: the classes that reach their thresholds, or the best of those if a bag has at most one."""
        if self.exactly_one and self.thresholds is not None:
            # A class that reaches its threshold comes before those that have none, and one that fails it after them.
            standing = np.where(np.isinf(self.thresholds), 1, 2 * (scores >= self.thresholds))
            best = np.where(standing == standing.max(axis=1, keepdims=True), scores, -np.inf).argmax(axis=1)
            return np.asarray(np.arange(scores.shape[1]) == best[:, None])
        margins = scores if self.thresholds is None else scores - self.thresholds
        chosen = np.ones(scores.shape, bool) if self.thresholds is None else margins >= 0
        if self.against_rest:
            beats_rest = scores >= 1 - scores.sum(axis=1, keepdims=True)
            chosen = np.where(True if self.thresholds is None else np.isinf(self.thresholds), beats_rest, chosen)
        if self.by_score:
            margins = np.where(chosen, scores, -np.inf)
        return chosen & (np.arange(scores.shape[1]) == margins.argmax(axis=1)[:, None]) if self.at_most_one else chosen


def negative_column(catalog: Catalog) -> int | None:
    """Where the negative label stands among the classes, if it is to be learnt as one of them."""
    held = (catalog.labels > 0).sum(axis=1)
    if catalog.negative_label and catalog.labels.all() and held.min() == 0 and held.max() == 1:
        return bisect(catalog.classes, catalog.negative_label)
    return None


def with_negative_column(labels: np.ndarray, column: int | None) -> np.ndarray:
    """
    >>> with_negative_column(np.array([[1, -1], [-1, -1]]), 1).tolist()
    [[1, -1, -1], [-1, 1, -1]]
    """
    return labels if column is None else np.insert(labels, column, -labels.max(axis=1), axis=1)


def without_negative_column(values: np.ndarray, column: int | None) -> np.ndarray:
    """Values (n, C + 1) of the model's own classes alone."""
    return values if column is None else np.delete(values, column, axis=1)


def over_negative_column(values: np.ndarray, column: int | None) -> np.ndarray:
    """Margins or linear weights (n, C + 1), as each class's lead over the negative one."""
    return values if column is None else np.delete(values - values[:, [column]], column, axis=1)


def probabilities(logits: np.ndarray, exclusive: bool) -> np.ndarray:
    """Softmax or sigmoid of (B, C), in float64 so that confident bags do not tie."""
    logits = logits.astype(np.float64)
    return np.exp(
        logits - (np.logaddexp.reduce(logits, axis=1, keepdims=True) if exclusive else np.logaddexp(0, logits))
    )


def best_thresholds(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """For each class, the threshold of the best F1, midway between the two scores that it parts."""
    thresholds = np.zeros(scores.shape[1], np.float32)
    for column, (values, truth) in enumerate(zip(scores.T, labels.T, strict=True)):
        order = np.argsort(-values[truth != 0], kind="stable")
        ranked, hits = values[truth != 0][order], np.cumsum(truth[truth != 0][order] > 0)
        cuts = np.flatnonzero(ranked[:-1] > ranked[1:])
        if len(cuts) and hits[-1]:
            cut = cuts[np.argmax(hits[cuts] / (cuts + 1 + hits[-1]))]
            thresholds[column] = (ranked[cut] + ranked[cut + 1]) / 2
    return thresholds
