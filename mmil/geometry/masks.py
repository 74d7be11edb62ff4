"""Objects with their boxes and masks, in memory and as the rows of a store.

A mask is a small boolean grid that is stretched over its object's box, so its cost does not depend on the image's
size. It is stored as text: the lengths of its runs, row by row, starting with background.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np

from mmil.geometry.boxes import Size


@dataclass
class Objects:
    """The objects found in one bag, as columns of equal length."""

    classes: np.ndarray  # (n,) indices
    scores: np.ndarray  # (n,) from 0 to 1
    boxes: np.ndarray  # (n, 4) pixels of the upright, full-size image
    image: np.ndarray  # (n,) within the bag
    believed: np.ndarray  # (n,) bool; the others are kept so that average precision can be worked out
    masks: list[np.ndarray]  # each a boolean grid (height, width) over the box

    def __len__(self) -> int:
        return len(self.masks)

    def take(self, which: np.ndarray) -> Self:
        """Those that indices or booleans select."""
        rows = np.arange(len(self))[which]
        columns = self.classes, self.scores, self.boxes, self.image, self.believed
        classes, scores, boxes, image, believed = (column[rows] for column in columns)
        return type(self)(classes, scores, boxes, image, believed, [self.masks[row] for row in rows])

    def chosen(self, least_score: float | None = None) -> Self:
        """Those that the model believes in, or else all that reach `least_score`."""
        return self.take(self.believed if least_score is None else self.scores >= least_score)

    def best_first(self) -> Self:
        """Image by image, each image's by falling score."""
        return self.take(np.lexsort((-self.scores, self.image)))

    @property
    def areas(self) -> np.ndarray:
        """(n,): the pixels of each mask."""
        return np.array([mask_area(*pair) for pair in zip(self.masks, self.boxes, strict=True)], np.int64)

    def rows(self) -> dict[str, np.ndarray]:
        """The bag's rows of a store's table `objects`."""
        return {
            "objects/class": self.classes.astype(np.int32),
            "objects/score": self.scores.astype(np.float32),
            "objects/boxes": self.boxes.astype(np.int32),
            "objects/image": self.image.astype(np.int32),
            "objects/believed": self.believed.astype(np.int8),
            "objects/area": self.areas,
            "objects/mask_size": np.array([mask.shape[::-1] for mask in self.masks], np.int32).reshape(-1, 2),
            "objects/mask": np.array([encode_mask(mask) for mask in self.masks], object),
        }

    @classmethod
    def from_rows(cls, rows: Mapping[str, np.ndarray]) -> Self:
        """The reverse of `rows`. Where there is no such table, there are no objects."""
        if "objects/class" not in rows:
            none = np.zeros(0, np.int32)
            return cls(none, np.zeros(0, np.float32), none.reshape(0, 4), none, none > 0, [])
        classes, scores, boxes, image = (rows[f"objects/{name}"] for name in ("class", "score", "boxes", "image"))
        masks = [decode_mask(*pair) for pair in zip(rows["objects/mask"], rows["objects/mask_size"], strict=True)]
        return cls(classes, scores, boxes, image, rows["objects/believed"] > 0, masks)


def encode_mask(mask: np.ndarray) -> str:
    """Run lengths, row by row, starting with background.

    >>> encode_mask(np.array([[1, 1, 0], [0, 1, 1]], bool))
    '0 2 2 2'
    """
    cells = mask.ravel()
    ends = np.concatenate([np.zeros(1 + cells[0], int), np.flatnonzero(cells[1:] != cells[:-1]) + 1, [cells.size]])
    return " ".join(map(str, (ends[1:] - ends[:-1]).tolist()))


def decode_mask(text: str, size: Size) -> np.ndarray:
    """The boolean grid (height, width) of `encode_mask`'s text."""
    runs = np.fromstring(text, np.int64, sep=" ")
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(size[1], size[0])


def stretch_mask(mask: np.ndarray, box: np.ndarray) -> np.ndarray:
    """The mask at the size of its box: each pixel takes the cell in which its centre lies."""
    down, across = _pixels_of_cells(mask, box)
    return mask.repeat(down, axis=0).repeat(across, axis=1)


def paste_mask(mask: np.ndarray, box: np.ndarray, size: Size) -> np.ndarray:
    """The mask in a whole image of `size`, as (height, width) bool."""
    whole = np.zeros(size[::-1], bool)
    whole[box[1] : box[3], box[0] : box[2]] = stretch_mask(mask, box)
    return whole


def mask_area(mask: np.ndarray, box: np.ndarray) -> int:
    """The pixels that `stretch_mask` sets, counted without making them."""
    down, across = _pixels_of_cells(mask, box)
    return int(down @ mask @ across)


def _pixels_of_cells(mask: np.ndarray, box: np.ndarray) -> list[np.ndarray]:
    """How many pixels each row of cells covers, and each column."""
    return [
        np.bincount((2 * np.arange(pixels) + 1) * cells // (2 * pixels), minlength=cells)
        for cells, pixels in zip(mask.shape, (int(box[3] - box[1]), int(box[2] - box[0])), strict=True)
    ]
