"""The instances that learners see: a bag's stored rows, or boxes pooled from its token grids."""

from typing import NamedTuple

import numpy as np

from mmil.features.backbones.settings import has_tokens
from mmil.geometry import tokens
from mmil.stores.contents import Item, Recipe, Stored


class Instances(NamedTuple):
    """A bag's feature vectors (n, D) and, where they have a place, each one's box (n, 4) and image (n,)."""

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


def instance_counts(source: Stored, indices: np.ndarray, windows: bool = False) -> np.ndarray:
    """How many instances `instances_of` gives for each of these bags, without reading them."""
    offsets = source.offsets
    counts = np.diff(offsets.get("regions", offsets["instances"]))[indices]
    if windows and has_tokens(source.header.recipe) and "regions" not in offsets:
        images = np.diff(offsets["images"])[indices]
        return images * len(tokens.window_boxes(round((counts[0] / images[0]) ** 0.5), (1, 1)))
    return counts
