"""GIST (Oliva and Torralba): the mean energy of 16 Gabor filters in 4 x 4 cells.

The image is first whitened locally: d = log(1 + 255 grey) less its blur, divided by 0.2 + sqrt(blur(d^2)).
A filter is a round Gaussian times a complex wave, so it is separable. Its energy varies slowly and is
sampled at every third pixel. The 16 filters run side by side in the lanes of one vector.
"""

import cv2
import numpy as np

from mmil.compute.jit import compiled
from mmil.compute.simd import load, splat, sqrt, store
from mmil.features.paper.layer import PATCH, Layer, mirrored
from mmil.features.paper.pooling import Taps, boxes, pool

# Orientations, cycles a pixel, and the Gaussian's deviation in pixels, for each scale.
SCALES = ((6, 0.3, 1.4), (6, 0.162, 2.6), (4, 0.088, 3.9))
RADIUS, STEP = 10, 3
_TAPS = 2 * RADIUS + 1


def _filters() -> tuple[np.ndarray, np.ndarray]:
    """The horizontal and the vertical factor of each filter, as (tap, real or imaginary, filter)."""
    angle, frequency, deviation = np.array(
        [
            (np.pi * turn / count, frequency, deviation)
            for count, frequency, deviation in SCALES
            for turn in range(count)
        ]
    ).T
    offset = np.arange(-RADIUS, RADIUS + 1)[:, None]
    envelope = np.exp(-0.5 * (offset / deviation) ** 2)
    envelope /= envelope.sum(axis=0)
    waves = [envelope * np.exp(2j * np.pi * frequency * offset * part(angle)) for part in (np.cos, np.sin)]
    across, down = (np.stack([wave.real, wave.imag], axis=1).astype(np.float32) for wave in waves)
    return across, down


_ACROSS, _DOWN = _filters()


def describe(layer: Layer) -> np.ndarray:
    rows, columns = (-(-length // STEP) for length in layer.grey.shape)
    down, across = boxes(rows, STEP, layer.tops, 4, PATCH / 4), boxes(columns, STEP, layer.lefts, 4, PATCH / 4)
    # OpenCV takes the GIL back for each array that it has to allocate.
    detail, blur, power = (np.empty(layer.grey.shape, np.float32) for _ in range(3))
    cv2.log(cv2.addWeighted(layer.grey, 255, layer.grey, 0, 1, blur), detail)
    squares = _subtract_and_square(detail, cv2.GaussianBlur(detail, (15, 15), 2.5, blur))
    return _describe(detail, cv2.GaussianBlur(squares, (15, 15), 2.5, power), _ACROSS, _DOWN, down, across)


@compiled
def _subtract_and_square(detail: np.ndarray, blur: np.ndarray) -> np.ndarray:
    for y in range(detail.shape[0]):
        for x in range(detail.shape[1]):
            detail[y, x] -= blur[y, x]
            blur[y, x] = detail[y, x] * detail[y, x]
    return blur


@compiled
def _describe(
    detail: np.ndarray, power: np.ndarray, horizontal: np.ndarray, vertical: np.ndarray, down: Taps, across: Taps
) -> np.ndarray:
    height, width = detail.shape
    for y in range(height):
        for x in range(width):
            detail[y, x] /= np.float32(0.2) + np.sqrt(power[y, x])
    energy = _energy(mirrored(detail, RADIUS + STEP), -(-height // STEP), -(-width // STEP), horizontal, vertical)
    return pool(energy, down, across, 4).reshape(-1, 256)


@compiled
def _energy(detail: np.ndarray, rows: int, columns: int, across: np.ndarray, down: np.ndarray) -> np.ndarray:
    out = np.empty((rows, columns, 16), np.float32)
    first = STEP + STEP // 2  # where, in the bordered image, the window of the first sample starts
    column = np.empty((STEP * (rows - 1) + _TAPS, 2, 16), np.float32)
    for j in range(columns):
        middle = np.uint64(first + STEP * j + RADIUS)
        for y in range(len(column)):
            row = detail[first + y]
            real, imaginary = load(across, 32 * RADIUS, 16) * row[middle], splat(0.0, 16)
            for t in range(1, RADIUS + 1):  # the real part is even, the imaginary part odd
                after, before = row[middle + np.uint64(t)], row[middle - np.uint64(t)]
                real += load(across, 32 * (RADIUS + t), 16) * (after + before)
                imaginary += load(across, 32 * (RADIUS + t) + 16, 16) * (after - before)
            store(column, 32 * y, real)
            store(column, 32 * y + 16, imaginary)
        for i in range(rows):
            ac = bd = ad = bc = splat(0.0, 16)
            for t in range(_TAPS):
                a, b = load(column, 32 * (STEP * i + t), 16), load(column, 32 * (STEP * i + t) + 16, 16)
                c, d = load(down, 32 * t, 16), load(down, 32 * t + 16, 16)
                ac, bd, ad, bc = ac + a * c, bd + b * d, ad + a * d, bc + b * c
            real, imaginary = ac - bd, ad + bc
            store(out, 16 * (i * columns + j), sqrt(real * real + imaginary * imaginary))
    return out
