"""Cut a map into basins, one around each peak."""

import numpy as np

from mmil.compute.jit import compiled


@compiled
def basins(level: np.ndarray, floor: float) -> np.ndarray:
    """(H, W): the number of the peak that each pixel reaches by climbing, or -1 at or below `floor`."""
    (height, width), flat = level.shape, level.ravel()
    uphill, labels, count = np.full(level.size, -1), np.full(level.size, -1), 0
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
    for place in np.flatnonzero(uphill >= 0):
        top = place
        while labels[top] < 0:
            top = uphill[top]
        while labels[place] < 0:
            labels[place], place = labels[top], uphill[place]
    return labels.reshape(level.shape)
