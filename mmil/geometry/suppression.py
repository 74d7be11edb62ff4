"""Greedy non-maximum suppression."""

import numpy as np

from mmil.compute.jit import compiled


def suppress(boxes: np.ndarray, overlap: float, limit: int) -> np.ndarray:
    """Of boxes ranked best first, the first `limit` whose IoU with every better one kept is at most `overlap`."""
    return _suppress(np.ascontiguousarray(boxes, np.float32), np.float32(overlap), limit).T


@compiled
def _suppress(boxes: np.ndarray, overlap: np.float32, limit: int) -> np.ndarray:
    kept, count = np.empty((5, min(limit, len(boxes))), np.float32), 0
    left, top, right, bottom, areas = kept[0], kept[1], kept[2], kept[3], kept[4]
    for x0, y0, x1, y1 in boxes:
        area, clashes = (x1 - x0) * (y1 - y0), np.int32(0)
        for k in range(count):
            wide = (x1 if x1 < right[k] else right[k]) - (x0 if x0 > left[k] else left[k])
            high = (y1 if y1 < bottom[k] else bottom[k]) - (y0 if y0 > top[k] else top[k])
            clashes = np.int32(clashes | ((wide > 0) & (wide * high > overlap * (area + areas[k] - wide * high))))
        if not clashes:
            kept[:, count] = x0, y0, x1, y1, area
            count += 1
            if count == limit:
                break
    return kept[:4, :count]
