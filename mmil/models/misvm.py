"""mi-SVM as a classifier: a bag's score for a class is that of its best instance."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mmil.compute.checkpoints import Checkpoint
from mmil.compute.groups import as_group, from_group, from_optional_group
from mmil.compute.libraries import single_threaded_libraries
from mmil.compute.threads import in_order
from mmil.messages import progress
from mmil.metrics.ranking import auroc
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
    from mmil.svm.gaussian import GaussianSvm

FOLDS = 3
_KERNEL_ROOM = 70  # a row of the kernel takes the memory of the work on so many codes


class MiSvm(Model):
    """One SVM over instances for each class, calibrated so that its scores are log-odds."""

    name, options, resources = "misvm", ("cost", "kernel"), ("memory",)

    @classmethod
    def settings_for(cls, training: Training, options: ModelOptions, memory: float, seed: int) -> dict[str, Any]:
        # Its log-odds are calibrated against all other bags, so the negative label needs no code of its own.
        negative = {"negative_class": negative_column(training.catalog)}
        kernel = {"kernel": "gaussian"} if options.get("kernel") == "gaussian" else {}
        instances = _instances(training, memory, seed, bool(kernel))
        return {"cost": options.get("cost"), "seed": seed, **kernel, **negative, **instances.record}

    @classmethod
    def learn(
        cls, training: Training, settings: dict[str, Any], resources: Resources, checkpoint: Checkpoint
    ) -> tuple[Arrays, np.ndarray]:
        instances = _instances(training, resources.memory, settings["seed"], gaussian := "kernel" in settings)
        return (_learn_gaussian if gaussian else _learn_linear)(training, instances, settings, resources.jobs)

    @cached_property
    def _codes(self) -> Codebook:
        from mmil.codebooks.codebook import Codebook

        return from_group(Codebook, self.header.learnt, "codes")

    @cached_property
    def _kernel(self) -> GaussianSvm | None:
        from mmil.svm.gaussian import GaussianSvm

        return from_optional_group(GaussianSvm, self.header.learnt, "kernel")

    def score(self, item: Item, evidence: bool) -> Scored:
        instances = instances_of(item, self.recipe)
        each = self._codes.responses(instances.features)
        each = self._kernel.scores(each) if self._kernel else each
        return Scored(each.max(axis=0)[None], Evidence(each, instances.boxes, instances.image) if evidence else None)


def _instances(training: Training, memory: float, seed: int, gaussian: bool) -> TrainingRows:
    return TrainingRows(training, memory, _KERNEL_ROOM if gaussian else 2, False, seed, math.inf)


class _Fit(NamedTuple):
    """For each class, the weights (C, P) on the solver's rows, and each bag's held-out score (C, B)."""

    weights: np.ndarray
    scores: np.ndarray


def _fit(rows: np.ndarray, offsets: np.ndarray, training: Training, settings: dict[str, Any], jobs: int | None) -> _Fit:
    from mmil.compute.halves import products
    from mmil.svm import misvm

    seed, cost = settings["seed"], settings["cost"] or misvm.COST
    labels, fold = training.catalog.labels, training.folds(FOLDS, seed)

    def of_class(c: int) -> tuple[np.ndarray, np.ndarray]:
        def weights(taught: np.ndarray) -> np.ndarray:
            taught = taught if taught.max() > 0 > taught.min() else labels[:, c]  # too rare to hold any out
            return misvm.learn(rows, offsets, taught, np.random.default_rng([seed, c]), cost)[0]

        partial = np.array([weights(labels[:, c] * (fold != number)) for number in range(fold.max() + 1)])
        scores = np.maximum.reduceat(products(rows, np.arange(len(rows)), partial), offsets[:-1])
        return weights(labels[:, c]), scores[np.arange(len(fold)), fold]

    each = progress(in_order(of_class, range(labels.shape[1]), jobs), labels.shape[1], "mi-SVM", "classes")
    return _Fit(*(np.array(parts) for parts in zip(*each, strict=True)))


def _learn_linear(
    training: Training, instances: TrainingRows, settings: dict[str, Any], jobs: int | None
) -> tuple[Arrays, np.ndarray]:
    from mmil.codebooks.codebook import Codebook

    rows, fitted = instances.load(True, jobs)
    codes, scores = _fit(rows, instances.offsets, training, settings, jobs)
    with single_threaded_libraries():
        codebook = Codebook.from_rows(codes, instances.dimension, fitted)
    margins = _calibrate(codebook, scores, training.catalog.labels)
    return as_group(codebook, "codes"), margins


def _learn_gaussian(
    training: Training, instances: TrainingRows, settings: dict[str, Any], jobs: int | None
) -> tuple[Arrays, np.ndarray]:
    """The codes are the kernel's landmarks. Its width is the one with the best held-out AUROC."""
    from mmil.codebooks.codebook import Codebook
    from mmil.compute.halves import widen
    from mmil.svm import gaussian

    (rows, fitted), labels = instances.load(True, jobs, flatten=False), training.catalog.labels
    landmarks = widen(rows[gaussian.landmarks_of(instances.offsets, np.random.default_rng(settings["seed"]))])
    landmarks[:, instances.dimension :] = 0

    def trial(gamma: float) -> tuple[GaussianSvm, np.ndarray]:
        mapped = gaussian.KernelRows(rows, landmarks, gamma)
        weights, scores = _fit(mapped.rows, instances.offsets, training, settings, jobs)
        return mapped.svm(weights), scores

    with single_threaded_libraries():
        trials = map(trial, gaussian.GAMMAS)
        svm, scores = max(trials, key=lambda tried: sum(map(auroc, tried[1], labels.T, strict=True)))
        codebook = Codebook.from_rows(landmarks, instances.dimension, fitted)
    margins = _calibrate(svm, scores, labels)
    return as_group(codebook, "codes") | as_group(svm, "kernel"), margins


def _calibrate(svm: Codebook | GaussianSvm, scores: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Make it give log-odds, and return the held-out scores (C, B) as log-odds (B, C)."""
    slope, offset = np.array([_calibration(*pair) for pair in zip(scores, labels.T, strict=True)], np.float32).T
    svm.weights *= slope[:, None]
    svm.bias = svm.bias * slope + offset
    return scores.T * slope + offset


def _calibration(scores: np.ndarray, labels: np.ndarray) -> tuple[float, float]:
    """Held-out scores to log-odds. A class that no one instance shows, such as "benign", then has little say."""
    from sklearn.linear_model import LogisticRegression

    known = scores[labels != 0, None]
    model = LogisticRegression(alpha=(known.var() + 1e-9) / 10, class_weight="balanced").fit(known, labels[labels != 0])
    return (model.coef_.item(), model.intercept_.item()) if model.coef_ > 0 else (1e-6, 0)
