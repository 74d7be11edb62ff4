"""Exact nearest neighbours by cosine, and the test of whether a neighbour is the query itself."""

import numpy as np

from mmil.compute.halves import narrow, widen
from mmil.compute.neighbours import keep_best
from mmil.compute.threads import in_order
from mmil.features.scaling import unit

_QUERIES, _ROWS = 1024, 1024  # of one matrix product: its result stays in the cache
SAME_THUMBNAIL = 0.95


def unit_halves(vectors: np.ndarray) -> np.ndarray:
    """Scale float16 rows to unit length, in place."""
    for start in range(0, len(vectors), _ROWS):
        vectors[start : start + _ROWS] = narrow(unit(widen(vectors[start : start + _ROWS])))
    return vectors


def nearest(queries: np.ndarray, corpus: np.ndarray, count: int, jobs: int | None) -> np.ndarray:
    """(Q, count) rows of `corpus` with the largest products, best first. Both are float16."""
    count = min(count, len(corpus))

    def search(block: np.ndarray) -> np.ndarray:
        block = widen(block)
        scores, rows = np.full((len(block), count), -np.inf, np.float32), np.zeros((len(block), count), np.int64)
        for start in range(0, len(corpus), _ROWS):
            keep_best(block @ widen(corpus[start : start + _ROWS]).T, start, scores, rows)
        return rows

    blocks = np.array_split(queries, -(-len(queries) // _QUERIES))
    return search(queries) if len(blocks) == 1 else np.concatenate(list(in_order(search, blocks, jobs)))


def are_copies(own: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Which thumbnails of `others` match any of `own`: resizing and re-encoding leave their pattern as it was."""
    ours, theirs = (unit(rows - rows.mean(axis=1, keepdims=True)) for rows in (own, others))
    return np.asarray((theirs @ ours.T > SAME_THUMBNAIL).any(axis=1))
