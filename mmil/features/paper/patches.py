"""Fused descriptors of an image's patches: each descriptor at its own fixed length, then the row at unit length."""

from collections.abc import Iterator, Sequence
from functools import lru_cache

import cv2
import numpy as np

from mmil.compute.halves import narrow
from mmil.compute.jit import compiled
from mmil.compute.libraries import single_threaded_libraries
from mmil.features.paper import gist, hog, lab, lbp, sift
from mmil.features.paper.layer import PATCH, Layer
from mmil.features.settings import DESCRIPTORS
from mmil.geometry.grid import Windows

_DESCRIBE = {
    "hog": hog.describe,
    "lbp": lbp.describe,
    "gist": gist.describe,
    "sift": sift.describe,
    "lab": lab.describe,
}
# The two histograms vary more than the others for what they tell, and at equal length would drown them.
_LENGTHS = {"hog": 1.0, "lbp": 1.0, "gist": 1.0, "sift": 0.5, "lab": 0.3}


@single_threaded_libraries()
def describe_windows(pixels: np.ndarray, windows: Sequence[Windows], names: Sequence[str]) -> np.ndarray:
    """(patches, D) float16 for a uint8 image, grey or RGB, in the order of `grid.boxes_of(windows)`."""
    grey, colour = _channels(pixels, names)

    def layers() -> Iterator[Layer]:
        for size, tops, lefts in windows:
            scale = PATCH / size
            small = None if colour is None else _resize(colour, None, scale)
            yield Layer(_resize(grey, None, scale), small, _scaled(tops, scale), _scaled(lefts, scale))

    return _fuse(layers(), sum(len(scale.tops) * len(scale.lefts) for scale in windows), names)


@single_threaded_libraries()
def describe_boxes(pixels: np.ndarray, boxes: np.ndarray, names: Sequence[str]) -> np.ndarray:
    """The same for boxes of any shape, each cut out and squashed to a patch."""
    grey, colour = _channels(pixels, names)

    def layers() -> Iterator[Layer]:
        for x0, y0, x1, y1 in boxes:
            cut = None if colour is None else _resize(colour[y0:y1, x0:x1], (PATCH, PATCH))
            yield Layer(_resize(grey[y0:y1, x0:x1], (PATCH, PATCH)), cut, (0,), (0,))

    return _fuse(layers(), len(boxes), names)


@lru_cache(maxsize=1024)
def _scaled(starts: range, scale: float) -> tuple[float, ...]:
    return tuple(start * scale for start in starts)


def _channels(pixels: np.ndarray, names: Sequence[str]) -> tuple[np.ndarray, np.ndarray | None]:
    is_grey = pixels.ndim == 2
    grey = (pixels if is_grey else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)) * np.float32(1 / 255)
    if "lab" not in names:
        return grey, None
    return grey, cv2.cvtColor(cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB) if is_grey else pixels, cv2.COLOR_RGB2Lab)


def _resize(image: np.ndarray, size: tuple[int, int] | None, scale: float = 0) -> np.ndarray:
    return image if scale == 1 else cv2.resize(image, size, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _fuse(layers: Iterator[Layer], count: int, names: Sequence[str]) -> np.ndarray:
    out = np.empty((count, sum(DESCRIPTORS[name] for name in names)), np.float32)
    lengths, start = np.array([_LENGTHS[name] for name in names], np.float32), 0
    for layer in layers:
        parts = tuple(_DESCRIBE[name](layer) for name in names)
        _join(parts, lengths, out[start : start + len(parts[0])])
        start += len(parts[0])
    return narrow(out)


@compiled
def _join(parts: tuple[np.ndarray, ...], lengths: np.ndarray, out: np.ndarray) -> None:
    scales = np.empty(len(parts), np.float32)
    for n in range(len(out)):
        whole = np.float32(1e-12)
        for i in range(len(parts)):
            values, squares = parts[i][n], np.float32(0)
            for d in range(len(values)):
                squares += values[d] * values[d]
            scales[i] = 0
            if squares > 1e-6:  # a flat patch's round-off is no signal
                scales[i] = lengths[i] / np.sqrt(squares)
                whole += lengths[i] ** 2
        at = 0
        for i in range(len(parts)):
            values, target, scale = parts[i][n], out[n, at:], scales[i] / np.sqrt(whole)
            for d in range(len(values)):
                target[d] = values[d] * scale
            at += len(values)
