"""Turn scores into labels."""

import numpy as np

from mmil.compute.groups import Arrays


def decide(scores: np.ndarray, thresholds: np.ndarray | None, at_most_one: bool) -> np.ndarray:
    """(B, C) bool: the classes that reach their threshold, if there are thresholds, and the best if one is wanted."""
    margins = scores if thresholds is None else scores - thresholds
    chosen = np.ones(scores.shape, bool) if thresholds is None else margins >= 0
    return chosen & (np.arange(scores.shape[1]) == margins.argmax(axis=1)[:, None]) if at_most_one else chosen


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


def decision_arrays(held_out: np.ndarray, labels: np.ndarray, logits: bool, exclusive: bool) -> Arrays:
    """How scores become labels, chosen on the training bags' held-out scores."""
    arrays = {"decision/at_most_one": np.array((labels > 0).sum(axis=1).max() == 1, np.int8)}
    if not exclusive:
        scored = ~np.isnan(held_out[:, 0])
        thresholds = best_thresholds(held_out[scored], labels[scored])
        arrays["decision/thresholds"] = probabilities(thresholds[None], exclusive=False)[0] if logits else thresholds
    return arrays
