"""Ward's clustering of a token grid, in which only touching groups merge.

scikit-learn's `ward_tree` gives the same tree, but takes a quarter as long as the backbone and holds the GIL.
"""

import heapq
from typing import NamedTuple

import numpy as np

from mmil.compute.jit import compiled


class Tree(NamedTuple):
    """Nodes 0 to n - 1 are the tokens; each later one joins two earlier ones."""

    children: np.ndarray  # (n - 1, 2)
    cost: np.ndarray  # (2 n - 1,) the rise in squared error when the node was made
    size: np.ndarray  # (2 n - 1,) tokens
    boxes: np.ndarray  # (2 n - 1, 4) in tokens
    means: np.ndarray  # (2 n - 1, D)


def merge_tree(tokens: np.ndarray, exponent: float = 1) -> Tree:
    """tokens: (h, w, D) float32. An exponent below 1 weakens Ward's preference for merging small groups."""
    return Tree(*_merge(np.ascontiguousarray(tokens), np.float32(exponent)))


@compiled
def _rise(means: np.ndarray, size: np.ndarray, a: int, b: int, exponent: np.float32) -> np.float32:
    squares = np.float32(0)
    for d in range(means.shape[1]):
        squares += (means[a, d] - means[b, d]) ** 2
    return squares * (size[a] * size[b] / (size[a] + size[b])) ** exponent


@compiled
def _merge(tokens: np.ndarray, exponent: np.float32) -> tuple[np.ndarray, ...]:
    rows, side, n = len(tokens), tokens.shape[1], len(tokens) * tokens.shape[1]
    means, size = np.empty((2 * n - 1, tokens.shape[2]), np.float32), np.ones(2 * n - 1, np.float32)
    boxes, cost = np.empty((2 * n - 1, 4), np.int32), np.zeros(2 * n - 1, np.float32)
    children, current, met = np.empty((n - 1, 2), np.int64), np.arange(2 * n - 1), np.full(2 * n - 1, -1)
    touching, queue = [np.empty(0, np.int64)], [(np.float32(0), 0, 0)]
    touching.clear()
    queue.clear()
    means[:n] = tokens.reshape(n, -1)
    for i in range(n):
        y, x = divmod(i, side)
        boxes[i] = x, y, x + 1, y + 1
        around = np.array([i - (x > 0), i + (x < side - 1), i - side * (y > 0), i + side * (y < rows - 1)])
        touching.append(around)
        for j in around[around > i]:
            queue.append((_rise(means, size, i, j, exponent), i, j))
    heapq.heapify(queue)
    for node in range(n, 2 * n - 1):
        rise, a, b = heapq.heappop(queue)
        while current[a] != a or current[b] != b:
            rise, a, b = heapq.heappop(queue)
        children[node - n], cost[node], size[node] = (a, b), rise, size[a] + size[b]
        for d in range(means.shape[1]):
            means[node, d] = (size[a] * means[a, d] + size[b] * means[b, d]) / size[node]
        for c in range(2):
            boxes[node, c], boxes[node, c + 2] = min(boxes[a, c], boxes[b, c]), max(boxes[a, c + 2], boxes[b, c + 2])
        current[a] = current[b] = met[node] = node
        around, count = np.concatenate((touching[a], touching[b])), 0
        for other in around:
            while current[other] != other:
                current[other] = current[current[other]]
                other = current[other]
            if met[other] != node:
                met[other], around[count] = node, other
                count += 1
                heapq.heappush(queue, (_rise(means, size, node, other, exponent), node, other))
        touching.append(around[:count])
    return children, cost, size, boxes, means
