"""Arrays that hold the rows of several bags, one bag below the other."""

from collections.abc import Callable, Iterator

import numpy as np


def runs(costs: np.ndarray, most: float) -> list[slice]:
    """Cut a series into runs that cost about `most` each. An element that costs as much alone is a run of its own.

    >>> [(run.start, run.stop) for run in runs(np.array([2, 2, 2, 1, 9, 1]), 4)]
    [(0, 2), (2, 4), (4, 5), (5, 6)]
    """
    starts = np.diff((np.cumsum(costs) - costs) // most, prepend=-1).astype(bool) | (costs >= most)
    edges = [*np.flatnonzero(starts).tolist(), len(costs)]
    return [*map(slice, edges[:-1], edges[1:], strict=True)]


def rows_of(starts: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """
    >>> rows_of(np.array([7, 2]), np.array([2, 3])).tolist()
    [7, 8, 2, 3, 4]
    """
    return np.asarray(np.repeat(starts - (np.cumsum(sizes) - sizes), sizes) + np.arange(sizes.sum()))


def of_equal_size(sizes: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each size n, the bags that have it (b,) and their rows (b, n)."""
    starts = np.cumsum(sizes) - sizes
    for size in np.unique(sizes):
        bags = np.flatnonzero(sizes == size)
        yield bags, starts[bags, None] + np.arange(size)


def by_bag(function: Callable[[np.ndarray], np.ndarray], values: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """(B, ...): `function` takes stacks (b, n, D) of bags of one size, and gives a row for each bag.

    NumPy multiplies a stack matrix by matrix, so a bag's result is rounded as if the bag were alone.
    """
    if len(sizes) == 1:
        return function(values[None])
    bags, results = zip(*((bags, function(values[rows])) for bags, rows in of_equal_size(sizes)), strict=True)
    return np.concatenate(results)[np.argsort(np.concatenate(bags))]
