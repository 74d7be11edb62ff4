"""Uniform local binary patterns as VLFeat has them: 3 x 3 cells of 58 values.

A pixel's pattern says which of its 8 neighbours are brighter. The 56 patterns with one run of brighter
neighbours get a bin each, the two constant patterns share one, and all others share the last. Each cell is
the square root of its histogram's shares.
"""

import numpy as np

from mmil.compute.jit import compiled
from mmil.features.paper.layer import FLAT, Layer
from mmil.features.paper.pooling import Tents, histograms

BINS = 58


def _bins_of_patterns() -> np.ndarray:
    table = np.full(256, 57, np.uint8)
    table[[0, 255]] = 56
    for start in range(8):
        for run in range(1, 8):
            bits = (2**run - 1) << start
            table[(bits | bits >> 8) & 255] = 7 * start + run - 1
    return table


_TABLE = _bins_of_patterns()


def describe(layer: Layer) -> np.ndarray:
    return _describe(layer.bordered, _TABLE, *layer.cells(3))


@compiled
def _describe(bordered: np.ndarray, table: np.ndarray, down: Tents, across: Tents) -> np.ndarray:
    patterns = _patterns(bordered, table)
    return _root_shares(histograms(((patterns, np.ones(patterns.shape, np.float32)),), BINS, down, across, 3))


@compiled
def _patterns(bordered: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.empty((bordered.shape[0] - 2, bordered.shape[1] - 2), np.uint8)
    for y in range(out.shape[0]):
        up, row, down = bordered[y], bordered[y + 1], bordered[y + 2]
        for x in range(out.shape[1]):
            level = row[x + 1] + np.float32(FLAT)
            out[y, x] = (
                (row[x + 2] > level)
                | (down[x + 2] > level) << 1
                | (down[x + 1] > level) << 2
                | (down[x] > level) << 3
                | (row[x] > level) << 4
                | (up[x] > level) << 5
                | (up[x + 1] > level) << 6
                | (up[x + 2] > level) << 7
            )
        for x in range(out.shape[1]):  # apart, so that the loop above vectorises
            out[y, x] = table[out[y, x]]
    return out


@compiled
def _root_shares(cells: np.ndarray) -> np.ndarray:
    counts = cells.reshape(-1, cells.shape[3])
    out = np.empty((len(counts), BINS), np.float32)
    for n in range(len(counts)):
        mass = np.float32(0)
        for b in range(counts.shape[1]):
            mass += counts[n, b]
        for b in range(counts.shape[1]):
            counts[n, b] = np.sqrt(counts[n, b] / mass)
        for b in range(BINS):
            out[n, b] = counts[n, b]
    return out.reshape(len(cells), 9 * BINS)
