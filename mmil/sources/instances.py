"""The instances that learners see, and samples of them that fit in memory."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from mmil.compute.threads import in_order
from mmil.features.backbones.settings import has_tokens
from mmil.geometry import tokens
from mmil.stores.contents import Arrays, Item, Recipe, stacked
from mmil.stores.reading import Store

_SAMPLE_BAGS, _SAMPLE_VALUES = 200, 12_000_000


class Instances(NamedTuple):
    features: np.ndarray
    boxes: np.ndarray | None
    image: np.ndarray | None


def stored_instances(item: Item) -> Instances:
    return Instances(
        item.rows["instances/features"], item.rows.get("instances/boxes"), item.rows.get("instances/image")
    )


def token_grids(item: Item) -> list[np.ndarray]:
    """Each image's tokens, (G * G, D)."""
    return np.split(item.rows["instances/features"], len(item.bag.images))


def pooled_boxes(item: Item, recipe: Recipe, windows: bool) -> list[np.ndarray] | None:
    """For each image, the boxes to pool from its tokens: its proposals, or else windows if those are wanted."""
    if "regions/boxes" in item.rows:
        return [item.rows["regions/boxes"][item.rows["regions/image"] == i] for i in range(len(item.bag.images))]
    if windows and has_tokens(recipe):
        side = round(len(token_grids(item)[0]) ** 0.5)
        return [tokens.window_boxes(side, image.size) for image in item.bag.images]
    return None


def instances_of(item: Item, recipe: Recipe, windows: bool = False) -> Instances:
    """A bag's stored rows or, from token grids, the mean token of each of `pooled_boxes`."""
    boxes = pooled_boxes(item, recipe, windows)
    if boxes is None:
        return stored_instances(item)
    from mmil.compute.halves import widen

    features = [
        tokens.box_weights(round(len(grid) ** 0.5), its_boxes, image.size) @ widen(grid)
        for grid, its_boxes, image in zip(token_grids(item), boxes, item.bag.images, strict=True)
    ]
    return Instances(np.concatenate(features), np.concatenate(boxes), np.repeat(range(len(boxes)), [*map(len, boxes)]))


class Sampler:
    """Draws instances from some bags of a store. The draw from a bag depends on it and the seed alone."""

    def __init__(self, store: Store, indices: np.ndarray, seed: int, windows: bool) -> None:
        self._store, self._indices, self._seed, self._windows = store, indices, seed, windows
        self.dimension = store.shapes()["instances/features"][0][1]
        self.counts = np.diff(store.offsets.get("regions", store.offsets["instances"]))[indices]
        if windows and has_tokens(store.recipe) and "regions" not in store.offsets:
            images = np.diff(store.offsets["images"])[indices]
            self.counts = images * len(tokens.window_boxes(round((self.counts[0] / images[0]) ** 0.5), (1, 1)))

    def draw(self, position: int, size: int) -> np.ndarray:
        """The features of `size` instances of a bag, in their order."""
        item = self._store.read(self._indices[position])
        features = instances_of(item, self._store.recipe, self._windows).features
        if size < len(features):
            rng = np.random.default_rng([self._seed, int(item.bag.digest[:8], 16)])
            features = features[np.sort(rng.choice(len(features), size, replace=False))]
        return features

    def mixed(self, total: int, jobs: int | None) -> np.ndarray:
        """About `total` instances, spread over at most 2,000 of the bags, as float32."""
        from mmil.compute.halves import widen

        positions = np.arange(0, len(self.counts), -(-len(self.counts) // 2000))
        sizes = within_budget(self.counts[positions], total)
        return widen(
            np.concatenate(list(in_order(lambda i: self.draw(positions[i], sizes[i]), range(len(sizes)), jobs)))
        )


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


def thinned_rows(features: Callable[[int], Arrays], count: int, jobs: int | None) -> Arrays:
    """A float32 sample of each of the arrays that `features` gives, evenly from some of `count` bags."""
    positions = range(0, count, -(-count // _SAMPLE_BAGS))

    def thinned(position: int) -> Arrays:
        return {
            name: rows[:: 1 + rows.size * len(positions) // _SAMPLE_VALUES].astype(np.float32)
            for name, rows in features(position).items()
        }

    return stacked(list(in_order(thinned, positions, jobs)))
