"""From one class's map of an image to its objects, each with a box, a mask and a score.

Any basin of the map, or set of joined basins, may be an object. Two neighbours are likely to be two objects if much of
each lies above the saddle between them. Both readings are kept, scored by how likely they are, how high their peak is
and how large they are. The best that share no pixel are believed in.
"""

from typing import NamedTuple

import numpy as np

from mmil.compute.jit import compiled
from mmil.geometry.boxes import Size, iou
from mmil.objects.basins import Basins, basins
from mmil.objects.outlines import filled

FLOOR = 0.26  # of the map's peak: nothing lower is part of an object
CUT = 0.45  # of an object's own peak: its outline
_SNAPPED = 0.3  # the snapped map's share in parting objects
_EVEN_DIP = 0.28  # at which one object and two are equally likely
_SMALL_PART = 0.15  # of a mass: a lesser part's own dips do not divide the whole
_TIGHT = 0.7  # a box lies so far from the map's outline towards the snapped one's
_TRIM = 0.005  # of an object's pixels, on each side of its box
_LEAST, _BELIEVED = 0.02, 0.35  # scores, as shares of the best
_MOST, _OVERLAP = 300, 0.5
_MASK_SIDE = 160  # cells, at most


class Instance(NamedTuple):
    """`score` is from 0 to 1 within the image, `box` in its pixels, and `mask` a grid over the box."""

    score: float
    box: np.ndarray
    mask: np.ndarray
    believed: bool


def instances(level: np.ndarray, snapped: np.ndarray, size: Size, least: float = 0) -> list[Instance]:
    """Best first. level, snapped: (H, W) float32, at most 1, over an image of `size`. Scores below `least` are dropped.

    `snapped` is the map as it follows the image's edges, or `level` again.
    """
    tree = basins((1 - _SNAPPED) * level + _SNAPPED * snapped, FLOOR)
    if not len(tree.parent):
        return []
    peaks, likelihood = _peaks(tree, level, snapped), _likelihood(tree)
    bulk = np.minimum(1, tree.mass / (tree.mass * likelihood).max())
    scores = likelihood * peaks[:, 0] ** 2 * bulk**0.3
    nodes = np.argsort(-scores, kind="stable")[:_MOST]
    nodes = nodes[scores[nodes] >= min(max(least, _LEAST * scores.max()), scores.max())]
    inside = _members(tree.parent, nodes, tree.labels.max() + 1)
    loose, tight = (
        _boxes(tree.labels, inside, values, CUT * peaks[nodes, i]) for i, values in enumerate((level, snapped))
    )
    scale = np.tile(np.divide(size, level.shape[::-1]), 2)
    boxes = np.round((loose + _TIGHT * (tight - loose)) * scale).astype(np.int32)
    boxes[:, :2] = np.minimum(boxes[:, :2], np.subtract(size, 1))
    boxes[:, 2:] = np.maximum(boxes[:, 2:], boxes[:, :2] + 1)
    found, clashes = [], iou(boxes, boxes) > _OVERLAP
    dropped, taken = np.zeros(len(nodes), bool), np.zeros(inside.shape[1], bool)
    for i, node in enumerate(nodes):
        if not dropped[i]:
            dropped |= clashes[i]
            believed = scores[node] >= _BELIEVED * scores.max() and not (taken & inside[i]).any()
            taken |= inside[i] & believed
            span, pixels = boxes[i] / scale, boxes[i, 2:] - boxes[i, :2]
            cells = np.minimum(np.ceil(2 * (span[2:] - span[:2])), np.minimum(pixels, _MASK_SIDE)).astype(int)
            mask = _mask(tree.labels, inside[i], snapped, CUT * peaks[node, 1], span, *cells)
            found.append(Instance(float(scores[node]), boxes[i], filled(mask), bool(believed)))
    return found


def _likelihood(tree: Basins) -> np.ndarray:
    """That each node is one object: parted from its neighbour, and not divided within."""
    parted = tree.dip**3 / (tree.dip**3 + _EVEN_DIP**3)
    return np.where(tree.parent >= 0, parted[tree.parent], 1) * _wholeness(tree.parent, tree.mass, 1 - parted)


@compiled
def _wholeness(parent: np.ndarray, mass: np.ndarray, whole: np.ndarray) -> np.ndarray:
    for node, above in enumerate(parent):
        if above >= 0 and mass[node] > _SMALL_PART * mass[above]:
            whole[above] = min(whole[above], whole[node])
    return whole


def _peaks(tree: Basins, level: np.ndarray, snapped: np.ndarray) -> np.ndarray:
    """(nodes, 2): each node's highest value in either map."""
    return np.column_stack([_highest(tree.labels, tree.parent, values) for values in (level, snapped)])


@compiled
def _highest(labels: np.ndarray, parent: np.ndarray, values: np.ndarray) -> np.ndarray:
    highest = np.zeros(len(parent))
    for y, x in np.ndindex(labels.shape):
        if labels[y, x] >= 0:
            highest[labels[y, x]] = max(highest[labels[y, x]], values[y, x])
    for node, above in enumerate(parent):
        if above >= 0:
            highest[above] = max(highest[above], highest[node])
    return highest


@compiled
def _members(parent: np.ndarray, nodes: np.ndarray, count: int) -> np.ndarray:
    """(nodes, basins) bool."""
    inside, row = np.zeros((len(nodes), count), np.bool_), np.full(len(parent), -1)
    row[nodes] = np.arange(len(nodes))
    for basin in range(count):
        node = basin
        while node >= 0:
            if row[node] >= 0:
                inside[row[node], basin] = True
            node = parent[node]
    return inside


@compiled
def _boxes(labels: np.ndarray, inside: np.ndarray, values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """(nodes, 4): around each node's pixels that reach its cut."""
    boxes, (ys, xs) = np.zeros((len(inside), 4)), np.nonzero(labels >= 0)
    for i in range(len(inside)):
        counts = np.zeros((2, max(labels.shape)))
        for y, x in zip(ys, xs):  # noqa: B905
            if inside[i, labels[y, x]] and values[y, x] >= cuts[i]:
                counts[0, x], counts[1, y] = counts[0, x] + 1, counts[1, y] + 1
        for axis in range(2):
            passed = np.cumsum(counts[axis])
            boxes[i, axis] = np.searchsorted(passed, _TRIM * passed[-1], side="right")
            boxes[i, axis + 2] = np.searchsorted(passed, (1 - _TRIM) * passed[-1]) + 1
    return boxes


@compiled
def _mask(
    labels: np.ndarray, inside: np.ndarray, values: np.ndarray, cut: float, span: np.ndarray, columns: int, rows: int
) -> np.ndarray:
    """Where a node's `values` reach `cut`, interpolated at the centres of a grid over `span`. Never empty."""
    mask, (height, width) = np.zeros((rows, columns), np.bool_), labels.shape
    for row in range(rows):
        y = min(max(span[1] + (row + 0.5) * (span[3] - span[1]) / rows - 0.5, 0), height - 1)
        top, below, down = int(y), min(int(y) + 1, height - 1), y - int(y)
        for column in range(columns):
            x = min(max(span[0] + (column + 0.5) * (span[2] - span[0]) / columns - 0.5, 0), width - 1)
            left, right, across = int(x), min(int(x) + 1, width - 1), x - int(x)
            upper = values[top, left] + across * (values[top, right] - values[top, left])
            lower = values[below, left] + across * (values[below, right] - values[below, left])
            basin = labels[int(y + 0.5), int(x + 0.5)]
            mask[row, column] = basin >= 0 and inside[basin] and upper + down * (lower - upper) >= cut
    return mask if mask.any() else ~mask
