"""Stratified splits that keep groups and copies together."""

import warnings

import numpy as np

from mmil.data.catalog import Catalog

_MOST_UNITS, _LUMPS = 3000, 4  # for each stratum and fold


def units(catalog: Catalog) -> np.ndarray:
    """Number the bags so that those tied by a group or by a copied image, even through others, share a number."""
    parent = list(range(len(catalog.bags)))

    def root(bag: int) -> int:
        while parent[bag] != bag:
            parent[bag] = bag = parent[parent[bag]]
        return bag

    first: dict[object, int] = {}
    for i, bag in enumerate(catalog.bags):
        for tie in (*bag.digests(), *([("group", bag.group)] if bag.group else [])):
            low, high = sorted((root(i), root(first.setdefault(tie, i))))
            parent[high] = low
    return np.unique([root(i) for i in range(len(parent))], return_inverse=True)[1]


def strata(labels: np.ndarray) -> np.ndarray:
    """(B, C + 1) bool: the classes present, and last the labelled bags that hold none."""
    present = labels > 0
    return np.column_stack([present, labels.any(axis=1) & ~present.any(axis=1)])


def take(member: np.ndarray, unit: np.ndarray, quota: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw whole units until each stratum has its quota of bags, or is as near as units allow.

    member: (B, S) bool.  unit: (B,).  quota: (S,).  Returns (B,) bool.
    """
    counts = np.zeros((unit.max(initial=-1) + 1, member.shape[1]), np.int32)
    np.add.at(counts, unit, member)
    order, taken, held = rng.permutation(len(counts)), np.zeros(len(counts), bool), np.zeros_like(quota)
    for stratum in np.argsort(member.sum(axis=0), kind="stable"):
        candidates = order[counts[order, stratum] > 0]
        for exact in (True, False):
            candidates = candidates[~taken[candidates]]
            if not exact:
                candidates = candidates[np.argsort(counts[candidates, stratum], kind="stable")][:-1]
            for candidate in candidates:
                missing, offered = quota[stratum] - held[stratum], counts[candidate]
                if missing <= 0:
                    break
                nearer = offered[stratum] < 2 * missing or held[stratum] == 0
                if ((held + offered <= quota) | (offered == 0)).all() if exact else nearer:
                    taken[candidate] = True
                    held += offered
    return taken[unit]


def hold_out(labels: np.ndarray, unit: np.ndarray, fraction: float, rng: np.random.Generator) -> np.ndarray:
    """(B,) bool: `fraction` of each stratum, with at least one bag on each side where it has two."""
    member = strata(labels)
    sizes = member.sum(axis=0)
    return take(member, unit, np.clip(np.round(fraction * sizes).astype(int), 1, np.maximum(sizes - 1, 0)), rng)


def _lumped(unit: np.ndarray, stratum: np.ndarray, folds: int) -> np.ndarray:
    """Very many units, dealt into fewer of like stratum, since scikit-learn weighs every fold for each in Python."""
    if unit.max() < _MOST_UNITS:
        return unit
    its_stratum = np.zeros(unit.max() + 1, int)
    its_stratum[unit] = stratum
    rank = np.argsort(np.argsort(its_stratum, kind="stable"))
    return (its_stratum * _LUMPS * folds + rank % (_LUMPS * folds))[unit]


def folds(labels: np.ndarray, unit: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each bag's fold, stratified by its rarest class. There are fewer folds if the bags allow no more."""
    from sklearn.model_selection import StratifiedGroupKFold

    member = strata(labels)
    rarest = np.where(member, member.sum(axis=0), len(member) + 1).argmin(axis=1)
    count = min(count, len(np.unique(unit)), np.bincount(rarest).max())
    fold = np.zeros(len(labels), int)
    if count > 1:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            shuffled = _lumped(rng.permutation(unit.max() + 1)[unit], rarest, count)
            for number, (_, held) in enumerate(StratifiedGroupKFold(count).split(fold, rarest, shuffled)):
                fold[held] = number
    return np.unique(fold, return_inverse=True)[1]
