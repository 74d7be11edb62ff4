"""The figures that `evaluate` gives for a classifier."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmil.evaluation.summary import by_class, merged, summary
from mmil.metrics.intervals import Figure
from mmil.metrics.ranking import weighted_auroc, weighted_average_precision

_FEW_CLASSES = 10  # with more, each one's own intervals would take most of the time


def classification_figures(
    scores: np.ndarray,
    decided: np.ndarray,
    labels: np.ndarray,
    classes: Sequence[str],
    negative_label: str,
    unit: np.ndarray | None = None,
) -> dict[str, Any]:
    """scores, decided, labels: (B, C). unit: (B,), for intervals. A figure that the bags cannot give is left out."""
    figures = _decisions(decided, labels, classes, negative_label, unit)
    if unit is not None and len(classes) <= _FEW_CLASSES:
        each = zip(classes, scores.T, decided.T, labels.T, strict=True)
        figures["class_intervals"] = {name: _own_intervals(s, d, y, unit) for name, s, d, y in each if y.max() > 0}
    return merged(figures, _rankings(scores, labels, classes, unit))


def _own_intervals(scores: np.ndarray, decided: np.ndarray, labels: np.ndarray, unit: np.ndarray) -> dict[str, Any]:
    """What a study reports of one class against the rest. Each array is (B,)."""
    present, absent = labels > 0, labels < 0
    figures = {"recall": Figure.of_rates(decided & present, present)}
    if absent.any():
        rarer = min(present, absent, key=np.count_nonzero)[:, None]
        figures["specificity"] = Figure.of_rates(absent & ~decided, absent)
        figures["auroc"] = Figure.of_statistics(lambda _, weights: weighted_auroc(scores, labels, weights), rarer)
    return {name: figure.interval(unit) for name, figure in figures.items()}


def _decisions(
    decided: np.ndarray, labels: np.ndarray, classes: Sequence[str], negative_label: str, unit: np.ndarray | None
) -> dict[str, Any]:
    """The figures of the predicted labels, among which the negative label is one more class."""
    present, known, absent = labels > 0, labels != 0, labels < 0
    all_right = ((decided == present) | ~known).all(axis=1)
    figures = {"accuracy": Figure.of_rates(all_right, np.ones(len(labels)))}
    chance = {"accuracy": _commonest_answer(labels)}
    is_empty, said_empty = ~present.any(axis=1), ~decided.any(axis=1)
    more = {}
    if single := present.sum(axis=1).max() <= 1 and decided.sum(axis=1).max() <= 1:
        truth, guess = np.column_stack([present, is_empty]), np.column_stack([decided, said_empty])
        figures["mean_class_accuracy"] = Figure.of_rates(truth & guess, truth)
        chance["mean_class_accuracy"] = 1 / truth.any(axis=0).sum()
        size = len(classes) + int((is_empty | said_empty).any())
        counts = np.bincount(truth.argmax(axis=1) * size + guess.argmax(axis=1), minlength=size * size)
        names = [*classes, negative_label or "(none)"][:size]
        more["confusion"] = {"classes": names, "counts": counts.reshape(size, size).tolist()}
    absent &= present.any(axis=0)
    specificity = Figure.of_rates(absent & ~decided, absent)
    chance["specificity"] = 1 - _prevalence(present, known, absent.any(axis=0))
    if negative_label:
        classes, decided = [*classes, negative_label], np.column_stack([decided, said_empty])
        present = np.column_stack([present, is_empty & known.all(axis=1)])
        known = np.column_stack([known, ~is_empty | known.all(axis=1)])
    claimed = decided & known & present.any(axis=0)
    each = {
        "precision": Figure.of_rates(decided & present, np.where(claimed.any(axis=0), claimed, present)),
        "recall": Figure.of_rates(decided & present, present),
        "specificity": specificity,
    }
    chance["precision"] = chance["recall"] = _prevalence(present, known, present.any(axis=0))
    sizes = {name: {"bags": size} for name, size in zip(classes, present.sum(axis=0).tolist(), strict=True)}
    table = merged(sizes, by_class(classes, each | ({"accuracy": each["recall"]} if single else {})))
    return summary(figures | each, chance, unit) | more | {"classes": table}


def _rankings(
    scores: np.ndarray, labels: np.ndarray, classes: Sequence[str], unit: np.ndarray | None
) -> dict[str, Any]:
    """The figures of the scores, for the classes that some bags have and others lack."""
    ranked = (labels > 0).any(axis=0) & (labels < 0).any(axis=0)
    present, absent = (labels > 0) & ranked, (labels < 0) & ranked
    rarer = np.where(present.sum(axis=0) <= absent.sum(axis=0), present, absent)

    def mean_ap(form: int) -> Figure:
        return Figure.of_flattering(
            lambda c, w, wary: weighted_average_precision(scores[:, c], labels[:, c], w, wary=wary)[form], present
        )

    figures = {
        "map": mean_ap(0),
        "map_area": mean_ap(1),
        "auroc": Figure.of_statistics(lambda c, w: weighted_auroc(scores[:, c], labels[:, c], w), rarer),
    }
    prevalence = _prevalence(present, labels != 0, ranked)
    each = {"ap": figures["map"], "ap_area": figures["map_area"], "auroc": figures["auroc"]}
    chance = {"map": prevalence, "map_area": prevalence, "auroc": 0.5}
    return summary(figures, chance, unit) | {"classes": by_class(classes, each)}


def _prevalence(present: np.ndarray, known: np.ndarray, counted: np.ndarray | np.bool) -> float:
    """The mean share of bags that hold a class, over the `counted` classes."""
    return Figure.of_rates(present & counted, known & counted).value


def _commonest_answer(labels: np.ndarray) -> float:
    """The accuracy of giving every bag the commonest set of labels."""
    answers = np.packbits(labels > 0, axis=1)
    _, first, counts = np.unique(answers, axis=0, return_index=True, return_counts=True)
    return float((((labels > 0) == (labels[first[counts.argmax()]] > 0)) | (labels == 0)).all(axis=1).mean())
