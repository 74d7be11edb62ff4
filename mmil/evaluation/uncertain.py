"""Rank unlabelled bags by how much their labels would teach: those that the model doubts, and that are varied.

A labelled bag covers those that look like it. Each pick is the bag that adds most to

    sum over unlabelled bags i of doubt[i] * max over labelled or picked bags j of similarity[i, j]

so it stands for many doubtful bags, and for none that an earlier pick stands for. Any first part of the list is a
good batch. This is uncertainty-weighted facility location, solved greedily.
"""

from typing import NamedTuple

import numpy as np

from mmil.data import splits
from mmil.evaluation.beliefs import Beliefs
from mmil.features.scaling import unit
from mmil.sources.selection import parts_of
from mmil.stores.predictions import unfamiliar_bags
from mmil.stores.reading import Store

_CANDIDATES, _PICKS, _LABELLED = 4000, 1000, 20_000  # beyond the picks, bags follow by doubt alone
_REACH = 0.3  # similarity is exp((cosine - 1) / reach)
_DOUBT_POWER = 2
_CLOSE_CALL = 1.0  # in logits


class Candidate(NamedTuple):
    index: int  # type: ignore[assignment]
    suggested: str
    reason: str
    score: float  # what it adds, as a share of what the first adds


def uncertain(store: Store) -> list[Candidate]:
    """The unlabelled bags, the best to label first. Those that could not train, or that the user gave up, come last."""
    catalog = store.catalog
    if catalog.labelled.all():
        return []
    beliefs, predicted, unfamiliar = Beliefs.of(store), store.array("bags/predicted") > 0, unfamiliar_bags(store)
    margins, close = _closest_calls(beliefs)
    trains, tests = _sides(store)
    given_up = np.array([bool(bag.corrected) for bag in catalog.bags])
    unlabelled = np.flatnonzero(~catalog.labelled)
    unlabelled = unlabelled[np.argsort(margins[unlabelled], kind="stable")]
    pool, gains = unlabelled[~(tests | given_up)[unlabelled]], dict[int, float]()
    doubt = np.linspace(1, 0, len(pool), endpoint=False) ** _DOUBT_POWER  # by rank, which no scale of scores changes
    if len(pool) and "bags/sketch" in store.shapes():
        picks = _varied(store.array("bags/sketch"), pool, doubt, np.flatnonzero(trains))
        gains = {int(pool[place]): gain for place, gain in picks}
    first, least = max(gains.values(), default=1), min(gains.values(), default=1)
    for bag, its_doubt in zip(pool.tolist(), doubt.tolist(), strict=True):
        gains.setdefault(bag, least * its_doubt)
    gains |= {bag: 0.0 for bag in unlabelled.tolist() if bag not in gains}

    def reason(bag: int) -> str:
        if tests[bag] or given_up[bag]:
            return "would not train: it belongs with the test bags" if tests[bag] else "you could not tell"
        if unfamiliar is not None and unfamiliar[bag]:
            return "unlike the labelled bags"
        doubted = " or ".join(beliefs.names[c] for c in close[bag]) + " or not" * (not beliefs.exclusive)
        return f"could be {doubted}" if margins[bag] < _CLOSE_CALL else "stands for others with no label"

    def suggested(bag: int) -> str:
        return beliefs.label(predicted[bag])

    return [Candidate(bag, suggested(bag), reason(bag), gain / first) for bag, gain in gains.items()]


def _closest_calls(beliefs: Beliefs) -> tuple[np.ndarray, np.ndarray]:
    """Each bag's narrowest margin (B,), and the two classes that it parts or the one that it is about."""
    if beliefs.exclusive:
        best = np.argsort(-beliefs.logits, axis=1)[:, :2]
        return np.ptp(np.take_along_axis(beliefs.logits, best, axis=1), axis=1), best
    margins = np.abs(beliefs.logits)
    return margins.min(axis=1), margins.argmin(axis=1)[:, None]


def _sides(store: Store) -> tuple[np.ndarray, np.ndarray]:
    """(B,) bool: the bags that trained; and the test bags, with their groups and near-copies."""
    catalog, history = store.catalog, store.header.history
    trains = np.array([bag.digest in history.digests for bag in catalog.bags])
    parts = parts_of(catalog, store.path, None, history)
    tests = np.zeros(len(trains), bool) if parts is None else parts == "test"
    if (tests & catalog.labelled).any():
        units = splits.units(catalog)
        tests |= np.isin(units, units[tests & catalog.labelled])
    return trains, tests


def _varied(sketches: np.ndarray, pool: np.ndarray, doubt: np.ndarray, labelled: np.ndarray) -> list[tuple[int, float]]:
    """Places in `pool`, with their gains. A large pool is sampled by doubt, and its sample then counts evenly."""
    rng, places = np.random.default_rng(0), np.arange(len(pool))
    if len(pool) > _CANDIDATES:
        chance = np.minimum(1, _CANDIDATES * doubt / doubt.sum())
        places = np.flatnonzero(rng.random(len(pool)) < chance)
        doubt = doubt[places] / chance[places]
    candidates = unit(sketches[pool[places]].astype(np.float32))

    def similarity(others: np.ndarray) -> np.ndarray:
        return np.asarray(np.exp((others @ candidates.T - 1) / np.float32(_REACH)))

    covered = np.zeros(len(places), np.float32)
    for block in np.array_split(rng.permutation(labelled)[:_LABELLED], 10):
        covered = np.maximum(covered, similarity(unit(sketches[block].astype(np.float32))).max(axis=0, initial=0))
    picks = greedy_cover(similarity(candidates), doubt.astype(np.float32), covered, _PICKS)
    return [(int(places[pick]), gain) for pick, gain in picks]


def greedy_cover(
    similarity: np.ndarray, weights: np.ndarray, covered: np.ndarray, most: int
) -> list[tuple[int, float]]:
    """Rows of `similarity` (N, N) that in turn add most to weights @ covered, with what each adds.

    Gains only fall, so an old one is a bound, and only the best need be worked out again.

    >>> similarity = np.array([[1, 0.75, 0], [0.75, 1, 0], [0, 0, 1]])
    >>> greedy_cover(similarity, np.array([2.0, 3, 1]), np.zeros(3), 3)
    [(1, 4.5), (2, 1.0), (0, 0.5)]
    """
    bounds, picks = np.full(len(weights), np.inf), list[tuple[int, float]]()
    while len(picks) < most and bounds[best := int(bounds.argmax())] > 0:
        bounds[best] = gain = float(np.maximum(similarity[best] - covered, 0) @ weights)
        if gain > 0 and gain >= bounds.max():
            picks.append((best, gain))
            covered, bounds[best] = np.maximum(covered, similarity[best]), 0
    return picks
