"""Square patches of several sizes at a fixed stride."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Windows(NamedTuple):
    """The patches of one size: every pair of a top and a left."""

    size: int
    tops: range
    lefts: range


def windows(width: int, height: int, sizes: Sequence[int], stride: int) -> list[Windows]:
    """The patches that fit, for each size that has any."""
    return [
        Windows(size, range(0, height - size + 1, stride), range(0, width - size + 1, stride))
        for size in sizes
        if size <= min(width, height)
    ]


def boxes_of(scales: Sequence[Windows]) -> np.ndarray:
    """(N, 4) x0, y0, x1, y1: size by size, then row by row."""
    parts = []
    for size, tops, lefts in scales:
        boxes = np.empty((len(tops), len(lefts), 4), np.int32)
        boxes[..., 0], boxes[..., 1] = lefts, np.array(tops)[:, None]
        boxes[..., 2:] = boxes[..., :2] + size
        parts.append(boxes.reshape(-1, 4))
    return np.concatenate(parts)
