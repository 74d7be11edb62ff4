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
    return (boxes[..., :2] + boxes[..., 2:]) / 2
