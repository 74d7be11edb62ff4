"""The instances that learners see: a bag's stored rows, or boxes pooled from its token grids."""

from typing import NamedTuple

import numpy as np

from mmil.features.backbones.settings import has_tokens
from mmil.geometry import tokens
from mmil.stores.contents import Item, Recipe, Stored
from mmil.stores.reading import Store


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
    """Each image's tokens, (h, w, D)."""
    return tokens.as_grids(item.rows, "instances/features")


def guide_pixels(item: Item, image: int) -> np.ndarray | None:
    """An image at a few pixels a token, (H, W, 3), if the store keeps that."""
    if "instances/pixels" not in item.rows:
        return None
    cells = tokens.as_grids(item.rows, "instances/pixels")[image]
    return cells.swapaxes(1, 2).reshape(len(cells) * cells.shape[2], -1, 3)


def pooled_boxes(item: Item, recipe: Recipe, windows: bool) -> list[np.ndarray] | None:
    """For each image, the boxes to pool from its tokens: its proposals, or else windows if those are wanted."""
    if "regions/boxes" in item.rows:
        return [item.rows["regions/boxes"][item.rows["regions/image"] == i] for i in range(len(item.bag.images))]
    if windows and has_tokens(recipe):
        grids = zip(token_grids(item), item.bag.images, strict=True)
        return [tokens.window_boxes(tokens.size_of(grid), image.size) for grid, image in grids]
    return None


def instances_of(item: Item, recipe: Recipe, windows: bool = False) -> Instances:
    """A bag's stored rows or, from token grids, the mean token of each of `pooled_boxes`."""
    boxes = pooled_boxes(item, recipe, windows)
    if boxes is None:
        return stored_instances(item)
    from mmil.compute.halves import widen

    features = [
        tokens.box_weights(tokens.size_of(grid), its_boxes, image.size) @ widen(grid).reshape(-1, grid.shape[2])
        for grid, its_boxes, image in zip(token_grids(item), boxes, item.bag.images, strict=True)
    ]
    return Instances(np.concatenate(features), np.concatenate(boxes), np.repeat(range(len(boxes)), [*map(len, boxes)]))


def instance_counts(source: Stored, indices: np.ndarray, windows: bool = False) -> np.ndarray:
    """How many instances `instances_of` gives for each of these bags, without reading them."""
    offsets = source.offsets
    counts = np.diff(offsets.get("regions", offsets["instances"]))[indices]
    if windows and has_tokens(source.header.recipe) and "regions" not in offsets:
        assert isinstance(source, Store)
        stored = source.array("images/grid") if "images/grid" in source.shapes() else None
        sizes = tokens.grid_sizes(stored, offsets["instances"][-1], offsets["images"][-1])
        shapes, which = np.unique(sizes, axis=0, return_inverse=True)
        each = np.array([len(tokens.window_boxes(shape, (1, 1))) for shape in shapes.tolist()])[which.ravel()]
        return np.add.reduceat(each, offsets["images"][:-1])[indices]
    return counts
