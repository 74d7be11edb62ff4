"""A linear SVM on whole-bag vectors: encodings, or the features of whole images."""

import numpy as np

from mmil.compute.groups import as_group
from mmil.features.scaling import standardisation
from mmil.sources.instances import instances_of
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays, Item, Recipe

FOLDS = 5
_BLOCK = 1024


def bag_vector(item: Item, recipe: Recipe) -> np.ndarray:
    """(1, E): the encoding, or else the mean instance, after the whole-image vector where there is one."""
    if "bags/encoding" in item.rows:
        return item.rows["bags/encoding"]
    from mmil.compute.halves import widen

    parts = [item.rows.get("images/vector"), instances_of(item, recipe).features]
    return np.hstack([widen(part).mean(axis=0, keepdims=True) for part in parts if part is not None])


def train_svm(training: Training, cost: float | None, seed: int, jobs: int | None) -> tuple[Arrays, np.ndarray]:
    """What was learnt, and the training bags' cross-validated scores."""
    from mmil.codebooks.pyramid import cell_lengths
    from mmil.compute.halves import aligned_zeros, narrow, padded
    from mmil.svm import classifier

    source, recipe, count = training.source, training.source.header.recipe, len(training.indices)

    def vectors(indices: np.ndarray) -> np.ndarray:
        return np.concatenate([bag_vector(source.read(index), recipe) for index in indices])

    sample = vectors(training.indices[:: -(-count // 5000)])
    (mean, scale), width, lengths = standardisation(sample), sample.shape[1], np.ones(1, np.float32)
    if "encode" in recipe:
        scale, lengths = np.ones_like(mean), cell_lengths(recipe["encode"]["levels"])
    rows = aligned_zeros((count, padded(width + 1)), np.float16)
    rows[:, width] = classifier.BIAS
    for start in range(0, count, _BLOCK):
        block = (
            sample[start : start + _BLOCK]
            if len(sample) == count
            else vectors(training.indices[start : start + _BLOCK])
        )
        rows[start : start + _BLOCK, :width] = narrow(classifier.normalised(block, mean, scale, lengths))
    costs = (cost,) if cost else classifier.COSTS
    weights, cost, scores = classifier.fit(
        rows, training.catalog.labels, training.folds(FOLDS, seed), costs, seed, jobs
    )
    fitted = classifier.Classifier(mean, scale, lengths, weights[:, :width], classifier.BIAS * weights[:, width])
    return as_group(fitted, "classifier") | {"classifier/cost": np.array(cost)}, scores
