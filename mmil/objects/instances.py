"""From one class's map of an image to its objects, each with a box, a mask and a score.

Any basin of the map, or group of basins, may be an object. Where two neighbours may be one object or two, both
readings are kept, scored by how likely they are, how high their peak is and how large they are. The best that share
no pixel are believed in. Where there is a detector, its guesses have a say in the scores.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, partial
from math import ceil
from typing import NamedTuple

import numpy as np

from mmil.compute.jit import compiled
from mmil.geometry.boxes import Size, iou
from mmil.objects.detector import Guesses
from mmil.objects.grouping import Tree, group
from mmil.objects.outlines import Guide, enlarged, filled

_FLOOR = 0.58  # of the cut: nothing lower is part of an object
_HIGHEST_CUT = 0.9
_SNAPPED = 0.3  # the snapped map's share in parting objects
_DECISIVE = 4  # the power of `Tree.apart` that gives the odds of two objects
_SMALL_PART = 0.15  # of a mass: a lesser part's own dips do not divide the whole
_LOOSE = 0.3  # a box lies so far from the snapped map's outline towards the plain one's,
_WIDEST_MARGIN = 0.06  # but within this share of its length: a speck's plain map is mostly halo
_TRIM = 0.005  # of an object's pixels, on each side of its box
_LEAST, _BELIEVED = 0.02, 0.35  # scores, as shares of the best
_BELIEVED_IF_REVIEWED = 0.18  # a detector spreads the scores
_MOST, _OVERLAP = 300, 0.5
_OTHER_CUTS = (1, 1), (0.7, 0.7), (1.4, 0.7)  # for a detector to choose from: factors of the cut and of the score
_NO_SUPPORT, _UNSUPPORTED = 0.2, 0.1  # an overlap with a guess that counts for nothing, and the score's share left then
_HEAT_POWER, _PULL = 0.7, 0.4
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
    ) -> ClassMap:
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


@dataclass
class Instance:
    """`score` is from 0 to 1 within the image, and `box` in its pixels."""

    score: float
    box: np.ndarray
    believed: bool
    _draw: Callable[[], np.ndarray] = field(repr=False)

    @cached_property
    def mask(self) -> np.ndarray:
        """A grid over the box. It is drawn when it is first asked for."""
        return self._draw()


def instances(
    found: ClassMap, habits: Habits = USUAL, least: float = 0, guesses: Guesses | None = None
) -> list[Instance]:
    """Best first. Scores below `least` are dropped."""
    level, snapped, size, marks, trust = found
    tree = group((1 - _SNAPPED) * level + _SNAPPED * snapped, _FLOOR * habits.cut, marks, trust)
    peaks, likelihood = _peaks(tree, level, snapped), _likelihood(tree, habits.parting)
    bulk = np.minimum(1, tree.mass / (tree.mass * likelihood).max())
    scores = likelihood * peaks.prod(axis=1) * bulk**0.35
    nodes = np.argsort(-scores, kind="stable")[:_MOST]
    nodes = nodes[scores[nodes] >= _least(scores, least)]
    versions = np.array(_OTHER_CUTS if guesses else _OTHER_CUTS[:1])
    inside = np.tile(_members(tree.parent, len(tree.parent) // 2 + 1)[nodes], (len(versions), 1))
    (shares, priors), nodes = versions.repeat(len(nodes), axis=0).T, np.tile(nodes, len(versions))
    cuts = np.minimum(_HIGHEST_CUT, habits.cut * shares)[:, None] * peaks[nodes]
    loose, tight = (_boxes(tree.labels, inside, values, cuts[:, i]) for i, values in enumerate((level, snapped)))
    widest = _WIDEST_MARGIN * (tight[:, 2:] - tight[:, :2]).max(axis=1, keepdims=True)
    scale, scores = np.tile(np.divide(size, level.shape[::-1]), 2), priors * scores[nodes]
    boxes = stretched((tight + np.clip(_LOOSE * (loose - tight), -widest, widest)) * scale, habits.stretch, size)
    if guesses:
        boxes, scores = _reviewed(boxes, scores, guesses, size)
    kept, clashes = list[Instance](), iou(boxes, boxes) > _OVERLAP
    dropped, taken = scores < _least(scores, least), np.zeros(inside.shape[1], bool)
    enough = (_BELIEVED_IF_REVIEWED if guesses else _BELIEVED) * scores.max()
    outlines = np.minimum(cuts[:, 1], USUAL.cut * peaks[nodes, 1])  # a cut that suits the box would thin a crack's mask

    def mask(i: int, longest: int) -> np.ndarray:
        x0, y0, x1, y1 = boxes[i].tolist()
        left, top, right, bottom = span = boxes[i] / scale
        cells = min(ceil(2 * (right - left)), x1 - x0, longest), min(ceil(2 * (bottom - top)), y1 - y0, longest)
        return filled(_mask(tree.labels, inside[i], snapped, outlines[i], span, *cells))

    for i in np.argsort(-scores, kind="stable").tolist():
        if not dropped[i] and len(kept) < _MOST:
            dropped |= clashes[i]
            if believed := bool(scores[i] >= enough and not (taken & inside[i]).any()):
                taken |= inside[i]
            kept.append(Instance(float(scores[i]), boxes[i], believed, partial(mask, i, _MASK_SIDES[believed])))
    return kept


def _least(scores: np.ndarray, least: float) -> float:
    """The lowest score that is kept. The best always is."""
    return float(min(max(least, _LEAST * scores.max()), scores.max()))


def _reviewed(boxes: np.ndarray, scores: np.ndarray, guesses: Guesses, size: Size) -> tuple[np.ndarray, np.ndarray]:
    """A box keeps its score as far as a sure guess overlaps it, and moves towards such guesses."""
    overlaps, sure = iou(boxes, guesses.boxes), guesses.heat / guesses.heat.max()
    support = (((overlaps - _NO_SUPPORT) / (1 - _NO_SUPPORT)).clip(0) * sure).max(axis=1)
    votes = (overlaps > _OVERLAP) * overlaps * sure**2
    shifts = (votes @ guesses.boxes - votes.sum(axis=1, keepdims=True) * boxes) / (votes.sum(axis=1)[:, None] + 1e-12)
    kept = (_UNSUPPORTED + (1 - _UNSUPPORTED) * support) * guesses.heat.max() ** _HEAT_POWER
    return stretched(boxes + _PULL * support[:, None] * shifts, 1, size), scores * kept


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
def _members(parent: np.ndarray, count: int) -> np.ndarray:
    """(nodes, basins) bool."""
    inside = np.zeros((len(parent), count), np.bool_)
    for basin in range(count):
        node = basin
        while node >= 0:
            inside[node, basin], node = True, parent[node]
    return inside


def _boxes(labels: np.ndarray, inside: np.ndarray, values: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """(nodes, 4): around each node's pixels that reach its cut."""
    counts = np.zeros((len(inside), 2, max(labels.shape)))
    _count_lines(labels, inside, values, cuts, counts, np.full(inside.shape[1], -1))
    passed = counts.cumsum(axis=2)
    low, high = _TRIM * passed[..., -1:], (1 - _TRIM) * passed[..., -1:]
    return np.hstack([(passed <= low).sum(axis=2), (passed < high).sum(axis=2) + 1]).astype(float)


@compiled
def _count_lines(
    labels: np.ndarray, inside: np.ndarray, values: np.ndarray, cuts: np.ndarray, counts: np.ndarray, last: np.ndarray
) -> None:
    """Those pixels in each column and each row. A basin's pixels are a chain, from its `last` one."""
    before = np.empty(labels.shape, np.int64)
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            if labels[y, x] >= 0:
                before[y, x], last[labels[y, x]] = last[labels[y, x]], y << 32 | x
    for i in range(len(inside)):
        for basin in range(len(last)):
            pixel = last[basin] if inside[i, basin] else -1
            while pixel >= 0:
                y, x = pixel >> 32, pixel & 0xFFFFFFFF
                counts[i, 0, x] += values[y, x] >= cuts[i]
                counts[i, 1, y] += values[y, x] >= cuts[i]
                pixel = before[y, x]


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
