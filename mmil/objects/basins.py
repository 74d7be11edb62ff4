"""Cut a map into basins, one around each peak."""

import numpy as np

from mmil.compute.jit import compiled


def basins(level: np.ndarray, floor: float) -> np.ndarray:
    """(H, W): the number of the peak that each pixel reaches by climbing, or -1 at or below `floor`."""
    uphill, labels = np.full((2, level.size), -1)
    _climb(level, level.ravel(), floor, uphill, labels)
    return labels.reshape(level.shape)


@compiled
def _climb(level: np.ndarray, flat: np.ndarray, floor: float, uphill: np.ndarray, labels: np.ndarray) -> None:
    (height, width), count = level.shape, 0
    for y in range(height):
        for x in range(width):
            if level[y, x] > floor:
                best = max(y - 1, 0) * width + max(x - 1, 0)
                for v in range(max(y - 1, 0), min(y + 2, height)):
                    for u in range(max(x - 1, 0), min(x + 2, width)):
                        best = v * width + u if level[v, u] > flat[best] else best  # on a plateau, the first
                uphill[y * width + x] = best
                if best == y * width + x:
                    labels[best], count = count, count + 1
    for start in range(len(uphill)):
        if uphill[start] >= 0:
            top = place = start
            while labels[top] < 0:
                top = uphill[top]
            while labels[place] < 0:
                labels[place], place = labels[top], uphill[place]
