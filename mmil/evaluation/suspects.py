"""Rank labels by the probability that they are wrong.

A label is taken to be the truth, which the scores foretell with probability p, passed through random slips:

    P(the given label) = kept * p + slipped * (1 - p)            odds that it is wrong = slipped * (1 - p) / (kept * p)

The scores' scale and the rates of slips are fitted to the given labels by maximum likelihood. So any kind of model
serves, and where a bag can hold several classes, forgotten classes and false ones each weigh as they occur.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from mmil.data import splits
from mmil.data.catalog import Catalog
from mmil.evaluation.beliefs import Beliefs
from mmil.stores.reading import Store

_USUAL_SLIPS = 0.05  # of the bags, before the labels say otherwise
_MOST_SLIPS = 0.3
_FITTED_VALUES = 200_000
_MOST_RIVALS = 20  # distinct labels of one chain of near-copies that are compared


class Suspect(NamedTuple):
    index: int  # type: ignore[assignment]
    suggested: str
    score: float
    twin: int | None  # a near-copy with another label


class _Verdict(NamedTuple):
    odds: np.ndarray  # (B,) that the label is wrong
    agreement: np.ndarray  # (B,) the probability that the scores alone give the label
    suggested: np.ndarray  # (B, K) bool


def suspects(store: Store) -> list[Suspect]:
    """The labelled bags that the user has not yet confirmed or changed, the likeliest mistakes first.

    A bag of a class that the model does not know cannot be judged, and is left out.
    """
    catalog, beliefs = store.catalog, Beliefs.of(store)
    unknown_class = (catalog.labels > 0).sum(axis=1) > (beliefs.labels > 0).sum(axis=1)
    usable = (beliefs.labels > 0 if beliefs.exclusive else beliefs.labels).any(axis=1)
    bags = np.flatnonzero(usable & ~unknown_class)
    if not len(bags):
        return []
    labels = beliefs.labels[bags]
    odds, agreement, suggested = (_one_class if beliefs.exclusive else _any_classes)(beliefs.logits[bags], labels)
    scores, twins = odds / (1 + odds), {}
    for doubtful, trusted in _disagreeing_copies(catalog.take(bags), agreement):
        # One of the two is wrong, unless the scores tell them apart, like a camera's frames with and without a fox.
        for bag, twin, most in ((doubtful, trusted, 1), (trusted, doubtful, 0.5)):
            scores[bag] = max(scores[bag], min(most, 1 - agreement[doubtful]))
            twins[bag] = int(bags[twin])
            if agreement[doubtful] <= 0.5 and np.array_equal(suggested[bag], labels[bag] > 0):
                suggested[bag] = labels[twin] > 0
    return [
        Suspect(int(bags[i]), beliefs.label(suggested[i]), float(scores[i]), twins.get(i))
        for i in np.lexsort((-odds, -scores)).tolist()
        if not catalog.bags[bags[i]].corrected
    ]


def _one_class(logits: np.ndarray, labels: np.ndarray) -> _Verdict:
    given, rivals = labels.argmax(axis=1), max(1, labels.shape[1] - 1)
    leads = logits - np.take_along_axis(logits, given[:, None], axis=1)

    def terms(rows: slice, log_scale: float, slips: float) -> tuple[np.ndarray, ...]:
        p = 1 / np.exp((np.exp(log_scale) * leads[rows]).clip(-50, 50)).sum(axis=1)
        return (1 - _rate(slips)) * p, _rate(slips) / rivals * (1 - p), p

    right, wrong, p = terms(slice(None), *_fitted(terms, [0, _logit(_USUAL_SLIPS)], leads))
    return _Verdict(wrong / right, p, np.arange(labels.shape[1]) == logits.argmax(axis=1)[:, None])


def _any_classes(logits: np.ndarray, labels: np.ndarray) -> _Verdict:
    def terms(rows: slice, log_scale: float, bias: float, false: float, forgotten: float) -> tuple[np.ndarray, ...]:
        present, added, dropped = labels[rows] > 0, _rate(false), _rate(forgotten)
        p = 1 / (1 + np.exp((-labels[rows] * (np.exp(log_scale) * logits[rows] + bias)).clip(-50, 50)))
        right, wrong = np.where(present, 1 - dropped, 1 - added) * p, np.where(present, added, dropped) * (1 - p)
        return np.where(labels[rows] == 0, 1, right), wrong * (labels[rows] != 0), np.where(labels[rows] == 0, 1, p)

    start = [0, 0, _logit(_USUAL_SLIPS / labels.shape[1]), _logit(_USUAL_SLIPS)]
    right, wrong, p = terms(slice(None), *_fitted(terms, start, logits))
    false, forgotten = ((wrong / right * (labels == side)).max(axis=1) for side in (1, -1))
    swapped = false * forgotten / _USUAL_SLIPS  # one slip, not two
    return _Verdict(false + forgotten + swapped, p.min(axis=1), np.where(p < 0.5, labels < 0, labels > 0))


def _rate(logit: float) -> float:
    return float(_MOST_SLIPS / (1 + np.exp(-logit)))


def _logit(rate: float) -> float:
    return float(np.log(rate / (_MOST_SLIPS - rate)))


def _fitted(terms: Callable[..., tuple[np.ndarray, ...]], start: list[float], values: np.ndarray) -> np.ndarray:
    """The likeliest parameters on a sample of the bags. A weak prior holds them near `start` where bags are few."""
    from scipy.optimize import minimize

    sample = slice(None, None, 1 + values.size // _FITTED_VALUES)

    def loss(parameters: np.ndarray) -> float:
        right, wrong, _ = terms(sample, *parameters)
        return float(np.square(parameters - start).sum() / 4 - np.log(right + wrong).sum())

    return np.asarray(minimize(loss, start, bounds=[(value - 8, value + 8) for value in start]).x)


def _disagreeing_copies(catalog: Catalog, agreement: np.ndarray) -> list[tuple[int, int]]:
    """Each bag that has a near-copy with another label which the scores like better, and the best such copy."""
    unit = splits.units(replace(catalog, bags=[bag._replace(group="") for bag in catalog.bags]))
    best, pairs = defaultdict[int, dict[bytes, int]](dict), []
    tied = np.flatnonzero(np.bincount(unit)[unit] > 1)
    for bag in tied[np.argsort(-agreement[tied], kind="stable")].tolist():
        label, rivals = catalog.labels[bag], best[unit[bag]]
        pairs += [(bag, other) for other in rivals.values() if (label * catalog.labels[other] < 0).any()][:1]
        if len(rivals) < _MOST_RIVALS:
            rivals.setdefault(label.tobytes(), bag)
    return pairs
