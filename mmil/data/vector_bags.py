"""Bags that are vectors already, and the NumPy, PyTorch and CSV files that hold one each."""

import csv
import re
import zipfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mmil.compute.digests import digest_of
from mmil.data.headers import squashed
from mmil.errors import UnreadableError, some

_FEATURES = ("features", "feats", "x", "arr_0")
_CORNERS = (("x", "y"), ("coordx", "coordy"), ("coordsx", "coordsy"), ("tilex", "tiley"))

Content = tuple[np.ndarray, np.ndarray | None]


class FeatureColumns(NamedTuple):
    """What a table's headers say of its features."""

    names: str = ""  # tells this set of headers from others; blank for a numbered series, which is as good as none
    order: list[int] | None = None  # the columns' places, sorted by header; None if they are sorted already

    def places_for(self, order: list[int] | None, dimension: int) -> np.ndarray:
        """(D,): the columns to take, to get the features as a table with that `order` has them.

        >>> feature_columns(["b", "c", "a"]).places_for(feature_columns(["c", "a", "b"]).order, 3).tolist()
        [1, 2, 0]
        """
        return np.array(self.order or range(dimension))[np.argsort(order or range(dimension))]


class VectorFile(NamedTuple):
    """What is known of a bag without reading it. `read` gives its (n, D) features and its boxes, if it has any."""

    shape: tuple[int, ...]
    dtype: np.dtype
    has_boxes: bool
    encoder: str
    read: Callable[[], Content]
    in_micrometres: bool = False  # its boxes
    columns: FeatureColumns = FeatureColumns()


def without_batch_axis(shape: tuple[int, ...]) -> tuple[int, ...]:
    """(n, D) for (1, n, D)."""
    return shape[1:] if len(shape) == 3 and shape[0] == 1 else shape


def feature_columns(headers: Sequence[str]) -> FeatureColumns:
    """The names and order of the features that have these headers.

    >>> [tuple(feature_columns(headers)) for headers in (["f9", "f10"], ["mass", "charge"])]
    [('', None), ('charge, mass', [1, 0])]
    """
    keys = [re.sub(r"\d+", lambda number: number[0].zfill(12), header) for header in headers]
    order = sorted(range(len(headers)), key=keys.__getitem__)
    names = [headers[i] for i in order]
    text = some(names, 6) + f" ({digest_of(' '.join(names).encode())[:8]})" * (len(names) > 6)
    is_series = len({re.sub(r"\d+", "0", name) for name in names}) < 2
    return FeatureColumns("" if is_series else text, None if order == sorted(order) else order)


def commonest_step(corners: np.ndarray) -> float:
    """Between neighbouring tiles, from their (n, 2) corners."""
    _require_pairs(corners)
    steps = []
    for along, across in (corners.T, corners.T[::-1]):
        order = np.lexsort((along, across))
        steps += np.diff(along[order])[np.diff(across[order]) == 0].tolist()
    values, counts = np.unique([step for step in steps if step > 0] or [1], return_counts=True)
    return float(values[counts.argmax()])


def tile_boxes(corners: np.ndarray, side: float | None = None) -> np.ndarray:
    """Square tiles from their top left corners. An unknown side is taken to be the commonest step between them."""
    _require_pairs(corners)
    return np.round(np.hstack([corners, corners + float(side or commonest_step(corners))])).astype(np.int32)


def _require_pairs(corners: np.ndarray) -> None:
    if corners.ndim != 2 or corners.shape[1] != 2 or not np.isfinite(corners).all():
        raise UnreadableError("its coords are not pairs of x and y")


def _content(arrays: Mapping[str, Any]) -> Content:
    """The features and boxes among a file's named arrays."""

    def array(name: str) -> np.ndarray:
        return np.reshape(values := arrays[name], without_batch_axis(values.shape))

    others = [name for name in arrays if name != "coords"]
    names = [name for name in _FEATURES if name in others] or others
    if len(names) != 1 and not {*names} & {*_FEATURES}:
        raise UnreadableError(f"it has the arrays {', '.join(arrays)}; name the one to use 'features'")
    return array(names[0]), tile_boxes(array("coords")) if "coords" in arrays else None


def _inspected(read: Callable[[], Content]) -> VectorFile:
    features, boxes = read()
    return VectorFile(features.shape, features.dtype, boxes is not None, "", read)


def in_memory(features: np.ndarray, columns: FeatureColumns) -> VectorFile:
    """A bag that was read with the others of its table."""
    return VectorFile(features.shape, features.dtype, False, "", lambda: (features, None), False, columns)


def numpy_file(path: Path) -> VectorFile:
    """A .npy, or a .npz of features and perhaps coords."""

    def read() -> Content:
        try:
            if path.suffix.lower() == ".npy":
                return _content({"features": np.load(path, mmap_mode="r")})
            with np.load(path) as file:
                return _content(file)
        except (ValueError, EOFError, OSError, zipfile.BadZipFile) as error:
            raise UnreadableError("not a NumPy array of numbers") from error

    return _inspected(read)


def torch_file(path: Path) -> VectorFile:
    """A tensor, or a dict of them. `weights_only` keeps a pickle's code from running."""
    import torch

    def read() -> Content:
        try:
            content = torch.load(path, "cpu", weights_only=True, mmap=zipfile.is_zipfile(path))
            named = content if isinstance(content, dict) else {"features": content}
            tensors = {str(name): each.detach() for name, each in named.items() if isinstance(each, torch.Tensor)}
            arrays = {name: (t.float() if t.dtype == torch.bfloat16 else t).numpy() for name, t in tensors.items()}
        except Exception as error:  # a damaged pickle raises almost anything
            raise UnreadableError("not a file of tensors alone") from error
        if not arrays:
            raise UnreadableError("it holds no tensor")
        return _content(arrays)

    return _inspected(read)


def csv_file(path: Path) -> VectorFile:
    """A row of numbers for each instance. A header is optional; pandas' 0, 1, 2... is one. x and y are coords."""
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        first = [cell.strip() for cell in next(csv.reader([file.readline(2**24).replace("\0", "?")]), [])]
    counted = [str(i) for i in range(len(first) + 1)]
    headed = first in (counted[:-1], counted[1:]) or not all(re.fullmatch(r"[\d.eE+-]+|nan|-?inf", c) for c in first)
    places = {name: i for i, name in enumerate(first if headed else counted[:-1]) if name and "Unnamed" not in name}
    spelt = {squashed(name): name for name in places}
    corners = next(([places.pop(spelt[name]) for name in pair] for pair in _CORNERS if {*pair} <= spelt.keys()), [])

    def read() -> Content:
        try:
            values = np.loadtxt(path, np.float32, delimiter=",", skiprows=int(headed), ndmin=2, encoding="utf-8-sig")
            return values[:, [*places.values()]], tile_boxes(values[:, corners]) if corners else None
        except (ValueError, IndexError) as error:
            raise UnreadableError("not a table of numbers, parted by commas") from error

    return _inspected(read)._replace(columns=feature_columns([name.lower() for name in places]))
