"""One scale of an image, in which every patch is 48 pixels square."""

import cv2
import numpy as np

from mmil.compute.jit import compiled
from mmil.features.paper.pooling import Starts, Tents, tents

PATCH = 48
FLAT = 1e-5  # differences of grey below this are round-off from resizing


class Layer:
    """Patches start at every pair of `tops` and `lefts`, row by row. `grey` is float32 from 0 to 1."""

    def __init__(self, grey: np.ndarray, lab: np.ndarray | None, tops: Starts, lefts: Starts) -> None:
        self.grey, self.lab, self.tops, self.lefts = grey, lab, tops, lefts
        self.bordered = cv2.copyMakeBorder(grey, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        self._gradient: tuple[np.ndarray, np.ndarray] | None = None

    def gradient(self) -> tuple[np.ndarray, np.ndarray]:
        """Length, and direction in turns from 0 to 1, of the central differences."""
        if self._gradient is None:
            self._gradient = _gradient(self.bordered)
        return self._gradient

    def cells(self, count: int) -> tuple[Tents, Tents]:
        """Each patch as `count` x `count` bilinear cells."""
        height, width = self.grey.shape
        return tents(height, self.tops, count, PATCH / count), tents(width, self.lefts, count, PATCH / count)


@compiled
def _gradient(bordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    height, width = bordered.shape[0] - 2, bordered.shape[1] - 2
    length, turn = np.empty((height, width), np.float32), np.empty((height, width), np.float32)
    f = np.float32
    for y in range(height):
        up, left, right, down = bordered[y, 1:], bordered[y + 1], bordered[y + 1, 2:], bordered[y + 2, 1:]
        for x in range(width):
            dx, dy = right[x] - left[x], down[x] - up[x]
            size = np.sqrt(dx * dx + dy * dy)
            length[y, x] = size if size > f(FLAT) else f(0)
            # An arctangent that vectorises: Abramowitz and Stegun 4.4.47, good to 1e-5 radians.
            r = min(abs(dx), abs(dy)) / max(abs(dx), abs(dy), f(FLAT))
            s = r * r
            t = r * (f(0.999866) + s * (f(-0.3302995) + s * (f(0.180141) + s * (f(-0.085133) + s * f(0.0208351)))))
            t *= f(0.5 / np.pi)
            t = f(0.25) - t if abs(dy) > abs(dx) else t
            t = f(0.5) - t if dx < 0 else t
            turn[y, x] = f(1) - t if dy < 0 else t
    return length, turn
