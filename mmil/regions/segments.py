"""Object proposals from grouping a backbone's tokens.

Several clusterings of the grid each give a tree of groups. Two small networks adjust and rank every group's box,
by cues that do not depend on the backbone: its shape, how alike its tokens are, and how unlike its surroundings.
"""

from functools import cache

import numpy as np

from mmil.compute.halves import widen
from mmil.compute.jit import compiled
from mmil.features.scaling import unit
from mmil.geometry.boxes import Size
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
    borders = {smooth: np.concatenate([g[0], g[-1], g[:, 0], g[:, -1]]).mean(axis=0) for smooth, g in grids.items()}
    found = [
        _groups(merge_tree(grids[smooth], exponent), size_of(tokens), borders[smooth], (float(smooth), exponent))
        for smooth, exponent in _TREES
    ]
    boxes, cues = (np.concatenate(parts) for parts in zip(*found, strict=True))
    _, same, times = np.unique(boxes @ (sides.max() + 1) ** np.arange(4), return_inverse=True, return_counts=True)
    cues[:, -1] = np.log(times)[same]
    return boxes / sides, cues


@compiled
def _groups(tree: Tree, side: Size, border: np.ndarray, kind: tuple[float, float]) -> tuple[np.ndarray, np.ndarray]:
    """One tree's boxes in tokens, and all their cues but the last. `border` is the mean token there."""
    (columns, rows), leaves, root = side, len(tree.children) + 1, len(tree.size) - 1
    parent, nodes = np.full(root + 1, root), np.flatnonzero(tree.size >= 3)
    for joined in range(leaves, root + 1):
        parent[tree.children[joined - leaves, 0]] = parent[tree.children[joined - leaves, 1]] = joined
    cues = np.empty((len(nodes), 24))
    for i, node in enumerate(nodes):
        (x0, y0, x1, y1), (a, b), size, above = (
            tree.boxes[node],
            tree.children[node - leaves],
            tree.size[node],
            parent[node],
        )
        own = on_border = overall = np.float32(0)
        for d in range(len(border)):
            value = tree.means[node, d]
            own, on_border, overall = (
                own + value * value,
                on_border + value * border[d],
                overall + value * tree.means[root, d],
            )
        cues[i, :3] = size / leaves, (x1 - x0) / columns, (y1 - y0) / rows
        cues[i, 3:6] = tree.cost[node], tree.cost[above], tree.size[above] / size
        for ratio in range(6):
            cues[i, ratio] = np.log(cues[i, ratio] + 1e-4)
        cues[i, 6:9] = own, tree.apart[above] * np.float32(node < root), tree.apart[node]
        cues[i, 9] = size / ((x1 - x0) * (y1 - y0))
        cues[i, 10:13] = min(tree.size[a], tree.size[b]) / size, on_border, overall
        cues[i, 13:17] = x0 / columns, y0 / rows, x1 / columns, y1 / rows
        cues[i, 17:21] = x0 == 0, y0 == 0, x1 == columns, y1 == rows
        cues[i, 21:23] = kind
    return tree.boxes[nodes], cues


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
