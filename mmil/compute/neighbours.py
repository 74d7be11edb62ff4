"""Nearest neighbours by dot product, and the connected components of a graph."""

import numpy as np

from mmil.compute.jit import compiled

_BLOCK = 1024  # rows and columns of one matrix product: its result stays in the cache
_MOST_EXACT, _CELL, _PROBES = 20_000, 1000, 8


def neighbour_pairs(vectors: np.ndarray, count: int, least: float, turns: np.ndarray) -> np.ndarray:
    """(P, 2) pairs i < j in which one is among the other's `count` nearest, with a product above `least`.

    vectors: (N, D) float32, of unit length.  turns: (T, D, D), a group of rotations, the identity first. Two vectors
    are as near as any turn brings them. Above 20,000 the search is approximate: they are dealt into cells of about
    1,000 around random ones, and each is compared with the members of the 8 cells nearest to it.
    """
    total, kinds = len(vectors), len(turns)
    # A probe is a cell and the turn that brings the vector there, as cell * T + turn. The first is its own.
    probed = np.tile(np.arange(kinds), (total, 1)) if total <= _MOST_EXACT else _nearest_cells(vectors, turns)
    order = np.argsort(probed[:, 0], kind="stable")
    vectors, probed = vectors[order], probed[order]
    probes = np.arange(probed.max(initial=0) + 2)
    by_probe = np.argsort(probed.ravel(), kind="stable")
    askers = np.split(by_probe // probed.shape[1], np.searchsorted(probed.ravel()[by_probe], probes[1:-1]))
    bounds = np.searchsorted(probed[:, 0], kinds * np.arange(len(probes) // kinds + 2))
    members = np.empty_like(vectors)
    for number, turn in enumerate(turns):
        members[probed[:, 0] % kinds == number] = vectors[probed[:, 0] % kinds == number] @ turn
    scores, rows = np.full((total, count + 1), least, np.float32), np.full((total, count + 1), -1)
    for probe, asking in enumerate(askers):
        first, end = bounds[probe // kinds :][:2]
        for block in np.split(asking, range(_BLOCK, len(asking), _BLOCK)):
            queries, best, where = vectors[block] @ turns[probe % kinds], scores[block], rows[block]
            for start in range(first, end, _BLOCK):
                keep_best(queries @ members[start : min(start + _BLOCK, end)].T, start, best, where)
            scores[block], rows[block] = best, where
    row, rank = np.nonzero((rows >= 0) & (rows != np.arange(total)[:, None]))
    one, other = order[row], order[rows[row, rank]]
    return np.column_stack(np.divmod(np.unique(np.minimum(one, other) * total + np.maximum(one, other)), total))


def _nearest_cells(vectors: np.ndarray, turns: np.ndarray) -> np.ndarray:
    rng = np.random.default_rng(0)

    def shaken(rows: np.ndarray) -> np.ndarray:  # or very many equal vectors would all fall into one cell
        rows = rows + 0.003 * rng.standard_normal(rows.shape, np.float32)
        return np.asarray(rows / np.linalg.norm(rows, axis=1, keepdims=True))

    centres = shaken(rng.choice(vectors, len(vectors) // _CELL, replace=False))
    centres = np.einsum("tde,ce->ctd", turns, centres).reshape(-1, vectors.shape[1])
    scores, cells = np.full((len(vectors), _PROBES), -2, np.float32), np.full((len(vectors), _PROBES), -1)
    for start in range(0, len(vectors), _BLOCK):
        block = slice(start, start + _BLOCK)
        keep_best(shaken(vectors[block]) @ centres.T, 0, scores[block], cells[block])
    return cells


@compiled
def keep_best(products: np.ndarray, start: int, scores: np.ndarray, rows: np.ndarray) -> None:
    """Merge each query's `products` with rows `start` onwards into its best `scores` and their `rows`, best first.

    A row that comes again keeps one place, with its better score.
    """
    last = scores.shape[1] - 1
    for q in range(len(products)):
        for first in range(0, products.shape[1], 64):
            run, bar, any_above = products[q, first : first + 64], scores[q, last], False
            for j in range(len(run)):
                any_above |= run[j] > bar
            for j in range(len(run) if any_above else 0):
                if run[j] > scores[q, last]:
                    at = 0
                    while at < last and rows[q, at] != start + first + j:
                        at += 1
                    if run[j] <= scores[q, at]:
                        continue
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
