"""HOG as Felzenszwalb et al. define it (VLFeat's UoCTTI variant): 3 x 3 cells of 31 values.

Each gradient votes its length for the nearest of 18 directions. A cell is normalised by the energy of each
of the four 2 x 2 blocks that hold it (cells past the patch's edge repeat the nearest), clipped at 0.2, and
summed to 18 directed values, 9 undirected ones, and one for each block.
"""

import numpy as np

from mmil.compute.jit import compiled
from mmil.features.paper.layer import Layer
from mmil.features.paper.pooling import Tents, histograms


def describe(layer: Layer) -> np.ndarray:
    return _describe(layer.length, layer.turn, *layer.cells(3))


@compiled
def _describe(length: np.ndarray, turn: np.ndarray, down: Tents, across: Tents) -> np.ndarray:
    return _normalise(histograms(((_nearest_direction(turn), length),), 18, down, across, 3))


@compiled
def _nearest_direction(turn: np.ndarray) -> np.ndarray:
    out = np.empty(turn.shape, np.uint8)
    for y in range(turn.shape[0]):
        for x in range(turn.shape[1]):
            nearest = np.int32(turn[y, x] * np.float32(18) + np.float32(0.5))
            out[y, x] = nearest if nearest < 18 else 0
    return out


@compiled
def _normalise(cells: np.ndarray) -> np.ndarray:
    f = np.float32
    out = np.empty((len(cells), 3, 3, 31), np.float32)
    energy, scale = np.empty((3, 3), np.float32), np.empty((4, 4), np.float32)
    for n in range(len(cells)):
        for y in range(3):
            for x in range(3):
                squares = f(0)
                for o in range(9):
                    squares += (cells[n, y, x, o] + cells[n, y, x, o + 9]) ** 2
                energy[y, x] = squares
        for y in range(4):
            for x in range(4):
                up, down, left, right = max(y - 1, 0), min(y, 2), max(x - 1, 0), min(x, 2)
                block = energy[up, left] + energy[up, right] + energy[down, left] + energy[down, right]
                scale[y, x] = f(1) / np.sqrt(block + f(1e-4))
        for y in range(3):
            for x in range(3):
                s0, s1, s2, s3 = scale[y, x], scale[y, x + 1], scale[y + 1, x], scale[y + 1, x + 1]
                for o in range(18):
                    h = cells[n, y, x, o]
                    clipped = min(h * s0, f(0.2)) + min(h * s1, f(0.2)) + min(h * s2, f(0.2)) + min(h * s3, f(0.2))
                    out[n, y, x, o] = f(0.5) * clipped
                t0 = t1 = t2 = t3 = f(0)
                for o in range(9):
                    h = cells[n, y, x, o] + cells[n, y, x, o + 9]
                    c0, c1, c2, c3 = min(h * s0, f(0.2)), min(h * s1, f(0.2)), min(h * s2, f(0.2)), min(h * s3, f(0.2))
                    out[n, y, x, 18 + o] = f(0.5) * (c0 + c1 + c2 + c3)
                    t0, t1, t2, t3 = t0 + c0, t1 + c1, t2 + c2, t3 + c3
                for o, texture in enumerate((t0, t1, t2, t3)):
                    out[n, y, x, 27 + o] = texture * f(18**-0.5)
    return out.reshape(len(cells), 279)
