"""From one class's map of an image to its objects, each with a box, a mask and a score.

Any basin of the map, or group of basins, may be an object. Where two neighbours may be one object or two, both
readings are kept, scored by how likely they are, how high their peak is and how large they are. The best that share
no pixel are believed in.
"""

from typing import NamedTuple

import numpy as np

from mmil.compute.jit import compiled
from mmil.geometry.boxes import Size, iou
from mmil.objects.grouping import Tree, group
from mmil.objects.outlines import Guide, enlarged, filled

_FLOOR = 0.58  # of the cut: nothing lower is part of an object
_SNAPPED = 0.3  # the snapped map's share in parting objects
_DECISIVE = 4  # the power of `Tree.apart` that gives the odds of two objects
_SMALL_PART = 0.15  # of a mass: a lesser part's own dips do not divide the whole
_LOOSE = 0.3  # a box lies so far from the snapped map's outline towards the plain one's,
_WIDEST_MARGIN = 0.06  # but within this share of its length: a speck's plain map is mostly halo
_TRIM = 0.005  # of an object's pixels, on each side of its box
_LEAST, _BELIEVED = 0.02, 0.35  # scores, as shares of the best
_MOST, _OVERLAP = 300, 0.5
_MASK_SIDES = 48, 160  # cells at most, of an object that is not believed in and of one that is


class ClassMap(NamedTuple):
    """One class's map of an image of `size`, at `PIXELS` a token."""

    level: np.ndarray  # (H, W) float32, from 0 to a peak of 1
    snapped: np.ndarray  # as it follows the image's edges, or `level` again
    size: Size
    marks: np.ndarray  # (h, w, K), and how far to trust them: see `identity`
    trust: float

    @classmethod
    def of(
        cls, values: np.ndarray, size: Size, guide: Guide | None, marks: np.ndarray | None = None, trust: float = 0
    ) -> "ClassMap":
        """From a value for each token (h, w)."""
        level = enlarged(values)
        level -= level.mean() * (level.max() <= 0)  # a class that is found must be somewhere
        level = np.clip(level / level.max(), 0, 1) if level.max() > 0 else np.ones_like(level)
        marks = np.zeros((*values.shape, 0), np.float32) if marks is None else marks
        return cls(level, guide.snapped(level) if guide else level, size, marks, float(trust))


class Habits(NamedTuple):
    """How a class's objects are drawn. They are learnt, best from true boxes."""

    cut: float = 0.45  # of an object's own peak: its outline
    parting: float = 1.0  # above 1, neighbours are parted more readily
    stretch: float = 1.0  # of a box's sides


USUAL = Habits()


class Instance(NamedTuple):
    """`score` is from 0 to 1 within the image, `box` in its pixels, and `mask` a grid over the box."""

    score: float
    box: np.ndarray
    mask: np.ndarray
    believed: bool


def instances(found: ClassMap, habits: Habits = USUAL, least: float = 0) -> list[Instance]:
    """Best first. Scores below `least` are dropped."""
    level, snapped, size, marks, trust = found
    tree = group((1 - _SNAPPED) * level + _SNAPPED * snapped, _FLOOR * habits.cut, marks, trust)
    peaks, likelihood = _peaks(tree, level, snapped), _likelihood(tree, habits.parting)
    bulk = np.minimum(1, tree.mass / (tree.mass * likelihood).max())
    scores = likelihood * peaks.prod(axis=1) * bulk**0.35
    nodes = np.argsort(-scores, kind="stable")[:_MOST]
    nodes = nodes[scores[nodes] >= min(max(least, _LEAST * scores.max()), scores.max())]
    inside, cuts = _members(tree.parent, nodes, tree.labels.max() + 1), habits.cut * peaks[nodes]
    loose, tight = (_boxes(tree.labels, inside, values, cuts[:, i]) for i, values in enumerate((level, snapped)))
    widest = _WIDEST_MARGIN * (tight[:, 2:] - tight[:, :2]).max(axis=1, keepdims=True)
    scale = np.tile(np.divide(size, level.shape[::-1]), 2)
    boxes = stretched((tight + np.clip(_LOOSE * (loose - tight), -widest, widest)) * scale, habits.stretch, size)
    kept, clashes = [], iou(boxes, boxes) > _OVERLAP
    dropped, taken = np.zeros(len(nodes), bool), np.zeros(inside.shape[1], bool)
    for i, node in enumerate(nodes):
        if not dropped[i]:
            dropped |= clashes[i]
            believed = scores[node] >= _BELIEVED * scores.max() and not (taken & inside[i]).any()
            taken |= inside[i] & believed
            span, pixels = boxes[i] / scale, boxes[i, 2:] - boxes[i, :2]
            cells = np.minimum(
                np.ceil(2 * (span[2:] - span[:2])), np.minimum(pixels, _MASK_SIDES[bool(believed)])
            ).astype(int)
            mask = _mask(tree.labels, inside[i], snapped, cuts[i, 1], span, *cells)
            kept.append(Instance(float(scores[node]), boxes[i], filled(mask), bool(believed)))
    return kept


def believed_boxes(found: ClassMap, habits: Habits) -> np.ndarray:
    """(n, 4), and never none."""
    return np.array([one.box for one in instances(found, habits, 0.2) if one.believed])


def stretched(boxes: np.ndarray, stretch: float, size: Size) -> np.ndarray:
    """Boxes with their sides times `stretch`: whole pixels, within the image, and a pixel wide at least."""
    margins = (stretch - 1) / 2 * (boxes[:, 2:] - boxes[:, :2])
    low = np.clip(np.round(boxes[:, :2] - margins), 0, np.subtract(size, 1))
    return np.hstack([low, np.clip(np.round(boxes[:, 2:] + margins), low + 1, size)]).astype(np.int32)


def _likelihood(tree: Tree, parting: float) -> np.ndarray:
    """That each node is one object: parted from its neighbour, and not divided within."""
    whole = 1 / (1 + (parting * tree.apart) ** _DECISIVE)
    return np.where(tree.parent >= 0, 1 - whole[tree.parent], 1) * _wholeness(tree.parent, tree.mass, whole)


@compiled
def _wholeness(parent: np.ndarray, mass: np.ndarray, whole: np.ndarray) -> np.ndarray:
    for node, above in enumerate(parent):
        if above >= 0 and mass[node] > _SMALL_PART * mass[above]:
            whole[above] = min(whole[above], whole[node])
    return whole


def _peaks(tree: Tree, level: np.ndarray, snapped: np.ndarray) -> np.ndarray:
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
    first, following = np.full(inside.shape[1], -1), np.empty(len(ys), np.int64)  # each basin's pixels, as a chain
    for pixel in range(len(ys)):
        following[pixel], first[labels[ys[pixel], xs[pixel]]] = first[labels[ys[pixel], xs[pixel]]], pixel
    for i in range(len(inside)):
        counts = np.zeros((2, max(labels.shape)))
        for pixel in first[inside[i]]:
            while pixel >= 0:
                y, x, pixel = ys[pixel], xs[pixel], following[pixel]
                if values[y, x] >= cuts[i]:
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
