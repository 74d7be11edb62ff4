"""Ward's clustering of a token grid, in which only touching groups merge.

scikit-learn's `ward_tree` gives the same tree, but takes a quarter as long as the backbone and holds the GIL.
"""

from typing import NamedTuple

import numpy as np

from mmil.compute.jit import compiled


class Tree(NamedTuple):
    """Nodes 0 to n - 1 are the tokens; each later one joins two earlier ones."""

    children: np.ndarray  # (n - 1, 2)
    cost: np.ndarray  # (2 n - 1,) the rise in squared error when the node was made
    apart: np.ndarray  # (2 n - 1,) the squared distance between its children
    size: np.ndarray  # (2 n - 1,) tokens
    boxes: np.ndarray  # (2 n - 1, 4) in tokens
    means: np.ndarray  # (2 n - 1, D)


def merge_tree(tokens: np.ndarray, exponent: float = 1) -> Tree:
    """tokens: (h, w, D) float32. An exponent below 1 weakens Ward's preference for merging small groups."""
    return Tree(*_merge(np.ascontiguousarray(tokens), np.float32(exponent)))


@compiled
def _squares(means: np.ndarray, a: int, b: int) -> np.float32:
    squares = np.float32(0)
    for d in range(means.shape[1]):
        squares += (means[a, d] - means[b, d]) ** 2
    return squares


@compiled
def _enter(ranks: np.ndarray, edge: int, rise: np.float32) -> None:
    """`ranks` is a tournament: its second half has each edge's rise and number, and place 1 the least of those."""
    at, least = len(ranks) // 2 + edge, np.int64(np.float32(rise).view(np.int32)) << 32 | edge
    while at:
        ranks[at], least = least, min(least, ranks[at ^ 1])
        at >>= 1


@compiled
def _merge(tokens: np.ndarray, exponent: np.float32) -> tuple[np.ndarray, ...]:
    side, n = tokens.shape[1], len(tokens) * tokens.shape[1]
    means, size = np.empty((2 * n - 1, tokens.shape[2]), np.float32), np.ones(2 * n - 1, np.float32)
    boxes, cost, apart = np.empty((2 * n - 1, 4), np.int32), np.zeros_like(size), np.zeros_like(size)
    children, met, gone = np.empty((n - 1, 2), np.int64), np.full(2 * n - 1, -1), np.float32(np.inf)
    # Edge e joins the groups ends[2 e] and ends[2 e + 1]. A group's own ends are a chain, from `first` by `following`.
    ends, following, first = np.full(4 * n, -1), np.empty(4 * n, np.int64), np.full(2 * n - 1, -1)
    squares, ranks, weight = np.empty(2 * n, np.float32), np.full(4 * n, 2**63 - 1), np.float32(0.5) ** exponent
    for i in range(n):
        y, x = divmod(i, side)
        boxes[i, 0], boxes[i, 1], boxes[i, 2], boxes[i, 3] = x, y, x + 1, y + 1
        for d in range(means.shape[1]):
            means[i, d] = tokens[y, x, d]
    for edge in range(2 * n):
        a, b = edge // 2, edge // 2 + (side if edge % 2 else 1)
        if b < n and (edge % 2 or b % side):
            ends[2 * edge], following[2 * edge], first[a] = a, first[a], 2 * edge
            ends[2 * edge + 1], following[2 * edge + 1], first[b] = b, first[b], 2 * edge + 1
            squares[edge] = _squares(means, a, b)
            _enter(ranks, edge, squares[edge] * weight)
    for node in range(n, 2 * n - 1):
        edge = ranks[1] & 0xFFFFFFFF
        a, b = min(ends[2 * edge], ends[2 * edge + 1]), max(ends[2 * edge], ends[2 * edge + 1])
        a, b = (a, b) if b < n else (b, a)
        children[node - n, 0], children[node - n, 1], size[node] = a, b, size[a] + size[b]
        cost[node], apart[node] = np.int32(ranks[1] >> 32).view(np.float32), squares[edge]
        for d in range(means.shape[1]):
            means[node, d] = (size[a] * means[a, d] + size[b] * means[b, d]) / size[node]
        for c in range(2):
            boxes[node, c], boxes[node, c + 2] = min(boxes[a, c], boxes[b, c]), max(boxes[a, c + 2], boxes[b, c + 2])
        met[a] = met[b] = node
        for end in (first[a], first[b]):
            while end >= 0:
                edge, other, after = end // 2, ends[end ^ 1], following[end]
                if other >= 0 and met[other] == node:  # within the new group, or a second way to a neighbour
                    ends[end] = -1
                    _enter(ranks, edge, gone)
                elif other >= 0:
                    met[other], ends[end], following[end], first[node] = node, node, first[node], end
                    squares[edge] = _squares(means, node, other)
                    _enter(
                        ranks, edge, squares[edge] * (size[node] * size[other] / (size[node] + size[other])) ** exponent
                    )
                end = after
    return children, cost, apart, size, boxes, means
