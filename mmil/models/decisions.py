"""Turn scores into labels."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np


@dataclass
class Decision:
    """The rule that turns scores into labels, chosen on the training bags' held-out scores."""

    at_most_one: bool  # no training bag had two classes
    thresholds: np.ndarray | None = None  # (C,); none where every bag has exactly one class

    @classmethod
    def fit(
        cls, margins: np.ndarray, labels: np.ndarray, exclusive: bool, as_scores: Callable[[np.ndarray], np.ndarray]
    ) -> Self:
        """margins: (B, C) held-out logits or SVM margins, NaN for a bag with none. `as_scores` maps them to scores."""
        at_most_one = (labels > 0).sum(axis=1).max() == 1
        if exclusive:
            return cls(at_most_one)
        scored = ~np.isnan(margins[:, 0])
        return cls(at_most_one, as_scores(best_thresholds(margins[scored], labels[scored])[None])[0])

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        """(B, C) bool: the classes that reach their thresholds, or the best of those if a bag has at most one."""
        margins = scores if self.thresholds is None else scores - self.thresholds
        chosen = np.ones(scores.shape, bool) if self.thresholds is None else margins >= 0
        return chosen & (np.arange(scores.shape[1]) == margins.argmax(axis=1)[:, None]) if self.at_most_one else chosen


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


def evidence_of(scores: np.ndarray, exclusive: bool) -> np.ndarray:
    """Instance scores (n, C) as evidence for each class. Under a softmax only their differences mean anything."""
    return scores - scores.mean(axis=1, keepdims=True) if exclusive else scores
