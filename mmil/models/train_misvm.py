"""mi-SVM as a classifier: a bag's score for a class is that of its best instance."""

import numpy as np

from mmil.compute.threads import in_order, single_threaded_libraries
from mmil.messages import progress
from mmil.sources.sampling import TrainingRows
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays

FOLDS = 3


def train_misvm(
    training: Training, instances: TrainingRows, cost: float | None, seed: int, jobs: int | None
) -> tuple[Arrays, np.ndarray]:
    """One code for each class, and the training bags' cross-validated scores."""
    from mmil.codebooks.codebook import Codebook
    from mmil.compute.halves import products
    from mmil.svm import misvm

    (rows, fitted), offsets = instances.load(True, jobs), instances.offsets
    labels, fold = training.catalog.labels, training.folds(FOLDS, seed)

    def of_class(c: int) -> tuple[np.ndarray, np.ndarray]:
        def weights(taught: np.ndarray) -> np.ndarray:
            taught = taught if taught.max() > 0 > taught.min() else labels[:, c]  # too rare to hold any out
            return misvm.learn(rows, offsets, taught, np.random.default_rng([seed, c]), cost or misvm.COST)[0]

        partial = np.array([weights(labels[:, c] * (fold != number)) for number in range(fold.max() + 1)])
        scores = np.maximum.reduceat(products(rows, np.arange(len(rows)), partial), offsets[:-1])
        return weights(labels[:, c]), scores[np.arange(len(fold)), fold]

    each = progress(in_order(of_class, range(labels.shape[1]), jobs), labels.shape[1], "mi-SVM", "classes")
    codes, scores = (np.array(parts) for parts in zip(*each, strict=True))
    with single_threaded_libraries():
        codebook = Codebook.from_rows(codes, instances.dimension, fitted)
    slope, offset = np.array([_calibration(*pair) for pair in zip(scores, labels.T, strict=True)], np.float32).T
    codebook.weights *= slope[:, None]
    codebook.bias = codebook.bias * slope + offset
    return codebook.arrays(), scores.T * slope + offset


def _calibration(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Held-out scores to log-odds. A class that no one instance shows, such as "benign", then has little say."""
    from sklearn.linear_model import LogisticRegression

    known = scores[labels != 0, None]
    model = LogisticRegression(C=10 / (known.var() + 1e-9), class_weight="balanced").fit(known, labels[labels != 0])
    return (model.coef_.item(), model.intercept_.item()) if model.coef_ > 0 else (1e-6, 0)
