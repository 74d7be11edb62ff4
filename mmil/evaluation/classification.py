"""The figures that `evaluate` gives for a classifier."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mmil.metrics.ranking import auroc, average_precision

_RESAMPLES = 200


def classification_figures(
    scores: np.ndarray, decided: np.ndarray, labels: np.ndarray, classes: Sequence[str], negative_label: str
) -> dict[str, Any]:
    """scores, decided, labels: (B, C). A figure that the bags cannot give is left out."""
    each = {
        name: _class_figures(*columns) for name, *columns in zip(classes, scores.T, decided.T, labels.T, strict=True)
    }
    all_right = ((decided == (labels > 0)) | (labels == 0)).all(axis=1)
    figures: dict[str, Any] = {"accuracy": all_right.mean()}
    single = (labels > 0).sum(axis=1).max() <= 1 and decided.sum(axis=1).max() <= 1
    if single:
        names = [*classes, negative_label or "(none)"]
        truth, guess = (np.where(side.any(axis=1), side.argmax(axis=1), len(classes)) for side in (labels > 0, decided))
        size = len(classes) + int(len(classes) in (*truth, *guess))
        confusion = np.bincount(truth * size + guess, minlength=size * size).reshape(size, size)
        figures["mean_class_accuracy"] = _mean_class_accuracy(truth, guess)
        figures["confusion"] = {"classes": names[:size], "counts": confusion.tolist()}
        for entry in each.values():
            entry |= {"accuracy": entry["recall"]} if "recall" in entry else {}
    for mean, name in (("map", "ap"), ("map_area", "ap_area"), ("auroc", "auroc"), ("precision",) * 2, ("recall",) * 2):
        if values := [entry[name] for entry in each.values() if name in entry]:
            figures[mean] = float(np.mean(values))
    statistics: dict[str, Callable[[np.ndarray], float]] = {
        "accuracy": lambda rows: all_right[rows].mean(),
        "mean_class_accuracy": lambda rows: _mean_class_accuracy(truth[rows], guess[rows]),
        "map": lambda rows: _mean_ap(scores.take(rows, 0), labels.take(rows, 0)),
    }
    intervals = {
        name: interval(statistic, np.arange(len(labels))) for name, statistic in statistics.items() if name in figures
    }
    return figures | {"accuracy": float(figures["accuracy"]), "intervals": intervals, "classes": each}


def _class_figures(scores: np.ndarray, decided: np.ndarray, labels: np.ndarray) -> dict[str, Any]:
    present, known = labels > 0, labels != 0
    figures: dict[str, Any] = {"bags": int(present.sum())}
    if present.any():
        figures["recall"] = float(decided[present].mean())
        figures["precision"] = float(decided[present].sum() / max(1, decided[known].sum()))
    if present.any() and (labels < 0).any():
        figures["ap"], figures["ap_area"] = average_precision(scores, labels)
        figures["auroc"] = auroc(scores, labels)
    return figures


def _mean_class_accuracy(truth: np.ndarray, guess: np.ndarray) -> float:
    sizes = np.bincount(truth)
    return float(np.mean(np.bincount(truth, truth == guess)[sizes > 0] / sizes[sizes > 0]))


def _mean_ap(scores: np.ndarray, labels: np.ndarray) -> float:
    values = [
        average_precision(column, truth)[0] for column, truth in zip(scores.T, labels.T, strict=True) if truth.max() > 0
    ]
    return float(np.mean(values)) if values else np.nan


def interval(statistic: Callable[[np.ndarray], Any], rows: np.ndarray) -> list[float]:
    """The 95% bootstrap interval of a statistic of rows, one for each bag."""
    rng = np.random.default_rng(0)
    values = [statistic(rows[rng.integers(len(rows), size=len(rows))]) for _ in range(_RESAMPLES)]
    return np.nanpercentile(values, [2.5, 97.5]).tolist()
