"""Few long rows, in the coordinates of the space that they span.

With X X' = L L', the rows of L have the same products as those of X, so an SVM on them is the same SVM, and its
weights v stand for w = X' L'^-1 v. Each step of the solver then reads N values, and not the whole length of a row.
"""

from itertools import combinations_with_replacement

import numpy as np
import scipy.linalg

from mmil.compute.halves import as_rows, widen
from mmil.compute.libraries import single_threaded_libraries
from mmil.compute.threads import in_order

_RIDGE = 1e-4  # copies of a row would make X X' singular
_BLOCK = 512
_MOST_ROWS, _LEAST_CLASSES = 10_000, 20


def pays(rows: np.ndarray, classes: int) -> bool:
    """Whether the rows get much shorter, and there are fits enough to repay finding L."""
    return 2 * len(rows) <= min(rows.shape[1], 2 * _MOST_ROWS) and classes >= _LEAST_CLASSES


class Span:
    def __init__(self, rows: np.ndarray, jobs: int | None) -> None:
        self._long, self._blocks = rows, [slice(start, start + _BLOCK) for start in range(0, len(rows), _BLOCK)]
        gram = np.zeros((len(rows), len(rows)), order="F")

        def fill(pair: tuple[slice, slice]) -> None:
            gram[pair[::-1]] = widen(rows[pair[1]]) @ widen(rows[pair[0]]).T

        list(in_order(fill, combinations_with_replacement(self._blocks, 2), jobs))
        gram[np.diag_indices(len(rows))] += _RIDGE
        with single_threaded_libraries():
            self._factor = scipy.linalg.cholesky(gram, lower=True, overwrite_a=True, check_finite=False)
        self.rows = as_rows(self._factor)

    def long_weights(self, weights: np.ndarray) -> np.ndarray:
        with single_threaded_libraries():
            shares = scipy.linalg.solve_triangular(self._factor, weights[:, : len(self.rows)].T, "T", lower=True)
            return np.sum([shares[block].T.astype(np.float32) @ widen(self._long[block]) for block in self._blocks], 0)
