"""Nearest neighbours by dot product, and the connected components of a graph."""

import numpy as np

from mmil.compute.jit import compiled

_BLOCK = 1024  # rows and columns of one matrix product: its result stays in the cache
_MOST_EXACT, _CELL, _PROBES = 20_000, 1000, 8


def neighbour_pairs(vectors: np.ndarray, count: int, least: float) -> np.ndarray:
    """(P, 2) pairs i < j in which one is among the other's `count` nearest, with a product above `least`.

    vectors: (N, D) float32, of unit length. Above 20,000 the search is approximate: they are dealt into cells of
    about 1,000 around random ones, and each is compared with the members of the 8 cells nearest to it.
    """
    total = len(vectors)
    probed = np.zeros((total, 1), np.int64) if total <= _MOST_EXACT else _nearest_cells(vectors)
    order = np.argsort(probed[:, 0], kind="stable")
    vectors, probed = vectors[order], probed[order]
    cells = np.arange(probed.max(initial=0) + 2)
    members = np.searchsorted(probed[:, 0], cells)
    by_cell = np.argsort(probed.ravel(), kind="stable")
    askers = np.split(by_cell // probed.shape[1], np.searchsorted(probed.ravel()[by_cell], cells[1:-1]))
    scores, rows = np.full((total, count + 1), least, np.float32), np.full((total, count + 1), -1)
    for asking, first, end in zip(askers, members, members[1:], strict=False):
        for block in np.split(asking, range(_BLOCK, len(asking), _BLOCK)):
            queries, best, where = vectors[block], scores[block], rows[block]
            for start in range(first, end, _BLOCK):
                keep_best(queries @ vectors[start : min(start + _BLOCK, end)].T, start, best, where)
            scores[block], rows[block] = best, where
    row, rank = np.nonzero((rows >= 0) & (rows != np.arange(total)[:, None]))
    one, other = order[row], order[rows[row, rank]]
    return np.column_stack(np.divmod(np.unique(np.minimum(one, other) * total + np.maximum(one, other)), total))


def _nearest_cells(vectors: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)

    def shaken(rows: np.ndarray) -> np.ndarray:  # or very many equal vectors would all fall into one cell
        rows = rows + 0.003 * rng.standard_normal(rows.shape, np.float32)
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    centres = shaken(rng.choice(vectors, len(vectors) // _CELL, replace=False))
    scores, cells = np.full((len(vectors), _PROBES), -2, np.float32), np.zeros((len(vectors), _PROBES), np.int64)
    for start in range(0, len(vectors), _BLOCK):
        block = slice(start, start + _BLOCK)
        keep_best(shaken(vectors[block]) @ centres.T, 0, scores[block], cells[block])
    return cells


@compiled
def keep_best(products: np.ndarray, start: int, scores: np.ndarray, rows: np.ndarray) -> None:
    """Merge each query's `products` with rows `start` onwards into its best `scores` and their `rows`, best first."""
    last = scores.shape[1] - 1
    for q in range(len(products)):
        for first in range(0, products.shape[1], 64):
            run, bar, any_above = products[q, first : first + 64], scores[q, last], False
            for j in range(len(run)):
                any_above |= run[j] > bar
            for j in range(len(run) if any_above else 0):
                if run[j] > scores[q, last]:
                    at = last
                    while at and scores[q, at - 1] < run[j]:
                        scores[q, at], rows[q, at] = scores[q, at - 1], rows[q, at - 1]
                        at -= 1
                    scores[q, at], rows[q, at] = run[j], start + first + j


def components(count: int, pairs: np.ndarray) -> np.ndarray:
    """Number `count` nodes so that those joined by (P, 2) `pairs`, even through others, share a number."""
    root = np.arange(count)
    while len(pairs := pairs[root[pairs[:, 0]] != root[pairs[:, 1]]]):
        np.minimum.at(root, root[pairs].max(axis=1), root[pairs].min(axis=1))
        while (root != root[root]).any():
            root = root[root]
    return np.unique(root, return_inverse=True)[1]
