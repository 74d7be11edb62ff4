"""The spatial pyramid: each code's largest response in each of 1 + 4 + 16 cells."""

from itertools import pairwise

import numpy as np

from mmil.compute.jit import compiled


def pyramid_max(responses: np.ndarray, centres: np.ndarray, levels: int) -> np.ndarray:
    """(cells * codes,): level by level, then cells row by row, then codes.

    responses: (n, codes) float32.  centres: (n, 2) x and y, as fractions of the image.
    A cell with no instance takes the values of the cell that contains it, since 0 is not a neutral response.
    """
    side = 2 ** (levels - 1)
    x, y = np.minimum((centres * side).astype(np.int64), side - 1).T
    grids = [_cell_maxima(responses, y * side + x, side * side).reshape(side, side, -1)]
    while len(grids[0]) > 1:
        half = len(grids[0]) // 2
        grids.insert(0, grids[0].reshape(half, 2, half, 2, -1).max(axis=(1, 3)))
    for coarse, fine in pairwise(grids):
        rows, columns = np.nonzero(np.isinf(fine[:, :, 0]))
        fine[rows, columns] = coarse[rows // 2, columns // 2]
    return np.concatenate([grid.ravel() for grid in grids])


def cell_lengths(levels: int) -> np.ndarray:
    """How much each cell counts in a classifier: finer ones a little less, and all together 1."""
    lengths = np.repeat(0.85 ** np.arange(levels), 4 ** np.arange(levels))
    return (lengths / np.linalg.norm(lengths)).astype(np.float32)


@compiled
def _cell_maxima(responses: np.ndarray, cell: np.ndarray, cells: int) -> np.ndarray:
    out = np.full((cells, responses.shape[1]), -np.inf, np.float32)
    for i in range(len(responses)):
        best, row = out[cell[i]], responses[i]
        for k in range(len(row)):
            best[k] = row[k] if row[k] > best[k] else best[k]
    return out
