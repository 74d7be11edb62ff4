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
    eleven, area = weighted_average_precision(scores, labels, np.ones((len(labels), 1)))
    return float(eleven[0]), float(area[0])


def weighted_average_precision(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, positives: np.ndarray | None = None, wary: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """`average_precision` under each column of the (N, R) `weights`.

    positives: (R,) the weight of all that is to be found, if some of it is not ranked, as in detection.

    A small sample flatters itself three times, and the `wary` form, for an interval's lower end, undoes each. A hit
    does not count towards its own precision; no later, better precision stands in for it; and P(1), which the one
    worst positive decides, is what it would be if one were ranked last.
    """
    cuts, tied = np.unique(-scores[labels > 0], return_counts=True)  # ties count together
    hits, false = (_weight_below(-scores, weights, rows, cuts) for rows in (labels > 0, labels < 0))
    recall = hits / (hits[-1] if positives is None else positives)
    if wary:
        others = hits - np.diff(hits, axis=0, prepend=0) / tied[:, None] + 1e-9
        precision = others / (others + false)
    else:
        precision = np.maximum.accumulate((hits / (hits + false))[::-1])[::-1]
    tenths = np.floor(10 * recall + 1e-9)  # so that a recall of 0.3 counts as three
    eleven = (precision * np.diff(tenths, axis=0, prepend=-1)).sum(axis=0) / 11
    if wary and positives is None:
        eleven += (hits[-1] / ((labels != 0) @ weights) - precision[-1]) / 11
    return eleven, (precision * np.diff(recall, axis=0, prepend=0)).sum(axis=0)


def auroc(scores: np.ndarray, labels: np.ndarray) -> float:
    """The area under the ROC curve. Bags labelled 0 are ignored. It needs both a positive and a negative bag."""
    return float(weighted_auroc(scores, labels, np.ones((len(labels), 1)))[0])


def weighted_auroc(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`auroc` under each column of the (N, R) `weights`."""
    own = scores[labels > 0]
    cuts = np.concatenate([np.nextafter(own.astype(float), -np.inf), own, [np.inf]])
    beaten = _weight_below(scores, weights, labels < 0, cuts)
    wins = (beaten[: len(own)] + beaten[len(own) : -1]) / (2 * beaten[-1])  # a tie is half a win
    return np.asarray(np.average(wins, axis=0, weights=weights[labels > 0]))


def _weight_below(scores: np.ndarray, weights: np.ndarray, rows: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """(cuts, R): the weight of the chosen `rows` whose score is at most each cut."""
    order = np.flatnonzero(rows)[np.argsort(scores[rows])]
    sums = np.zeros((len(order) + 1, weights.shape[1]))
    np.cumsum(weights[order], axis=0, out=sums[1:])
    return sums[np.searchsorted(scores[order], cuts, "right")]
