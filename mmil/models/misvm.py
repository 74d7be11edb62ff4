"""mi-SVM as a classifier: a bag's score for a class is that of its best instance."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group, from_group
from mmil.compute.libraries import single_threaded_libraries
from mmil.compute.threads import in_order
from mmil.messages import progress
from mmil.models.decisions import negative_column
from mmil.models.locating import Evidence
from mmil.models.model import Model, Scored
from mmil.models.options import ModelOptions, Resources
from mmil.sources.instances import instances_of
from mmil.sources.sampling import TrainingRows
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays, Item

if TYPE_CHECKING:
    from mmil.codebooks.codebook import Codebook

FOLDS = 3


class MiSvm(Model):
    """One linear SVM over instances for each class, calibrated so that its scores are log-odds."""

    name, options, resources = "misvm", ("cost",), ("memory",)

    @classmethod
    def settings_for(cls, training: Training, options: ModelOptions, memory: float, seed: int) -> dict[str, Any]:
        # Its log-odds are calibrated against all other bags, so the negative label needs no code of its own.
        negative = {"negative_class": negative_column(training.catalog)}
        return {"cost": options.get("cost"), "seed": seed, **negative, **_instances(training, memory, seed).record}

    @classmethod
    def learn(
        cls, training: Training, settings: dict[str, Any], resources: Resources, checkpoint: Checkpoint
    ) -> tuple[Arrays, np.ndarray]:
        instances = _instances(training, resources.memory, settings["seed"])
        return _learn(training, instances, settings["cost"], settings["seed"], resources.jobs)

    @cached_property
    def _codes(self) -> "Codebook":
        from mmil.codebooks.codebook import Codebook

        return from_group(Codebook, self.header.learnt, "codes")

    def score(self, item: Item, evidence: bool) -> Scored:
        instances = instances_of(item, self.recipe)
        each = self._codes.responses(instances.features)
        return Scored(each.max(axis=0)[None], Evidence(each, instances.boxes, instances.image) if evidence else None)


def _instances(training: Training, memory: float, seed: int) -> TrainingRows:
    return TrainingRows(training, memory, 2, False, seed, math.inf)


def _learn(
    training: Training, instances: TrainingRows, cost: float | None, seed: int, jobs: int | None
) -> tuple[Arrays, np.ndarray]:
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
    return as_group(codebook, "codes"), scores.T * slope + offset


def _calibration(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Held-out scores to log-odds. A class that no one instance shows, such as "benign", then has little say."""
    from sklearn.linear_model import LogisticRegression

    known = scores[labels != 0, None]
    model = LogisticRegression(C=10 / (known.var() + 1e-9), class_weight="balanced").fit(known, labels[labels != 0])
    return (model.coef_.item(), model.intercept_.item()) if model.coef_ > 0 else (1e-6, 0)
