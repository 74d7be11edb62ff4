"""Merge neighbouring tokens that are alike, such as those of a clear sky, so that later blocks have fewer to work on.

The two whose merging adds least to the squared error of their directions go first (Ward's rule). So whatever stands out
stays alone.
"""

import heapq

import numpy as np

from mmil.compute.jit import compiled


@compiled
def _cost(means: np.ndarray, sizes: np.ndarray, a: int, b: int) -> float:
    product = first = second = np.float32(1e-20)
    for k in range(means.shape[1]):
        product, first, second = (
            product + means[a, k] * means[b, k],
            first + means[a, k] ** 2,
            second + means[b, k] ** 2,
        )
    return (1 - product / np.sqrt(np.float64(first) * second)) * sizes[a] * sizes[b] / (sizes[a] + sizes[b])


@compiled
def _root(parent: np.ndarray, group: int) -> int:
    while parent[group] != group:
        group = parent[group]
    return group


def merge(means: np.ndarray, group: np.ndarray, columns: int, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`means` (groups, D), which it overwrites, and each token's `group`, once only `count` groups are left.

    The first token is the class token, which stays alone. The others fill a grid, row by row.
    """
    parent = np.arange(len(means))
    _join(means, np.bincount(group), parent, group, columns, count)
    stays = parent == np.arange(len(means))
    return means[stays], (np.cumsum(stays) - 1)[parent[group]]


@compiled
def _join(
    means: np.ndarray, sizes: np.ndarray, parent: np.ndarray, group: np.ndarray, columns: int, count: int
) -> None:
    heap, left = [(0.0, 0, 0)], len(means)
    for token in range(1, len(group)):
        for other in (token + 1 if token % columns else token, token + columns):
            if other < len(group) and group[token] != group[other]:
                heap.append((_cost(means, sizes, group[token], group[other]), group[token], group[other]))
    heapq.heapify(heap)
    while left > count and heap:
        listed, a, b = heapq.heappop(heap)
        a, b = _root(parent, a), _root(parent, b)
        if a == b:
            continue
        cost = _cost(means, sizes, a, b)
        if cost > listed:  # one of them has grown since
            heapq.heappush(heap, (cost, a, b))
            continue
        sizes[a] += sizes[b]
        for k in range(means.shape[1]):
            means[a, k] += np.float32(sizes[b] / sizes[a]) * (means[b, k] - means[a, k])
        parent[b], left = a, left - 1
    for each in range(len(means)):
        parent[each] = _root(parent, each)
