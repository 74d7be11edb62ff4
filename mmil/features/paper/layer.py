"""One scale of an image, in which every patch is 48 pixels square."""

import numpy as np

from mmil.compute.jit import compiled
from mmil.features.paper.pooling import Starts, Tents, tents

PATCH = 48
FLAT = 1e-5  # differences of grey below this are round-off from resizing


class Layer:
    """Patches start at every pair of `tops` and `lefts`, row by row. `grey` is float32 from 0 to 1."""

    def __init__(self, grey: np.ndarray, lab: np.ndarray | None, tops: Starts, lefts: Starts) -> None:
        self.grey, self.lab, self.tops, self.lefts = grey, lab, tops, lefts
        # The central differences' length, and their direction in turns from 0 to 1.
        self.bordered, self.length, self.turn = _gradient(np.ascontiguousarray(grey))

    def cells(self, count: int) -> tuple[Tents, Tents]:
        """Each patch as `count` x `count` bilinear cells."""
        height, width = self.grey.shape
        return tents(height, self.tops, count, PATCH / count), tents(width, self.lefts, count, PATCH / count)


@compiled
def mirrored(image: np.ndarray, border: int) -> np.ndarray:
    """With a border that reflects the image, edge included."""
    height, width = image.shape
    out = np.empty((height + 2 * border, width + 2 * border), np.float32)
    for y in range(-border, height + border):
        source, row = image[min(max(y, -1 - y), 2 * height - 1 - y)], out[y + border]
        middle = row[border:]
        for x in range(width):
            middle[x] = source[x]
        for x in range(border):
            row[border - 1 - x], middle[width + x] = source[x], source[width - 1 - x]
    return out


@compiled
def _gradient(grey: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    bordered, (height, width) = mirrored(grey, 1), grey.shape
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
    return bordered, length, turn
