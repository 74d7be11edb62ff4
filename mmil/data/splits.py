"""Stratified splits that keep groups, copies and near-copies together."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, zip_longest

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.catalog import Catalog
from mmil.errors import some
from mmil.messages import count, log

_MOST_UNITS, _LUMPS = 3000, 4  # for each stratum and fold
_MOST_BAGS = 20_000


def units(catalog: Catalog, warn: bool = False) -> np.ndarray:
    """Number the bags so that those tied by a group, a copy or a near-copy, even through others, share a number.

    With `warn`, it says where most of a class looks alike, and is taken for separate images all the same.
    """
    from mmil.compute.neighbours import components

    first: dict[object, int] = {}
    ties = [
        (i, earlier)
        for i, bag in enumerate(catalog.bags)
        for tie in (*(bag.digests() if bag.images else (bag.likeness or bag.digest,)), bag.group and (bag.group,))
        if tie and (earlier := first.setdefault(tie, i)) != i
    ]
    bag, chain = chains_of_near_copies(catalog, warn=warn)
    alike = np.column_stack([bag, bag[np.unique(chain, return_index=True)[1]][chain]])
    return components(len(catalog.bags), np.concatenate([np.array(ties, int).reshape(-1, 2), alike]))


def chains_of_near_copies(
    catalog: Catalog, others: Sequence[bytes] = (), warn: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The bag of each image that has an appearance; and for those, then `others`, a number that near-copies share."""
    known = [(i, image.appearance) for i, bag in enumerate(catalog.bags) for image in bag.images if image.appearance]
    bag = np.array([i for i, _ in known], int)
    if not known:
        return bag, np.arange(len(others))
    from mmil.images.near_copies import near_copies

    member = np.pad(strata(catalog.labels), ((0, len(others)), (0, 0)))
    owner = np.concatenate([bag, len(catalog.bags) + np.arange(len(others))])
    chains = near_copies([*(appearance for _, appearance in known), *others], owner, member)
    if warn and (alike := [catalog.bags[i].name for i in bag[chains.look_alike] if not catalog.bags[i].group]):
        log.warning(
            f"{count(len(alike), 'image')} look much alike ({some(alike)}), and are split as separate ones; if they "
            "show one and the same thing, give them a group, or the figures will be too high"
        )
    return bag, chains.number


def drawing_order(catalog: Catalog, unit: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The units, shuffled by a seeded hash of their names, so that adding bags leaves the others in their order."""
    names: dict[int, str] = {}
    for number, bag in zip(unit.tolist(), catalog.bags, strict=True):
        name = bag.group or bag.name
        names[number] = min(name, names.get(number, name))
    salt = rng.bytes(16)
    return np.argsort([digest_of(salt + names[number].encode()) for number in range(len(names))], kind="stable")


def strata(labels: np.ndarray) -> np.ndarray:
    """(B, C + 1) bool: the classes present, and last the labelled bags that hold none."""
    present = labels > 0
    return np.column_stack([present, labels.any(axis=1) & ~present.any(axis=1)])


def _strata_as_met(labels: np.ndarray) -> np.ndarray:
    """`strata` in the order of their first bags, so that a draw is the same if a class is named the negative label."""
    member = strata(labels)
    return member[:, np.argsort(np.vstack([member, np.ones(member.shape[1], bool)]).argmax(axis=0), kind="stable")]


def named_strata(catalog: Catalog) -> tuple[np.ndarray, np.ndarray]:
    """A catalog's `strata`, and their names."""
    return strata(catalog.labels), np.array([*catalog.classes, catalog.negative_label or "(none)"], object)


def take(member: np.ndarray, unit: np.ndarray, quota: np.ndarray, order: np.ndarray) -> np.ndarray:
    """Take whole units, in `order`, until each stratum has its quota of bags, or is as near as units allow.

    member: (B, S) bool.  unit: (B,).  quota: (S,).  Returns (B,) bool.
    """
    counts = np.zeros((unit.max(initial=-1) + 1, member.shape[1]), np.int32)
    np.add.at(counts, unit, member)
    taken, held = np.zeros(len(counts), bool), np.zeros_like(quota)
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


def hold_out(labels: np.ndarray, unit: np.ndarray, fraction: float, order: np.ndarray) -> np.ndarray:
    """(B,) bool: `fraction` of each stratum, with at least one bag on each side where it has two."""
    member = strata(labels)
    sizes = member.sum(axis=0)
    return take(member, unit, np.clip(np.round(fraction * sizes).astype(int), 1, np.maximum(sizes - 1, 0)), order)


def _lumped(unit: np.ndarray, stratum: np.ndarray, folds: int) -> np.ndarray:
    """Very many units, dealt into fewer of like stratum, since scikit-learn weighs every fold for each in Python."""
    if unit.max() < _MOST_UNITS:
        return unit
    its_stratum = np.zeros(unit.max() + 1, int)
    its_stratum[unit] = stratum
    rank = np.argsort(np.argsort(its_stratum, kind="stable"))
    return (its_stratum * _LUMPS * folds + rank % (_LUMPS * folds))[unit]


def _thinned(unit: np.ndarray, stratum: np.ndarray) -> np.ndarray:
    """Very many bags as fewer, with the same mix in each unit, since scikit-learn counts them in Python."""
    cell = unit * (stratum.max() + 1) + stratum
    order = np.argsort(cell, kind="stable")
    rank = np.arange(len(cell)) - np.searchsorted(cell[order], cell[order])
    return order[rank % (1 + len(cell) // _MOST_BAGS) == 0]


def folds(labels: np.ndarray, unit: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Each bag's fold, stratified by its rarest class. There are fewer folds if the bags allow no more."""
    from sklearn.model_selection import StratifiedGroupKFold

    member = _strata_as_met(labels)
    rarest = np.where(member, member.sum(axis=0), len(member) + 1).argmin(axis=1)
    count = min(count, int(np.count_nonzero(np.bincount(unit))), int(np.bincount(rarest).max()))
    fold = np.zeros(len(labels), int)
    if count > 1:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "The least populated class")
            shuffled = _lumped(rng.permutation(unit.max() + 1)[unit], rarest, count)
            some, of_unit = _thinned(shuffled, rarest), np.zeros(shuffled.max() + 1, int)
            for number, (_, held) in enumerate(StratifiedGroupKFold(count).split(some, rarest[some], shuffled[some])):
                of_unit[shuffled[some[held]]] = number
            fold = of_unit[shuffled]
    return np.unique(fold, return_inverse=True)[1]


def balanced_order(labels: np.ndarray, rng: np.random.Generator) -> Iterator[int]:
    """The labelled bags in a random order that takes one of each stratum in turn."""
    return in_turns(rng.permutation(np.flatnonzero(member)) for member in _strata_as_met(labels).T)


def in_turns(lists: Iterable[np.ndarray]) -> Iterator[int]:
    """The first bag of each list, then the second, and so on. None comes twice."""
    turns = zip_longest(*(bags.tolist() for bags in lists))
    return (bag for bag in dict.fromkeys(chain.from_iterable(turns)) if bag is not None)
