"""The instances that learners see, and the training rows that fit in memory."""

from typing import NamedTuple

import numpy as np

from mmil.compute.threads import in_order
from mmil.stores.contents import Item, Recipe
from mmil.stores.reading import Store


class Instances(NamedTuple):
    features: np.ndarray
    boxes: np.ndarray
    image: np.ndarray


def instances_of(item: Item, recipe: Recipe) -> Instances:
    return Instances(item.rows["instances/features"], item.rows["instances/boxes"], item.rows["instances/image"])


def instance_counts(store: Store) -> np.ndarray:
    return np.diff(store.offsets["instances"])


def dimension_of(store: Store) -> int:
    return store.shapes()["instances/features"][0][1]


def within_budget(sizes: np.ndarray, budget: int) -> np.ndarray:
    """Cap the largest bags so that all sum to at most `budget`; each keeps at least one.

    >>> within_budget(np.array([2, 10, 20]), 12).tolist()
    [2, 5, 5]
    """
    low, high = 1, int(sizes.max())
    while low < high:
        cap = (low + high + 1) // 2
        low, high = (cap, high) if np.minimum(sizes, cap).sum() <= budget else (low, cap - 1)
    return np.minimum(sizes, low)


def sample_of(store: Store, index: int, size: int, seed: int) -> np.ndarray:
    """The features of `size` instances of a bag, in their order."""
    features = instances_of(store.read(index), store.recipe).features
    if size < len(features):
        rng = np.random.default_rng([seed, int(store.catalog.bags[index].digest[:8], 16)])
        features = features[np.sort(rng.choice(len(features), size, replace=False))]
    return features


def pooled_sample(store: Store, indices: np.ndarray, total: int, seed: int, jobs: int | None) -> np.ndarray:
    """About `total` instances, spread over at most 2,000 of the bags, as float32."""
    from mmil.compute.halves import widen

    indices = indices[:: -(-len(indices) // 2000)]
    sizes = within_budget(instance_counts(store)[indices], total)
    parts = in_order(lambda i: sample_of(store, indices[i], sizes[i], seed), range(len(indices)), jobs)
    return widen(np.concatenate(list(parts)))
