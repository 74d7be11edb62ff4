"""Cut a map into basins, one around each peak, and find how they join as the level falls."""

from typing import NamedTuple

import numpy as np

from mmil.compute.jit import compiled


class Basins(NamedTuple):
    """Nodes 0 to n - 1 are the basins, the highest first; each later one joins two earlier ones."""

    labels: np.ndarray  # (H, W): each pixel's basin, or -1 at or below the floor
    parent: np.ndarray  # (nodes,), or -1
    mass: np.ndarray  # (nodes,): the sum of its pixels' heights above the floor
    dip: np.ndarray  # (nodes,): of a join, the smaller share of either side's mass that lies above the saddle; else 0


def basins(level: np.ndarray, floor: float) -> Basins:
    """
    >>> found = basins(np.array([[4, 3, 2, 4, 0, 1]], np.float32), 0.5)
    >>> found.labels.tolist(), found.parent.tolist(), found.mass.tolist(), found.dip.round(2).tolist()
    ([[0, 0, 1, 1, -1, 2]], [3, 3, -1, -1], [6.0, 5.0, 0.5, 11.0], [0.0, 0.0, 0.0, 0.4])
    """
    above = np.flatnonzero(level > floor)
    order = above[np.argsort(-level.ravel()[above], kind="stable")]
    return Basins(*_flood(level, order, floor))


@compiled
def _flood(level: np.ndarray, order: np.ndarray, floor: float) -> tuple[np.ndarray, ...]:
    (height, width), most = level.shape, len(order)
    labels, root = np.full(level.shape, -1), np.arange(most)
    pixels, heights, own = np.zeros(most), np.zeros(most), np.zeros(most)  # the first two of whole joined sets
    pairs, excess, count, joins = np.empty((most, 2), np.int64), np.empty((most, 2)), 0, 0
    for place in order:
        y, x = divmod(place, width)
        rows, columns = range(max(y - 1, 0), min(y + 2, height)), range(max(x - 1, 0), min(x + 2, width))
        basin, highest, here = count, -np.inf, level[y, x]
        for v in rows:
            for u in columns:
                if labels[v, u] >= 0 and level[v, u] > highest:
                    basin, highest = labels[v, u], level[v, u]
        labels[y, x], count = basin, count + (basin == count)
        a = _root(root, basin)
        pixels[a], heights[a], own[basin] = pixels[a] + 1, heights[a] + here, own[basin] + here - floor
        for v in rows:
            for u in columns:
                b = _root(root, labels[v, u]) if labels[v, u] >= 0 else a
                if b != a:
                    a, b = min(a, b), max(a, b)
                    pairs[joins] = a, b
                    excess[joins] = heights[a] - pixels[a] * here, heights[b] - pixels[b] * here
                    root[b], pixels[a], heights[a], joins = a, pixels[a] + pixels[b], heights[a] + heights[b], joins + 1
    parent, mass, dip = np.full(count + joins, -1), np.zeros(count + joins), np.zeros(count + joins)
    mass[:count], node_of = own[:count], np.arange(count)
    for join in range(joins):
        a, b, node = node_of[pairs[join, 0]], node_of[pairs[join, 1]], count + join
        parent[a] = parent[b] = node_of[pairs[join, 0]] = node
        mass[node], dip[node] = mass[a] + mass[b], min(excess[join, 0] / mass[a], excess[join, 1] / mass[b])
    return labels, parent, mass, dip


@compiled
def _root(root: np.ndarray, basin: int) -> int:
    while root[basin] != basin:
        root[basin] = root[root[basin]]
        basin = root[basin]
    return basin
