"""Object proposals from grouping a backbone's tokens.

Several clusterings of the grid each give a tree of groups. Two small networks adjust and rank every group's box,
by cues that do not depend on the backbone: its shape, how alike its tokens are, and how unlike its surroundings.
"""

from functools import cache

import numpy as np

from mmil.compute.halves import widen
from mmil.features.scaling import unit
from mmil.geometry.suppression import suppress
from mmil.geometry.tokens import size_of
from mmil.objects.affinity import diffuse
from mmil.regions.merging import Tree, merge_tree
from mmil.regions.settings import SEGMENT_WEIGHTS

_TREES = ((False, 1.0), (False, 0.5), (False, 0.15), (True, 0.6), (True, 0.2))  # tokens diffused first, and exponent
_OVERLAP = 0.7


def propose(tokens: np.ndarray, limit: int) -> np.ndarray:
    """At most `limit` boxes, as fractions of the image, best first. tokens: (h, w, D)."""
    if tokens[..., 0].size < 4:
        return np.array([[0, 0, 1, 1]])
    boxes, cues = candidates(tokens)
    order = np.argsort(-_apply("rank", cues)[:, 0], kind="stable")
    return suppress(nudged(boxes, _apply("move", cues))[order], _OVERLAP, limit)


def candidates(tokens: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The box of every group of three or more tokens, as fractions, and its cues."""
    sides, flat = np.tile(size_of(tokens), 2), widen(tokens).reshape(-1, tokens.shape[2])
    plain = unit(flat - flat.mean(axis=0) / 2).reshape(tokens.shape)
    grids = {False: plain, True: unit(diffuse(plain, plain))}
    found = [
        _groups(merge_tree(grids[smooth], exponent), grids[smooth], (smooth, exponent)) for smooth, exponent in _TREES
    ]
    boxes, cues = (np.concatenate(parts) for parts in zip(*found, strict=True))
    _, same, times = np.unique(boxes @ (sides.max() + 1) ** np.arange(4), return_inverse=True, return_counts=True)
    return boxes / sides, np.column_stack([cues, np.log(times[same])])


def _groups(tree: Tree, grid: np.ndarray, kind: tuple[bool, float]) -> tuple[np.ndarray, np.ndarray]:
    side, leaves, root = np.array(size_of(grid)), grid[..., 0].size, len(tree.size) - 1
    parent, sibling = np.full((2, root + 1), root)
    parent[tree.children], sibling[tree.children] = np.arange(leaves, root + 1)[:, None], tree.children[:, ::-1]
    nodes = np.flatnonzero(tree.size >= 3)
    boxes, size, mean, children = tree.boxes[nodes], tree.size[nodes], tree.means[nodes], tree.children[nodes - leaves]
    sides = boxes[:, 2:] - boxes[:, :2]
    border = np.concatenate([grid[0], grid[-1], grid[:, 0], grid[:, -1]]).mean(axis=0)
    ratios = [size / leaves, sides / side, tree.cost[nodes], tree.cost[parent[nodes]], tree.size[parent[nodes]] / size]
    contrasts = [mean, mean - tree.means[sibling[nodes]], tree.means[children[:, 0]] - tree.means[children[:, 1]]]
    cues = [
        np.log(np.column_stack(ratios) + 1e-4),
        *(np.einsum("ij,ij->i", contrast, contrast) for contrast in contrasts),
        *(size / sides.prod(axis=1), tree.size[children].min(axis=1) / size, mean @ border, mean @ tree.means[root]),
        *(boxes / np.tile(side, 2), boxes[:, :2] == 0, boxes[:, 2:] == side, np.tile(kind, (len(nodes), 1))),
    ]
    return boxes, np.column_stack(cues)


def nudged(boxes: np.ndarray, moves: np.ndarray) -> np.ndarray:
    """Move each side by a share of the box's size. Half the predicted move does best: a whole one spoils good boxes."""
    return np.clip(boxes + moves / 2 * np.tile(boxes[:, 2:] - boxes[:, :2], 2), 0, 1)


def _apply(network: str, cues: np.ndarray) -> np.ndarray:
    first, first_bias, second, second_bias = (_learnt()[f"{network}{i}"] for i in range(4))
    return np.maximum(0, cues @ first + first_bias) @ second + second_bias


@cache
def _learnt() -> dict[str, np.ndarray]:
    with np.load(SEGMENT_WEIGHTS) as file:
        return dict(file)
