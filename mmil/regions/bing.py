"""BING (Cheng et al., CVPR 2014): objects look alike as 8 x 8 maps of gradient strength.

The image is resized to many shapes, so that each shape of window is 8 x 8 cells in one of them. One linear
filter scores every window of the normed gradients, min(|gx| + |gy|, 255). The local maxima of each shape are
calibrated by a slope and an offset of that shape's own into log-odds of matching an object, and near
duplicates are suppressed. The filter is applied exactly: vector instructions have overtaken its binary form.
"""

from collections.abc import Iterator
from functools import cache

import cv2
import numpy as np

from mmil.compute.jit import compiled
from mmil.compute.libraries import single_threaded_libraries
from mmil.geometry.suppression import suppress
from mmil.regions.settings import BING_WEIGHTS

SIDE = 256  # of the square that an image is first squashed to
CELLS = (8, 11, 16, 23, 32, 45, 64, 90, 128, 181, 256)  # along a side: windows from all of it down to a 32nd
SHAPES = [(rows, columns) for i, rows in enumerate(CELLS) for j, columns in enumerate(CELLS) if abs(i - j) <= 5]
PER_SHAPE, OVERLAP = 150, 0.5


def normed_gradients(pixels: np.ndarray) -> Iterator[np.ndarray]:
    """The map of each of SHAPES, from a SIDE x SIDE uint8 image."""
    halved = {(SIDE, SIDE): pixels}

    for rows, columns in SHAPES:
        source = _halved(halved, 1 << (rows - 1).bit_length(), 1 << (columns - 1).bit_length())
        resized = cv2.resize(source, (columns, rows), interpolation=cv2.INTER_LINEAR)
        bordered = cv2.copyMakeBorder(resized, 1, 1, 1, 1, cv2.BORDER_REPLICATE)
        yield _gradient(bordered.reshape(rows + 2, -1), bordered.size // (rows + 2) // (columns + 2))


def _halved(known: dict[tuple[int, int], np.ndarray], height: int, width: int) -> np.ndarray:
    if (height, width) not in known:
        larger = _halved(known, height * 2, width) if height < width else _halved(known, height, width * 2)
        known[height, width] = cv2.resize(larger, (width, height), interpolation=cv2.INTER_LINEAR)
    return known[height, width]


def candidates(pixels: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Boxes as fractions of the image, the filter's score of each, and its index in SHAPES."""
    peaks = [_peaks(gradient, weights, PER_SHAPE) for gradient in normed_gradients(pixels)]
    found = np.concatenate(peaks)
    return found[:, :4], found[:, 4], np.repeat(np.arange(len(SHAPES)), [len(each) for each in peaks])


@single_threaded_libraries()
def propose(pixels: np.ndarray, limit: int, threshold: float | None) -> np.ndarray:
    """At most `limit` boxes, as fractions, best first. The best is kept whatever the threshold."""
    weights, slope, offset = _learnt()
    boxes, scores, shape = candidates(pixels, weights)
    scores = slope[shape] * scores + offset[shape]
    order = np.argsort(-scores, kind="stable")
    if threshold is not None:
        order = order[: max(1, (scores > threshold).sum())]
    return suppress(boxes[order], OVERLAP, limit)


@cache
def _learnt() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    with np.load(BING_WEIGHTS) as file:
        return file["filter"], file["slope"], file["offset"]


@compiled
def _gradient(bordered: np.ndarray, channels: int) -> np.ndarray:
    length = bordered.shape[1] - 2 * channels
    out, each = np.empty((len(bordered) - 2, length // channels), np.float32), np.empty(length, np.int16)
    for y in range(len(out)):
        up, down = bordered[y, channels:], bordered[y + 2, channels:]
        left, right = bordered[y + 1], bordered[y + 1, 2 * channels :]
        for x in range(length):
            each[x] = min(abs(np.int16(right[x]) - np.int16(left[x])) + abs(np.int16(down[x]) - np.int16(up[x])), 255)
        for x in range(out.shape[1]):
            strongest = each[x] if channels == 1 else max(each[3 * x], each[3 * x + 1], each[3 * x + 2])
            out[y, x] = np.float32(strongest) * np.float32(1 / 255)
    return out


@compiled
def _peaks(gradient: np.ndarray, weights: np.ndarray, limit: int) -> np.ndarray:
    """(n, 5): box and score of the best windows that no neighbour beats; of all windows, where there are few."""
    height, width = gradient.shape
    rows, columns = height - 7, width - 7
    flat, count = gradient.ravel(), (rows - 1) * width + columns
    scores = np.zeros(count, np.float32)  # on the flat map, so that the loops are long even where rows are short
    for i in range(8):
        source, w = flat[i * width :], weights[i]
        for n in range(count):
            total = scores[n]
            for j in range(8):
                total += w[j] * source[n + j]
            scores[n] = total
    found, n = np.empty(rows * columns, np.int64), 0
    for y in range(rows):
        for x in range(columns):
            at, best = y * width + x, True
            if rows * columns > limit:
                own = scores[at]
                best = (own >= scores[at - (x > 0)]) & (own >= scores[at + (x < columns - 1)])
                best &= (own >= scores[at - width * (y > 0)]) & (own >= scores[at + width * (y < rows - 1)])
            found[n] = at
            n += best
    found = found[:n]
    if n > limit:
        cut = np.partition(scores[found], n - limit)[n - limit]
        found = found[scores[found] >= cut][:limit]
    out = np.empty((len(found), 5), np.float32)
    for k, at in enumerate(found):
        y, x = divmod(at, width)
        out[k] = x / width, y / height, (x + 8) / width, (y + 8) / height, np.float64(scores[at])
    return out
