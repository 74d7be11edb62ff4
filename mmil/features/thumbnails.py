"""A tiny grey copy of an image, by which a resized or re-encoded copy of it is recognised."""

import numpy as np
from PIL import Image

from mmil.data.pictures import Picture

SIDE, _FINE = 16, 224


def thumbnail(picture: Picture, square: np.ndarray) -> np.ndarray:
    """(SIDE * SIDE,) uint8, without any white or black margin, since img2dataset and web shops pad images.

    `square` is the picture squashed. If it is fine enough to show where a margin ends, it spares decoding again.
    """
    square = square if len(square) >= _FINE else picture.resized((_FINE, _FINE))
    grey = Image.fromarray(square).convert("L")
    pixels = np.asarray(grey)
    rows, columns = (np.flatnonzero(abs(pixels.mean(axis) - 127.5) < 121) for axis in (1, 0))
    box = (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if len(rows) and len(columns) else None
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BOX, box)).ravel()
