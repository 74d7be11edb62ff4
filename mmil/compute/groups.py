"""A dataclass of arrays as named arrays, which is how stores and checkpoints hold it, and back."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any, TypeVar

import numpy as np

Arrays = dict[str, np.ndarray]  # by path, such as "instances/boxes"
T = TypeVar("T")


def as_group(record: Any, group: str) -> Arrays:
    return {f"{group}/{field.name}": np.asarray(getattr(record, field.name)) for field in fields(record)}


def from_group(kind: type[T], arrays: Mapping[str, np.ndarray], group: str) -> T:
    return kind(*(arrays[f"{group}/{field.name}"] for field in fields(kind)))  # type: ignore[arg-type]


def below(arrays: Mapping[str, np.ndarray], group: str) -> Arrays:
    """The arrays in `group`, by the rest of their paths."""
    return {path.removeprefix(f"{group}/"): values for path, values in arrays.items() if path.startswith(f"{group}/")}
