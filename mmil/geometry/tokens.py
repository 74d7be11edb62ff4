"""A backbone's grid of tokens, and the features of any box within it. A grid's size is its columns and rows."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from mmil.geometry.boxes import Size, rescale
from mmil.geometry.grid import boxes_of, windows

PIXELS = 4  # along a token's side, in the copy of the image that a store keeps for masks
_WINDOWS = (3, 5, 8)  # sides, in tokens of a 16 x 16 grid
_ASPECTS_AN_OCTAVE = 5  # few shapes, so that a GPU's batches fill; 4:3, 3:2 and 16:9 are among them
_LONGEST = 16


def grid_like(size: Size, side: int) -> Size:
    """The grid of about `side` x `side` cells that has the shape of an image of `size`.

    >>> grid_like((640, 480), 32), grid_like((500, 1260), 32)
    ((37, 28), (20, 52))
    """
    octaves = round(_ASPECTS_AN_OCTAVE * math.log2(size[0] / size[1])) / _ASPECTS_AN_OCTAVE
    stretch = min(max(2**octaves, 1 / _LONGEST), _LONGEST) ** 0.5
    return max(1, round(side * stretch)), max(1, round(side / stretch))


def size_of(tokens: Any) -> Size:
    """The columns and rows of tokens (h, w, D), an array or a tensor."""
    return tokens.shape[1], tokens.shape[0]


def as_grids(rows: Mapping[str, np.ndarray], column: str) -> list[np.ndarray]:
    """A column with a row for each token, as each image's grid."""
    values = rows[column]
    sizes = grid_sizes(rows.get("images/grid"), len(values), len(rows["images/vector"]))
    parts = np.split(values, np.cumsum(sizes.prod(axis=1))[:-1])
    return [part.reshape(h, w, *values.shape[1:]) for part, (w, h) in zip(parts, sizes.tolist(), strict=True)]


def grid_sizes(stored: np.ndarray | None, tokens: int, images: int) -> np.ndarray:
    """(images, 2). Grids whose sizes were not stored are all one square."""
    return np.full((images, 2), round((tokens / images) ** 0.5)) if stored is None else stored


def border_of(tokens: np.ndarray) -> np.ndarray:
    """(h, w) bool: the outermost of tokens (h, w, D)."""
    border = np.ones(tokens.shape[:2], bool)
    border[1:-1, 1:-1] = False
    return border


def token_boxes(grid: Size, size: Size) -> np.ndarray:
    """Each token's box in an image of `size`, row by row."""
    return rescale(boxes_of(windows(*grid, [1], 1)), grid, size)


def window_boxes(grid: Size, size: Size) -> np.ndarray:
    """Overlapping windows of a few tokens: the patches of a codebook."""
    step = max(1, int(1.02 * math.sqrt(grid[0] * grid[1])) // 16)  # rounding may have cost the grid a few tokens
    return rescale(boxes_of(windows(*grid, [min(*grid, side * step) for side in _WINDOWS], step)), grid, size)


def coverage(grid: Size, boxes: np.ndarray, size: Size) -> np.ndarray:
    """(n, rows, columns): how much of each token each box covers, from 0 to 1.

    >>> coverage((2, 1), np.array([[5, 0, 20, 5]]), (20, 10)).tolist()
    [[[0.25, 0.5]]]
    """
    across, down = _overlaps(grid, boxes, size)
    return down[:, :, None] * across[:, None, :]


def box_weights(grid: Size, boxes: np.ndarray, size: Size) -> np.ndarray:
    """(n, tokens): each token's share of each box, so that weights @ tokens is the mean within the box."""
    across, down = shares(grid, boxes, size)
    return (down[:, :, None] * across[:, None, :]).reshape(len(boxes), -1)


def shares(grid: Size, boxes: np.ndarray, size: Size) -> list[np.ndarray]:
    """The share of each box that lies in each column of tokens, and in each row."""
    return [each / each.sum(axis=1, keepdims=True) for each in _overlaps(grid, boxes, size)]


def _overlaps(grid: Size, boxes: np.ndarray, size: Size) -> list[np.ndarray]:
    """Each box's overlap with each column of tokens, and with each row."""
    spans = (boxes * np.tile(np.divide(grid, size), 2)).astype(np.float32)
    starts = [np.arange(cells, dtype=np.float32) for cells in grid]
    return [
        np.maximum(0, np.minimum(spans[:, [axis + 2]], edges + 1) - np.maximum(spans[:, [axis]], edges))
        for axis, edges in enumerate(starts)
    ]
