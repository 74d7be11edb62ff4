"""Carry a map from the token grid to the pixels' own edges.

A token sees beyond its patch, so a map is about a token wider than a small object. Each pixel therefore takes the
mean of the map over the pixels nearby that have its colour: the halo is drowned by the background that it belongs to.
"""

import cv2
import numpy as np

from mmil.compute.jit import compiled
from mmil.geometry.tokens import PIXELS

_REACH = 3  # tokens to each side
_TOLERANCE = 0.4  # of the colours' standard deviation nearby, so that a faint defect counts like a bright ship
_NOISE = 4.0  # squared grey levels
_GATE = 0.15, 0.5  # the map's levels between which a pixel's colour goes from having no say to a full one


def enlarged(level: np.ndarray) -> np.ndarray:
    """A map (h, w) at `PIXELS` times the size."""
    return cv2.resize(
        np.ascontiguousarray(level, np.float32), None, fx=PIXELS, fy=PIXELS, interpolation=cv2.INTER_LINEAR
    )


def filled(mask: np.ndarray) -> np.ndarray:
    """The mask without its holes. A map is often strongest along an object's rim."""
    outside = cv2.copyMakeBorder(mask.view(np.uint8), 1, 1, 1, 1, cv2.BORDER_CONSTANT)
    cv2.floodFill(outside, None, (0, 0), (2,))
    return outside[1:-1, 1:-1] != 2


class Guide:
    """An image at `PIXELS` pixels a token, (H, W, 3) uint8, that maps can be snapped to."""

    def __init__(self, pixels: np.ndarray) -> None:
        self._colours, window = pixels.astype(np.float32), (2 * _REACH * PIXELS + 1,) * 2
        variance = cv2.blur(self._colours**2, window) - cv2.blur(self._colours, window) ** 2
        self._sharpness = 1 / (8 * _TOLERANCE**2 * (np.maximum(0, variance.sum(axis=2)) + _NOISE))

    def snapped(self, level: np.ndarray) -> np.ndarray:
        """An `enlarged` map from 0 to 1, following the image's edges, with the same peak."""
        out = _snapped(self._colours, self._sharpness, level)
        return out * (level.max() / max(out.max(), np.float32(1e-9)))


@compiled
def _snapped(colours: np.ndarray, sharpness: np.ndarray, level: np.ndarray) -> np.ndarray:
    (height, width), out, one = level.shape, np.zeros_like(level), np.float32(1)
    for y in range(height):
        for x in range(width):
            if level[y, x] <= _GATE[0]:
                continue
            red, green, blue = colours[y, x, 0], colours[y, x, 1], colours[y, x, 2]
            total = weights = np.float32(0)
            for v in range(max(y % PIXELS, y - _REACH * PIXELS), min(height, y + _REACH * PIXELS + 1), PIXELS):
                for u in range(max(x % PIXELS, x - _REACH * PIXELS), min(width, x + _REACH * PIXELS + 1), PIXELS):
                    distance = (colours[v, u, 0] - red) ** 2 + (colours[v, u, 1] - green) ** 2
                    distance += (colours[v, u, 2] - blue) ** 2
                    weight = (one / (one + distance * sharpness[y, x])) ** 4  # about a Gaussian, and cheaper
                    total, weights = total + weight * level[v, u], weights + weight
            out[y, x] = total / weights * min(1.0, (level[y, x] - _GATE[0]) / (_GATE[1] - _GATE[0]))
    return out
