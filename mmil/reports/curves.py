"""Each class's ROC curve and its curve of precision and recall, as a few hundred points."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from mmil.metrics.ranking import precision_recall

NAMED, _MOST = 6, 200  # curves that get a colour and a name, and curves in all
_STEPS = np.linspace(0, 1, 101)


class Chart(NamedTuple):
    """`lines` holds each class's points (n, 2), from 0 to 1, the weakest class first."""

    title: str
    across: str
    up: str
    lines: dict[str, np.ndarray]


def charts(classes: Sequence[str], scores: np.ndarray, labels: np.ndarray) -> list[Chart]:
    """scores, labels: (B, C). A class is drawn if some bags have it and others lack it."""
    columns = {
        name: (column, truth)
        for name, column, truth in zip(classes, scores.T, labels.T, strict=True)
        if truth.max() > 0 > truth.min()
    }
    made = []
    for title, across, up, points in (
        ("ROC", "false alarm rate", "recall", roc_points),
        ("Precision and recall", "recall", "precision", _precision_points),
    ):
        lines = {name: points(*pair) for name, pair in columns.items()}
        weakest = sorted(lines, key=lambda name: np.trapezoid(lines[name][:, 1], lines[name][:, 0]))[:_MOST]
        made += [Chart(title, across, up, {name: lines[name] for name in weakest})] * bool(lines)
    return made


def roc_points(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The false alarm rate and the recall at falling thresholds.

    >>> roc_points(np.array([0.9, 0.8, 0.7, 0.1]), np.array([1, -1, 1, -1])).tolist()
    [[0.0, 0.0], [0.0, 0.5], [0.5, 0.5], [0.5, 1.0], [1.0, 1.0]]
    """
    groups = np.sort(scores[labels < 0]), np.sort(scores[labels > 0])
    cuts = np.unique([np.inf, *np.concatenate([np.quantile(each, _STEPS, method="nearest") for each in groups])])[::-1]
    return np.column_stack([1 - np.searchsorted(each, cuts) / len(each) for each in groups])


def _precision_points(scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The best precision at each recall or above."""
    precision, hits = precision_recall(scores, labels)
    best = np.maximum.accumulate(precision[::-1])[::-1]
    return np.column_stack([_STEPS, best[np.searchsorted(hits / hits[-1], _STEPS)]])
