"""Facts about a label matrix: (bags, classes), with 1 present, -1 absent and 0 unknown."""

import numpy as np


def is_exclusive(labels: np.ndarray) -> bool:
    """Whether every bag has exactly one of several classes."""
    return labels.shape[1] > 1 and bool(((labels > 0).sum(axis=1) == 1).all() and labels.all())
