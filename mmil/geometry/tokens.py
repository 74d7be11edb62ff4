"""A backbone's square grid of tokens, and the features of any box within it."""

import numpy as np

from mmil.geometry import grid
from mmil.geometry.boxes import Size, rescale

_WINDOWS = (3, 5, 8)  # sides, in tokens of a 16 x 16 grid


def token_boxes(side: int, size: Size) -> np.ndarray:
    """Each token's box in an image of `size`, row by row."""
    return rescale(grid.boxes_of(grid.windows(side, side, [1], 1)), (side, side), size)


def window_boxes(side: int, size: Size) -> np.ndarray:
    """Overlapping windows of a few tokens: the patches of a codebook."""
    step = max(1, side // 16)
    return rescale(
        grid.boxes_of(grid.windows(side, side, [min(side, w * step) for w in _WINDOWS], step)), (side, side), size
    )


def box_weights(side: int, boxes: np.ndarray, size: Size) -> np.ndarray:
    """(n, side * side): each token's share of each box, so that weights @ tokens is the mean within the box."""
    spans = (boxes * np.tile(side / np.array(size), 2)).astype(np.float32)
    edges = np.arange(side, dtype=np.float32)
    across, down = (
        np.maximum(0, np.minimum(high, edges + 1) - np.maximum(low, edges)) / (high - low)
        for low, high in ((spans[:, [axis]], spans[:, [axis + 2]]) for axis in (0, 1))
    )
    return (down[:, :, None] * across[:, None, :]).reshape(len(boxes), -1)
