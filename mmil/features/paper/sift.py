"""A bag of 100 dense SIFT words: the square root of each word's share of a patch's 36 descriptors.

A descriptor is 4 x 4 bilinear cells of 4 pixels with 8 interpolated directions, scaled to unit length,
clipped at 0.2 and scaled again. They lie every 6 pixels of the layer, so patches share them.
"""

from functools import cache, lru_cache

import numpy as np

from mmil.compute.jit import compiled
from mmil.compute.simd import load, splat, store
from mmil.features.paper.layer import Layer
from mmil.features.paper.pooling import Starts, Tents, histograms, tents
from mmil.features.settings import SIFT_WORDS

WORDS, STEP, PER_SIDE = 100, 6, 6
_SLOTS = 112  # words, in whole vectors


def descriptors(layer: Layer) -> np.ndarray:
    """(rows * columns, 128); descriptor (i, j) covers 16 pixels from (6 i, 6 j)."""
    return _descriptors(layer.length, layer.turn, *(_axis(length, ())[0] for length in layer.grey.shape))


def describe(layer: Layer) -> np.ndarray:
    (down, tops), (across, lefts) = _axis(len(layer.grey), layer.tops), _axis(layer.grey.shape[1], layer.lefts)
    return _describe(layer.length, layer.turn, down, across, tops, lefts, _vocabulary())


@lru_cache(maxsize=4096)
def _axis(length: int, starts: Starts) -> tuple[Tents, np.ndarray]:
    """The descriptors' cells along one axis, and each patch's first descriptor."""
    count = (length - 12) // STEP
    firsts = np.minimum(np.floor(np.array(starts) / STEP + 0.51).astype(np.int64), count - PER_SIDE)
    return tents(length, tuple(range(0, STEP * count, STEP)), 4, 4), firsts


@compiled
def _descriptors(length: np.ndarray, turn: np.ndarray, down: Tents, across: Tents) -> np.ndarray:
    lower, lower_weight, upper, upper_weight = _two_directions(length, turn)
    cells = histograms(((lower, lower_weight), (upper, upper_weight)), 8, down, across, 4).reshape(-1, 128)
    _normalise(cells)
    return cells


@compiled
def _describe(
    length: np.ndarray,
    turn: np.ndarray,
    down: Tents,
    across: Tents,
    tops: np.ndarray,
    lefts: np.ndarray,
    table: np.ndarray,
) -> np.ndarray:
    words = _nearest(_descriptors(length, turn, down, across), table)
    return _root_shares(words.reshape(len(down.taps.first) // 4, -1), tops, lefts)


@cache
def _vocabulary() -> np.ndarray:
    """(129, slots): the words as columns, above 1 less half their squared lengths, so that scores are positive."""
    words = np.load(SIFT_WORDS).astype(np.float32)
    table = np.zeros((129, _SLOTS), np.float32)
    table[:128, :WORDS], table[128, :WORDS] = words.T, 1 - 0.5 * (words**2).sum(axis=1)
    return table


@compiled
def _two_directions(length: np.ndarray, turn: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    lower, upper = np.empty(turn.shape, np.uint8), np.empty(turn.shape, np.uint8)
    lower_weight, upper_weight = np.empty_like(length), np.empty_like(length)
    for y in range(turn.shape[0]):
        for x in range(turn.shape[1]):
            position = turn[y, x] * np.float32(8)
            below = np.int32(position)
            share = length[y, x] * (position - np.float32(below))
            lower[y, x], lower_weight[y, x] = below & 7, length[y, x] - share
            upper[y, x], upper_weight[y, x] = (below + 1) & 7, share
    return lower, lower_weight, upper, upper_weight


@compiled
def _normalise(cells: np.ndarray) -> None:
    for n in range(len(cells)):
        for limit in (np.float32(0.2), np.float32(1)):
            squares = np.float32(1e-12)
            for d in range(128):
                squares += cells[n, d] * cells[n, d]
            scale = np.float32(1) / np.sqrt(squares)
            for d in range(128):
                cells[n, d] = min(cells[n, d] * scale, limit)


@compiled
def _nearest(dense: np.ndarray, table: np.ndarray) -> np.ndarray:
    out = np.empty(len(dense), np.uint8)
    score = np.empty(_SLOTS, np.float32)
    bits = score.view(np.int32)
    for n in range(len(dense)):
        s0 = s1 = s2 = s3 = s4 = s5 = s6 = splat(0.0, 16)
        for d in range(129):
            value, at = dense[n, d] if d < 128 else np.float32(1), d * _SLOTS
            s0, s1 = s0 + load(table, at, 16) * value, s1 + load(table, at + 16, 16) * value
            s2, s3 = s2 + load(table, at + 32, 16) * value, s3 + load(table, at + 48, 16) * value
            s4, s5 = s4 + load(table, at + 64, 16) * value, s5 + load(table, at + 80, 16) * value
            s6 += load(table, at + 96, 16) * value
        for i, part in enumerate((s0, s1, s2, s3, s4, s5, s6)):
            store(score, 16 * i, part)
        # Among floats' bits as integers, with the word in the lowest seven, one vectorised maximum finds it.
        best = np.int32(0)
        for word in range(_SLOTS):
            best = max(best, np.int32(bits[word] & ~127 | word))
        out[n] = best & 127
    return out


@compiled
def _root_shares(words: np.ndarray, tops: np.ndarray, lefts: np.ndarray) -> np.ndarray:
    out = np.zeros((len(tops) * len(lefts), WORDS), np.float32)
    for n in range(len(out)):
        top, left = tops[n // len(lefts)], lefts[n % len(lefts)]
        for y in range(top, top + PER_SIDE):
            for x in range(left, left + PER_SIDE):
                out[n, words[y, x]] += np.float32(1 / PER_SIDE**2)
    return np.sqrt(out)
