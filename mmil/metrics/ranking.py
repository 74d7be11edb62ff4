"""Figures of one class's ranking. Average precision is PASCAL VOC's, which scikit-learn does not have."""

import numpy as np


def precision_recall(scores: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Precision and the number of hits at each distinct score, best first. Bags labelled 0 are ignored."""
    scores, labels = scores[labels != 0], labels[labels != 0]
    order = np.argsort(-scores)
    ends = np.flatnonzero(np.append(scores[order][:-1] != scores[order][1:], True))  # ties count together
    hits = np.cumsum(labels[order] > 0)[ends]
    return hits / (ends + 1), hits


def average_precision(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """With P(r) the best precision at any recall >= r: the mean of P(0), P(0.1), ..., P(1), and the area under P.

    The first is VOC2007's, the second that of VOC2010 and later. Both are NaN without a positive bag.
    """
    if not (labels > 0).any():
        return np.nan, np.nan
    precision, hits = precision_recall(scores, labels)
    envelope = np.maximum.accumulate(precision[::-1])[::-1]
    tenths = np.searchsorted(10 * hits, np.arange(11) * hits[-1])  # in integers, so that 0.3 is exact
    return float(envelope[tenths].mean()), float(envelope @ np.diff(hits, prepend=0) / hits[-1])


def auroc(scores: np.ndarray, labels: np.ndarray) -> float:
    """Bags labelled 0 are ignored. It needs both a positive and a negative bag."""
    negative = np.sort(scores[labels < 0])  # scikit-learn's would take longer to import than `evaluate` takes to run
    below, up_to = (np.searchsorted(negative, scores[labels > 0], side) for side in ("left", "right"))
    return float((below + up_to).mean() / (2 * len(negative)))
