"""Bags that are vectors already, and NumPy's files of them."""

import zipfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmil.errors import UnreadableError

_FEATURES = ("features", "feats", "x", "arr_0")


class VectorFile(NamedTuple):
    """What is known of a bag without reading it. `read` gives its (n, D) features and its boxes, if it has any."""

    shape: tuple[int, ...]
    dtype: np.dtype
    has_boxes: bool
    encoder: str
    read: Callable[[], tuple[np.ndarray, np.ndarray | None]]


def in_memory(features: np.ndarray) -> VectorFile:
    return VectorFile(features.shape, features.dtype, False, "", lambda: (features, None))


def tile_boxes(corners: np.ndarray, side: float | None) -> np.ndarray:
    """Square tiles from their top left corners. An unknown side is taken to be the commonest step between them."""
    if corners.ndim != 2 or corners.shape[1] != 2 or not np.isfinite(corners).all():
        raise UnreadableError("its coords are not pairs of x and y")
    if side is None:
        steps = []
        for along, across in (corners.T, corners.T[::-1]):
            order = np.lexsort((along, across))
            steps += np.diff(along[order])[np.diff(across[order]) == 0].tolist()
        values, counts = np.unique([step for step in steps if step > 0] or [1], return_counts=True)
        side = values[counts.argmax()]
    return np.round(np.hstack([corners, corners + float(side)])).astype(np.int32)


def numpy_file(path: Path) -> VectorFile:
    def read() -> tuple[np.ndarray, np.ndarray | None]:
        if path.suffix.lower() == ".npy":
            return np.load(path, mmap_mode="r"), None
        with np.load(path) as file:
            others = [name for name in file.files if name != "coords"]
            names = [name for name in _FEATURES if name in others] or others
            if len(names) != 1 and not {*names} & {*_FEATURES}:
                raise UnreadableError(f"it has the arrays {', '.join(file.files)}; name the one to use 'features'")
            return file[names[0]], tile_boxes(file["coords"], None) if "coords" in file else None

    try:
        features, boxes = read()
    except (ValueError, EOFError, OSError, zipfile.BadZipFile) as error:
        raise UnreadableError("not a NumPy array of numbers") from error
    return VectorFile(features.shape, features.dtype, boxes is not None, "", read)
