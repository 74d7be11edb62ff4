"""A tiny grey copy of an image, by which a resized or re-encoded copy of it is recognised."""

import numpy as np
from PIL import Image

SIDE = 16
SOURCE = (256, 256), Image.Resampling.BILINEAR  # how the square that it is made from is resized
FINE_ENOUGH = 224  # from a picture decoded for a smaller square, a tenth of padded copies would be missed


def thumbnail(square: np.ndarray) -> np.ndarray:
    """(SIDE * SIDE,) uint8, without any white or black margin, since img2dataset and web shops pad images."""
    grey = Image.fromarray(square).convert("L")
    pixels = np.asarray(grey)
    rows, columns = (np.flatnonzero(abs(pixels.mean(axis) - 127.5) < 121) for axis in (1, 0))
    box = (columns[0], rows[0], columns[-1] + 1, rows[-1] + 1) if len(rows) and len(columns) else None
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BOX, box)).ravel()
