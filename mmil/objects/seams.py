"""Mend the seams between tiles, which the backbone describes apart.

A token knows its place in its tile, so the marks jump at a seam and the map dips there. An object that lies across
one would be taken for two.
"""

import numpy as np

_ALONG, _ACROSS = 1.0, 12  # tokens over which a jump is averaged along the seam, and fades away from it


def without_seams(values: np.ndarray, marks: np.ndarray | None, tiles: int) -> tuple[np.ndarray, np.ndarray | None]:
    """A class's map (h, w) and the marks (h, w, K) of an image of `tiles` x `tiles` passes."""
    if tiles == 1 or marks is None or min(values.shape) < 3 * tiles:
        return values, marks
    values, marks = values.copy(), marks.copy()
    _mend_columns(values, marks, tiles)
    _mend_columns(values.T, marks.swapaxes(0, 1), tiles)
    return values, marks


def _mend_columns(values: np.ndarray, marks: np.ndarray, tiles: int) -> None:
    rows, columns = values.shape
    near = np.exp(-0.5 * (np.subtract.outer(*[np.arange(rows)] * 2) / _ALONG) ** 2)
    for seam in range(columns // tiles, columns, columns // tiles):
        edges = values[:, seam - 1 : seam + 1]
        edges[:] = np.maximum(edges, np.minimum(values[:, seam - 2], values[:, seam + 1])[:, None])
        shares = near * (edges.min(axis=1).clip(0, 1) ** 2 + 1e-3)  # it is the object's jump that matters
        jumps = shares @ (marks[:, seam] - marks[:, seam - 1]) / shares.sum(axis=1, keepdims=True)
        away = np.arange(columns) + 0.5 - seam
        halves = np.sign(away) * np.exp(-abs(away) / _ACROSS) / 2
        marks -= np.multiply(jumps[:, None], halves[:, None], dtype=np.float32)
