"""Colour: the square root of a 16-bin histogram of each of L, a and b.

L's bins span its range. Those of a and b are 8 units wide, with grey in the middle of one and the rare
stronger colours in the two outermost.
"""

import numpy as np

from mmil.compute.jit import compiled
from mmil.features.paper.layer import PATCH, Layer
from mmil.features.paper.pooling import Taps, boxes, pool

_BLOCK = 8
_LEVELS = np.arange(256)
_COLOUR_BINS = np.clip((_LEVELS - 128 + 68) // 8, 0, 15)
_BINS = np.array([_LEVELS // 16, 16 + _COLOUR_BINS, 32 + _COLOUR_BINS], np.uint8)


def describe(layer: Layer) -> np.ndarray:
    rows, columns = (-(-length // _BLOCK) for length in layer.grey.shape)
    down, across = boxes(rows, _BLOCK, layer.tops, 1, PATCH), boxes(columns, _BLOCK, layer.lefts, 1, PATCH)
    return _describe(layer.lab, _BINS, down, across)


@compiled
def _describe(lab: np.ndarray, bins: np.ndarray, down: Taps, across: Taps) -> np.ndarray:
    return np.sqrt(pool(_block_shares(lab, bins), down, across, 1).reshape(-1, 48))


@compiled
def _block_shares(lab: np.ndarray, bins: np.ndarray) -> np.ndarray:
    height, width = lab.shape[:2]
    counts = np.zeros((-(-height // _BLOCK), -(-width // _BLOCK), 48), np.int32)
    for y in range(height):
        row = counts[y // _BLOCK]
        for x in range(width):
            for channel in range(3):
                row[np.uint64(x) // np.uint64(_BLOCK), bins[channel, lab[y, x, channel]]] += 1
    shares = counts.astype(np.float32)
    for i in range(shares.shape[0]):
        for j in range(shares.shape[1]):
            pixels = min(_BLOCK, height - _BLOCK * i) * min(_BLOCK, width - _BLOCK * j)
            for b in range(48):
                shares[i, j, b] /= np.float32(pixels)
    return shares
