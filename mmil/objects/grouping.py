"""Join a map's basins into ever larger groups, the likeliest to be one object first.

Three things tell that two groups are different objects:

    dip        the smaller share of either's mass that lies above the saddle between them
    distance   between their mean marks (see `identity`), beside the marks' spread within them
    gap        between their boxes, as a share of their summed widths or heights

    apart = (dip / EVEN_DIP) ** (1 - trust) * (distance / EVEN_DISTANCE) ** trust * exp(2 * gap)

At 1, one object and two are equally likely. Groups that do not touch can be joined too, as when a person hides the
middle of a sofa.
"""

from typing import NamedTuple

import cv2
import numpy as np

from mmil.compute.jit import compiled
from mmil.geometry.tokens import PIXELS
from mmil.objects.basins import basins

EVEN_DIP, EVEN_DISTANCE = 0.3, 0.82
_LEAST_DIP = 0.05  # added to each, so that marks can part neighbours with no valley between them
_ONE_TOKEN = 6.0  # the mass at which a group's marks count half, since a few tokens differ by chance
_LEVELS = 32
_MOST_BASINS = 2000  # the cost is their square, so a large map of mere noise is smoothed first


class Tree(NamedTuple):
    """Nodes 0 to n - 1 are the basins; each later one joins two earlier ones, and the last holds all."""

    labels: np.ndarray  # (H, W): each pixel's basin, or -1 at or below the floor
    parent: np.ndarray  # (nodes,), or -1
    mass: np.ndarray  # (nodes,): the sum of its pixels' heights above the floor
    apart: np.ndarray  # (nodes,): of a join; else 0


class _Groups(NamedTuple):
    heights: np.ndarray  # (n, _LEVELS): how many pixels lie at each
    saddles: np.ndarray  # (n, n): the height of the highest pass, in levels
    mass: np.ndarray  # (n,)
    marks: np.ndarray  # (n, K): the mean
    spread: np.ndarray  # (n,): the summed squared distances from it, weighted as the mass is
    boxes: np.ndarray  # (n, 4)


def group(level: np.ndarray, floor: float, marks: np.ndarray, trust: float) -> Tree:
    """level: (H, W), somewhere above `floor` and at most 1. marks: (h, w, K), for each token."""
    while (labels := basins(level, floor)).max() >= _MOST_BASINS:
        level = np.asarray(cv2.blur(level, (3, 3)), np.float32)
        level /= level.max()
    count = int(labels.max()) + 1
    tree = Tree(labels, np.full(2 * count - 1, -1), *np.zeros((2, 2 * count - 1)))
    groups = _measured(labels, count, (level - floor) / (1 - floor), 1 - floor, marks)
    _join(groups, trust, tree, np.full((count, count), np.inf, np.float32), np.arange(count), np.arange(count))
    return tree


def _measured(labels: np.ndarray, count: int, height: np.ndarray, scale: float, marks: np.ndarray) -> _Groups:
    heights, saddles = np.zeros((count, _LEVELS), np.float32), np.zeros((count, count), np.float32)
    (mass, squares), sums = np.zeros((2, count)), np.zeros((count, marks.shape[2]))
    boxes = np.full((count, 4), [np.inf, np.inf, 0, 0], np.float32)
    _add_up(labels, height, scale, marks, (heights, saddles, mass, sums, squares, boxes))
    means = sums / mass[:, None]
    return _Groups(heights, saddles, mass, means.astype(np.float32), (squares - np.vecdot(means, sums)).clip(0), boxes)


@compiled
def _add_up(
    labels: np.ndarray, height: np.ndarray, scale: float, marks: np.ndarray, totals: tuple[np.ndarray, ...]
) -> None:
    (rows, columns), (heights, saddles, mass, sums, squares, boxes) = labels.shape, totals
    for y in range(rows):
        run = 0.0  # of pixels in one basin and token, whose marks are added at once
        for x in range(columns):
            a = labels[y, x]
            if a < 0:
                continue
            heights[a, min(_LEVELS - 1, int(height[y, x] * _LEVELS))] += 1
            boxes[a, 0], boxes[a, 1] = min(boxes[a, 0], x), min(boxes[a, 1], y)
            boxes[a, 2], boxes[a, 3] = max(boxes[a, 2], x + 1), y + 1
            run += height[y, x] * scale + 1e-9
            if (x + 1) % PIXELS == 0 or x + 1 == columns or labels[y, x + 1] != a:
                for k in range(marks.shape[2]):
                    mark = marks[y // PIXELS, x // PIXELS, k]
                    sums[a, k], squares[a] = sums[a, k] + run * mark, squares[a] + run * mark * mark
                mass[a], run = mass[a] + run, 0.0
            for v, u in ((y, x + 1), (y + 1, x - 1), (y + 1, x), (y + 1, x + 1)):
                b = labels[v, u] if v < rows and u >= 0 and u < columns else -1
                if b >= 0 and b != a:
                    saddles[a, b] = saddles[b, a] = max(saddles[a, b], _LEVELS * min(height[y, x], height[v, u]))


@compiled
def _distance(groups: _Groups, a: int, b: int) -> np.float32:
    total = np.float32(0)
    for k in range(groups.marks.shape[1]):
        total += (groups.marks[a, k] - groups.marks[b, k]) ** 2
    return total


@compiled
def _above(heights: np.ndarray, saddle: float) -> float:
    above = whole = 0.0
    for k in range(_LEVELS):
        above, whole = above + heights[k] * max(0.0, k + 0.5 - saddle), whole + heights[k] * (k + 0.5)
    return above / whole


@compiled
def _gap(boxes: np.ndarray, a: int, b: int) -> float:
    gap = 0.0
    for k in range(2):
        sides = boxes[a, k + 2] - boxes[a, k] + boxes[b, k + 2] - boxes[b, k]
        gap = max(gap, (max(boxes[a, k], boxes[b, k]) - min(boxes[a, k + 2], boxes[b, k + 2])) / sides)
    return gap


@compiled
def _log_apart(groups: _Groups, a: int, b: int, trust: float) -> float:
    heights, saddles, mass, _, spread, boxes = groups
    dip = min(_above(heights[a], saddles[a, b]), _above(heights[b], saddles[a, b])) if saddles[a, b] else 1.0
    sure = min(mass[a], mass[b]) / (min(mass[a], mass[b]) + _ONE_TOKEN)
    squared = sure**2 * _distance(groups, a, b) / (1 + (spread[a] + spread[b]) / (mass[a] + mass[b]))
    by_dip, by_marks = np.log((dip + _LEAST_DIP) / EVEN_DIP), np.log(squared / EVEN_DISTANCE**2 + 1e-12) / 2
    return (1 - trust) * by_dip + trust * by_marks + 2 * _gap(boxes, a, b)


@compiled
def _cheapest(costs: np.ndarray, a: int) -> int:
    best = 0
    for k in range(len(costs)):
        best = k if costs[a, k] < costs[a, best] else best
    return best


@compiled
def _join(groups: _Groups, trust: float, tree: Tree, costs: np.ndarray, node: np.ndarray, nearest: np.ndarray) -> None:
    """Fill `tree`. For each group, `node` is its own in the tree, and `nearest` the group that `costs` least."""
    heights, saddles, mass, marks, spread, boxes = groups
    count = len(mass)
    for a in range(count):
        tree.mass[a] = mass[a]
        for b in range(a):
            costs[a, b] = costs[b, a] = _log_apart(groups, a, b, trust)
    for a in range(count):
        nearest[a] = _cheapest(costs, a)
    for join in range(count, 2 * count - 1):
        a = 0
        for k in range(count):
            a = k if costs[k, nearest[k]] < costs[a, nearest[a]] else a
        b = nearest[a]
        share = mass[b] / (mass[a] + mass[b])
        tree.parent[node[a]] = tree.parent[node[b]] = join
        spread[a] += spread[b] + mass[a] * share * _distance(groups, a, b)
        mass[a] += mass[b]
        for k in range(marks.shape[1]):
            marks[a, k] += np.float32(share) * (marks[b, k] - marks[a, k])
        for k in range(_LEVELS):
            heights[a, k] += heights[b, k]
        for k in range(2):
            boxes[a, k], boxes[a, k + 2] = min(boxes[a, k], boxes[b, k]), max(boxes[a, k + 2], boxes[b, k + 2])
        tree.apart[join], tree.mass[join], node[a], node[b] = np.exp(costs[a, b]), mass[a], join, -1
        for k in range(count):
            costs[b, k] = costs[k, b] = np.inf
            if node[k] >= 0 and k != a:
                saddles[a, k] = saddles[k, a] = max(saddles[a, k], saddles[b, k])
                costs[a, k] = costs[k, a] = _log_apart(groups, a, k, trust)
                if nearest[k] == a or nearest[k] == b:
                    nearest[k] = _cheapest(costs, k)
                elif costs[k, a] < costs[k, nearest[k]]:
                    nearest[k] = a
        nearest[a] = _cheapest(costs, a)
