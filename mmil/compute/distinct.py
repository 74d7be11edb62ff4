"""Find the rows that are copies of one another, so that each is worked on once. Merged tokens are such rows."""

from typing import NamedTuple

import numpy as np

from mmil.compute.jit import compiled


class Distinct(NamedTuple):
    """`rows[first][inverse]` is `rows` again."""

    first: np.ndarray  # (m,) rising
    inverse: np.ndarray  # (n,)
    counts: np.ndarray  # (m,) float32


def distinct(rows: np.ndarray) -> Distinct:
    """Of rows (n, D).

    >>> [part.tolist() for part in distinct(np.array([[5, 1], [2, 2], [5, 1]]))]
    [[0, 1], [0, 1, 0], [2.0, 1.0]]
    """
    words = np.ascontiguousarray(rows).view(np.uint16)
    hashes = _hashes(words, np.random.PCG64(0).random_raw(words.shape[1]))  # two clash once in 10^14
    _, firsts, of_hash = np.unique(hashes, return_index=True, return_inverse=True)
    first, inverse, counts = np.unique(firsts[of_hash], return_inverse=True, return_counts=True)
    return Distinct(first, inverse, counts.astype(np.float32))


@compiled
def _hashes(words: np.ndarray, factors: np.ndarray) -> np.ndarray:
    hashes = np.zeros(len(words), np.uint64)
    for row in range(len(words)):
        total = np.uint64(0)
        for k in range(words.shape[1]):
            total += np.uint64(words[row, k]) * factors[k]
        hashes[row] = total
    return hashes


@compiled
def sums_by(values: np.ndarray, inverse: np.ndarray, count: int) -> np.ndarray:
    """(count, K): the sum of `values` (n, K) over the copies of each distinct row."""
    sums = np.zeros((count, values.shape[1]), values.dtype)
    for row, place in enumerate(inverse):
        for k in range(values.shape[1]):
            sums[place, k] += values[row, k]
    return sums
