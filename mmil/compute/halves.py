"""Matrices kept in float16, which halves memory and the time to stream them.

NumPy converts float16 slowly and has no BLAS for it, so conversions and thin products are compiled here.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from mmil.compute.jit import compiled
from mmil.compute.simd import LANES, load, prefetch, splat, store, total

ALIGNMENT = 32  # values: a float16 row then fills whole cache lines


def padded(width: int) -> int:
    """The row length that `products` and the solver need for `width` values."""
    return -(-width // ALIGNMENT) * ALIGNMENT


def aligned(shape: tuple[int, ...], dtype: type, make: Callable[..., np.ndarray] = np.empty) -> np.ndarray:
    """A new array that starts on a cache line, so that no vector load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    raw = make(size + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + size].view(dtype).reshape(shape)


aligned_zeros = partial(aligned, make=np.zeros)


def widen(values: np.ndarray) -> np.ndarray:
    """A float32 copy."""
    if values.dtype != np.float16:
        return values.astype(np.float32)
    return _convert(values, np.empty(values.shape, np.float32))


def narrow(values: np.ndarray) -> np.ndarray:
    """A float16 copy of float32 values."""
    return _convert(values, np.empty(values.shape, np.float16))


def _convert(values: np.ndarray, out: np.ndarray) -> np.ndarray:
    source, target = np.ravel(values), out.ravel()
    _copy(*(side.view(np.uint16) if side.dtype == np.float16 else side for side in (source, target)))
    return out


@compiled
def _copy(source: np.ndarray, target: np.ndarray) -> None:
    whole = source.size - source.size % LANES
    for i in range(0, whole, LANES):
        store(target, i, load(source, i, LANES))
    for i in range(whole, source.size):
        store(target, i, load(source, i, 1))


def steps_of(values: np.ndarray) -> np.ndarray:
    """(N,) float16: for each float16 row, the step of which 127 reach its largest size."""
    largest = (values.view(np.uint16) & 0x7FFF).max(axis=1).view(np.float16)
    return np.maximum(widen(largest) / 127, np.finfo(np.float16).tiny).astype(np.float16)


def multiples(values: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(N, D) int8: each value as the nearest multiple of its row's step."""
    counts = np.empty(values.shape, np.int8)
    _divide(np.ascontiguousarray(values).view(np.uint16), widen(steps), counts)
    return counts


def times_steps(counts: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """(N, D) float16, undoing `multiples`."""
    values = np.empty(counts.shape, np.float16)
    _multiply(counts, widen(steps).reshape(len(counts)), values.view(np.uint16))
    return values


@compiled
def _divide(values: np.ndarray, steps: np.ndarray, counts: np.ndarray) -> None:
    row = np.empty(values.shape[1], np.float32)
    for i in range(len(values)):
        _copy(values[i], row)
        for j in range(len(row)):
            counts[i, j] = np.int32(np.rint(row[j] / steps[i]))


@compiled
def _multiply(counts: np.ndarray, steps: np.ndarray, values: np.ndarray) -> None:
    row = np.empty(values.shape[1], np.float32)
    for i in range(len(values)):
        for j in range(len(row)):
            row[j] = np.float32(counts[i, j]) * steps[i]
        _copy(row, values[i])


def as_rows(values: np.ndarray) -> np.ndarray:
    """(N, D) values as the padded float16 rows that `products` and the solver take."""
    rows = aligned_zeros((len(values), padded(values.shape[1])), np.float16)
    rows[:, : values.shape[1]] = narrow(widen(values))
    return rows


def products(rows: np.ndarray, chosen: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """`rows[chosen] @ weights.T` for a few weights, at the speed of memory.

    rows: (N, P) float16, padded.  chosen: (n,) int64.  weights: (K, P) float32.  Returns (n, K) float32.
    """
    out = np.empty((len(chosen), len(weights)), np.float32)
    _products(rows.view(np.uint16), chosen, weights, out)
    return out


@compiled
def _products(rows: np.ndarray, chosen: np.ndarray, weights: np.ndarray, out: np.ndarray) -> None:
    # Tiles of 4 rows by 3 weights fill the registers; a tile at the edge repeats the last row or weight.
    width, last, top = rows.shape[1], len(chosen) - 1, len(weights) - 1
    tiles = top // 3 + 1
    for i0 in range(0, last + 1, 4):
        i1, i2, i3 = min(i0 + 1, last), min(i0 + 2, last), min(i0 + 3, last)
        r0, r1, r2, r3 = chosen[i0] * width, chosen[i1] * width, chosen[i2] * width, chosen[i3] * width
        for tile in range(tiles):
            k0 = 3 * tile
            k1, k2 = min(k0 + 1, top), min(k0 + 2, top)
            ahead = chosen[min(i0 + 4 + tile, last)] * width
            a0 = a1 = a2 = b0 = b1 = b2 = c0 = c1 = c2 = d0 = d1 = d2 = splat(0.0, LANES)
            for j in range(0, width, LANES):
                prefetch(rows, ahead + j)
                w0 = load(weights, k0 * width + j, LANES)
                w1 = load(weights, k1 * width + j, LANES)
                w2 = load(weights, k2 * width + j, LANES)
                x = load(rows, r0 + j, LANES)
                a0, a1, a2 = a0 + x * w0, a1 + x * w1, a2 + x * w2
                x = load(rows, r1 + j, LANES)
                b0, b1, b2 = b0 + x * w0, b1 + x * w1, b2 + x * w2
                x = load(rows, r2 + j, LANES)
                c0, c1, c2 = c0 + x * w0, c1 + x * w1, c2 + x * w2
                x = load(rows, r3 + j, LANES)
                d0, d1, d2 = d0 + x * w0, d1 + x * w1, d2 + x * w2
            out[i0, k0], out[i0, k1], out[i0, k2] = total(a0), total(a1), total(a2)
            out[i1, k0], out[i1, k1], out[i1, k2] = total(b0), total(b1), total(b2)
            out[i2, k0], out[i2, k1], out[i2, k2] = total(c0), total(c1), total(c2)
            out[i3, k0], out[i3, k1], out[i3, k2] = total(d0), total(d1), total(d2)
