"""The one figure by which settings are chosen on held-out bags."""

import numpy as np

from mmil.metrics.labels import is_exclusive
from mmil.metrics.ranking import average_precision


def cross_validated_merit(scores: np.ndarray, labels: np.ndarray) -> float:
    """What settings are chosen by: mean class accuracy for one label a bag, else mean average precision."""
    if is_exclusive(labels):
        right = scores.argmax(axis=1) == labels.argmax(axis=1)
        return float(np.mean([right[truth > 0].mean() for truth in labels.T if (truth > 0).any()]))
    return float(np.nanmean([average_precision(*pair)[1] for pair in zip(scores.T, labels.T, strict=True)]))
