"""Fit the linear SVM to a store's whole-bag vectors."""

import numpy as np

from mmil.data import splits
from mmil.stages.selection import Training
from mmil.stores.contents import Arrays
from mmil.stores.reading import Store

FOLDS = 5
LEVEL_WEIGHT = 0.7  # of each pyramid level's columns, against the coarser level's
_BLOCK = 1024


def train_svm(
    store: Store, training: Training, cost: float | None, seed: int, jobs: int | None
) -> tuple[Arrays, np.ndarray]:
    """What was learnt, and the training bags' cross-validated scores."""
    from mmil.codebooks.pyramid import level_of_columns
    from mmil.compute.halves import aligned_zeros, narrow, padded
    from mmil.svm import classifier

    starts = range(0, len(training.indices), _BLOCK)

    def block(start: int) -> np.ndarray:
        return np.concatenate([store.column("bags/encoding", i) for i in training.indices[start : start + _BLOCK]])

    total = np.sum([block(start).sum(axis=0, dtype=np.float64) for start in starts], axis=0)
    mean = (total / len(training.indices)).astype(np.float32)
    width = len(mean)
    scale = (LEVEL_WEIGHT ** level_of_columns(width, store.recipe["encode"]["levels"])).astype(np.float32)
    rows = aligned_zeros((len(training.indices), padded(width + 1)), np.float16)
    rows[:, width] = classifier.BIAS
    for start in starts:
        rows[start : start + _BLOCK, :width] = narrow(classifier.unit_rows(block(start), mean, scale))
    labels = training.catalog.labels
    fold = splits.folds(labels, splits.units(training.catalog), FOLDS, np.random.default_rng(seed))
    weights, cost, scores = classifier.fit(rows, labels, fold, (cost,) if cost else classifier.COSTS, seed, jobs)
    fitted = classifier.Classifier(mean, scale, weights[:, :width], classifier.BIAS * weights[:, width])
    return fitted.arrays() | {"classifier/cost": np.array(cost)}, scores
