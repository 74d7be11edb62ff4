"""Thresholds that a user asks for, by value or by recall, and what they do on held-out training bags.

Where a bag has one class or none, it counts as *caught* if it gets any class: a crack that is called a dent is not
passed as good. Otherwise a class is caught only by its own name.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mmil.errors import InputError, some
from mmil.messages import count
from mmil.metrics.intervals import Figure
from mmil.metrics.labels import is_exclusive
from mmil.models.decisions import Decision

_NO_MIN_RECALL = (
    "every bag gets exactly one class, so --min-recall cannot favour them all; train with a --negative-label, such as "
    "'good', or favour one with `mmil set-thresholds --thresholds`"
)


@dataclass
class HeldOut:
    """Training bags' scores (B, C) from the inner fits that left them out, by the bags' digests (B,)."""

    digest: np.ndarray
    scores: np.ndarray
    labels: np.ndarray = field(default_factory=lambda: np.zeros((0, 0), np.int8))  # (B, C)
    unit: np.ndarray = field(default_factory=lambda: np.zeros(0, int))  # (B,), shared by a group and by near-copies
    without_keywords: np.ndarray | None = None  # (B, C): a joint model's scores of the same bags, had they no keywords


def require_thresholds_for(labels: np.ndarray, path: Path) -> None:
    """Refuse --min-recall, before any work, for labels that give every bag exactly one class."""
    if is_exclusive(labels):
        raise InputError(f"{path}: {_NO_MIN_RECALL}")


def adjustable(decision: Decision, classes: int) -> Decision:
    """The same rule, with a place for each class's threshold."""
    thresholds = np.full(classes, np.inf) if decision.thresholds is None else decision.thresholds.astype(np.float64)
    return replace(decision, thresholds=thresholds, by_score=True, exactly_one=decision.gives_one)


def starting_thresholds(decision: Decision, classes: int) -> np.ndarray:
    """(C,): beating the negative label becomes a probability of 0.5."""
    return np.nan_to_num(np.asarray(adjustable(decision, classes).thresholds), posinf=0.5)


def with_min_recall(decision: Decision, held: HeldOut, recall: float, classes: list[str], path: Path) -> Decision:
    """Lower each threshold until new bags of its class can be expected to be caught at this rate. None is raised.

    With n independent units, the held-out share of misses may be 1 - recall - recall / n, and none if that is below 0
    (conformal risk control). A threshold lies midway to the next score below, which costs no further false alarm.
    """
    if decision.gives_one:
        raise InputError(f"{path}: {_NO_MIN_RECALL}")
    start = Decision(decision.at_most_one, starting_thresholds(decision, len(classes)), by_score=True)
    if lacking := [name for c, name in enumerate(classes) if not (held.labels[:, c : c + 1] > 0).any()]:
        raise InputError(
            f"{path}: has no held-out score of {some(lacking)} for --min-recall to go by; "
            "train again, with several independent bags of each class"
        )
    assert start.thresholds is not None
    thresholds, caught = start.thresholds.copy(), _caught(start, held.scores)
    for c, scores in enumerate(held.scores.T.astype(np.float64)):
        present = held.labels[:, c] > 0
        sizes = np.bincount(held.unit[present])
        allowed = max(0, int(present.sum() * (1 - recall - recall * (sizes**2).sum() / sizes.sum() ** 2) + 1e-9))
        if len(missed := np.sort(scores[present & ~caught[:, c]])) > allowed:
            below = scores[scores < missed[allowed]]
            thresholds[c] = (missed[allowed] + below.max()) / 2 if len(below) else missed[allowed]
    lowered = replace(start, thresholds=thresholds)
    if held.without_keywords is None:
        return lowered
    alone = replace(held, scores=held.without_keywords, without_keywords=None)  # as new bags may have none
    return with_min_recall(lowered, alone, recall, classes, path)


def _caught(decision: Decision, scores: np.ndarray) -> np.ndarray:
    decided = decision(scores)
    return decided | decided.any(axis=1, keepdims=True) if _any_class_catches(decision) else decided


def _any_class_catches(decision: Decision) -> bool:
    return bool(decision.at_most_one and not decision.gives_one)


def operating_points(decision: Decision, held: HeldOut, classes: list[str]) -> dict[str, dict[str, Any]]:
    """Each class's threshold and, on the held-out bags, its recall and its false alarms. Empty with no thresholds."""
    if decision.thresholds is None and not decision.against_rest:
        return {}
    thresholds = decision.listed_thresholds or [None] * len(classes)
    points: dict[str, dict[str, Any]] = {name: {"threshold": t} for name, t in zip(classes, thresholds, strict=True)}
    if not len(held.labels):
        return points
    decided, caught = decision(held.scores), _caught(decision, held.scores)
    for c, name in enumerate(classes):
        present, absent = held.labels[:, c] > 0, held.labels[:, c] < 0
        if _any_class_catches(decision):
            absent &= ~(held.labels > 0).any(axis=1)
        points[name] |= {"false_alarms": int((decided[:, c] & absent).sum()), "negatives": int(absent.sum())}
        if present.any():
            unit = np.unique(held.unit[present], return_inverse=True)[1]
            recall = Figure.of_rates(caught[present, c], np.ones(len(unit)))
            points[name] |= {"bags": len(unit), "groups": int(unit.max()) + 1}
            points[name] |= {"recall": recall.value, "recall_interval": recall.interval(unit)}
            points[name]["recall_by_name"] = float(decided[present, c].mean())
    return points


def operating_line(name: str, point: dict[str, Any], min_recall: float | None = None) -> str:
    """One of `operating_points`, in words."""
    rule = "no threshold" if point["threshold"] is None else f"threshold {point['threshold']:.4g}"
    if "recall" not in point:
        return f"{name}: {rule}"
    low, high = point["recall_interval"]
    groups = f" in {count(point['groups'], 'group')}" * (point["groups"] < point["bags"])
    alarms = f"{count(point['false_alarms'], 'false alarm')} in {count(point['negatives'], 'bag')}"
    doubt = f"; these bags cannot certify {100 * min_recall:g}%" if min_recall and low < min_recall else ""
    named = f", {point['recall_by_name']:.1%} under that name" * (point["recall_by_name"] < point["recall"])
    return (
        f"{name}: {rule} catches {point['recall']:.1%} of {count(point['bags'], 'held-out bag')}{groups} "
        f"(95% interval {low:.1%} to {high:.1%}){named}, for {alarms}{doubt}"
    )
