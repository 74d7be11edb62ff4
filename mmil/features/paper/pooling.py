"""Weighted sums over the cells of many overlapping patches at once.

Cells are separable, so each axis is described alone. A bilinear cell is a tent, and tents are piecewise
linear between knots: pixels vote once into their four nearest knots, and each cell is then an exact
weighted sum of a few knots, however much the patches overlap.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from mmil.compute.jit import compiled
from mmil.compute.simd import load, splat, store

Starts = tuple[float, ...]
AXES_KEPT = 8192  # enough for every length up to 500 pixels, at three scales


class Taps(NamedTuple):
    """A banded matrix: output i is the sum of `weights[i, t] * input[first[i] + t]`."""

    first: np.ndarray
    weights: np.ndarray


class Tents(NamedTuple):
    """One axis of bilinear cells: pixel p gives `share[p]` to knot `knot[p] + 1` and the rest to `knot[p]`."""

    knot: np.ndarray
    share: np.ndarray
    knots: int
    taps: Taps


def banded(matrix: np.ndarray) -> Taps:
    used = matrix > 1e-6
    first = used.argmax(axis=1)
    width = (used.shape[1] - used[:, ::-1].argmax(axis=1) - first).max()
    first = np.minimum(first, used.shape[1] - width)
    return Taps(first, np.take_along_axis(matrix, first[:, None] + np.arange(width), axis=1).astype(np.float32))


def _cell_starts(starts: Starts, cells: int, side: float) -> np.ndarray:
    return np.add.outer(starts, side * np.arange(cells)).reshape(-1, 1)


@lru_cache(maxsize=AXES_KEPT)
def tents(pixels: int, starts: Starts, cells: int, side: float) -> Tents:
    """`cells` cells of `side` pixels from each start; a pixel's weight falls to 0 at `side` from the centre."""
    centres = _cell_starts(starts, cells, side) + side / 2
    knots = np.unique(np.round(centres + np.array([-side, 0, side]), 6))
    position = np.interp(np.arange(pixels) + 0.5, knots, np.arange(len(knots)))
    knot = np.minimum(position.astype(np.int64), len(knots) - 2)
    weights = np.maximum(0, 1 - np.abs(knots - centres) / side)
    return Tents(knot, (position - knot).astype(np.float32), len(knots), banded(weights))


@lru_cache(maxsize=AXES_KEPT)
def boxes(blocks: int, block: int, starts: Starts, cells: int, side: float) -> Taps:
    """`cells` cells of `side` pixels from each start, as their overlaps with blocks of `block` pixels."""
    low, edges = _cell_starts(starts, cells, side), block * np.arange(blocks)
    return banded(np.maximum(0, np.minimum(low + side, edges + block) - np.maximum(low, edges)) / side)


@compiled
def histograms(
    votes: tuple[tuple[np.ndarray, np.ndarray], ...], bins: int, down: Tents, across: Tents, cells: int
) -> np.ndarray:
    """Bilinear cell histograms, (patches, cells, cells, bins), of images of (uint8 bin, float32 weight)."""
    knots = np.zeros((down.knots, across.knots, -(-bins // 8) * 8), np.float32)
    for chosen, weight in votes:
        _vote(chosen, weight, down.knot, down.share, across.knot, across.share, knots)
    return pool(knots, down.taps, across.taps, cells)


@compiled
def _vote(
    chosen: np.ndarray,
    weight: np.ndarray,
    knot_y: np.ndarray,
    share_y: np.ndarray,
    knot_x: np.ndarray,
    share_x: np.ndarray,
    knots: np.ndarray,
) -> None:
    # Unsigned indices spare numba's test for negative ones.
    bins = np.uint64(knots.shape[2])
    left = knot_x.astype(np.uint64) * bins
    for y in range(chosen.shape[0]):
        above, below = knots[knot_y[y]].ravel(), knots[knot_y[y] + 1].ravel()
        lower = share_y[y]
        upper = np.float32(1) - lower
        for x in range(chosen.shape[1]):
            at = left[x] + chosen[y, x]
            right = weight[y, x] * share_x[x]
            rest = weight[y, x] - right
            above[at] += rest * upper
            above[at + bins] += right * upper
            below[at] += rest * lower
            below[at + bins] += right * lower


@compiled
def pool(grid: np.ndarray, down: Taps, across: Taps, cells: int) -> np.ndarray:
    """Pool (rows, columns, channels) into (patches, cells, cells, channels); channels come in eights."""
    (first_y, weights_y), (first_x, weights_x), channels = down, across, grid.shape[2]
    out = np.empty((len(first_y) * len(first_x) // cells**2, cells, cells, channels), np.float32)
    length, patches_across = grid.shape[1] * channels, len(first_x) // cells
    row = np.empty(length, np.float32)
    for i in range(len(first_y)):
        row[:] = 0
        for t in range(weights_y.shape[1]):
            source, weight = grid[first_y[i] + t].ravel(), weights_y[i, t]
            for c in range(length):
                row[c] += weight * source[c]
        for patch in range(patches_across):
            for cell in range(cells):
                j = patch * cells + cell
                at = (((i // cells * patches_across + patch) * cells + i % cells) * cells + cell) * channels
                for c in range(0, channels, 8):
                    pooled = splat(0.0, 8)
                    for t in range(weights_x.shape[1]):
                        pooled += load(row, (first_x[j] + t) * channels + c, 8) * weights_x[j, t]
                    store(out, at + c, pooled)
    return out
