"""Boxes: x0, y0, x1, y1 in 0-based, half-open pixels."""

import numpy as np

Size = tuple[int, int]  # width, height


def working_size(size: Size, max_side: int, min_side: int) -> Size:
    """Shrink to `max_side`, then stretch any side that is under `min_side`."""
    scale = min(1, max_side / max(size))
    return max(min_side, round(size[0] * scale)), max(min_side, round(size[1] * scale))


def rescale(boxes: np.ndarray, source: Size, target: Size) -> np.ndarray:
    """Carry boxes from an image of one size to the same image at another. No box becomes empty."""
    limit = np.array(target)
    scaled = np.round(boxes * np.tile(limit / source, 2)).astype(np.int32)
    scaled[:, :2] = np.clip(scaled[:, :2], 0, limit - 1)
    scaled[:, 2:] = np.clip(scaled[:, 2:], scaled[:, :2] + 1, limit)
    return scaled


def centres(boxes: np.ndarray) -> np.ndarray:
    """The x and y of each box's centre."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def iou(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(n, m) intersection over union.

    >>> iou(np.array([[0, 0, 2, 2]]), np.array([[1, 0, 4, 2], [2, 2, 3, 3]])).tolist()
    [[0.25, 0.0]]
    """
    one, other = boxes[:, None].astype(float), others[None].astype(float)
    sides = np.maximum(0, np.minimum(one[..., 2:], other[..., 2:]) - np.maximum(one[..., :2], other[..., :2]))
    shared = sides[..., 0] * sides[..., 1]
    areas = [(side[..., 2] - side[..., 0]) * (side[..., 3] - side[..., 1]) for side in (one, other)]
    return shared / np.maximum(areas[0] + areas[1] - shared, 1e-12)
