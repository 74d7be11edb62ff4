"""The one way to turn an object into named arrays, as stores and checkpoints hold it, and back.

Field `f` of a dataclass becomes the array `group/f`. A field that is None is left out, and one that is a dataclass
itself becomes the group `f`.
"""

from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from typing import Any, get_args

import numpy as np

Arrays = dict[str, np.ndarray]  # by path, such as "instances/boxes"


def as_group(record: Any, group: str) -> Arrays:
    """The arrays of a dataclass, or of a mapping such as a network's `state_dict`."""
    values = record if isinstance(record, Mapping) else {f.name: getattr(record, f.name) for f in fields(record)}
    arrays: Arrays = {}
    for name, value in values.items():
        if value is not None:
            arrays |= as_group(value, name) if is_dataclass(value) else {f"{group}/{name}": np.asarray(value)}
    return arrays


def from_group[T](kind: type[T], arrays: Mapping[str, np.ndarray], group: str) -> T:
    """The dataclass that `as_group` turned into these arrays."""
    values: dict[str, Any] = {}
    for field in fields(kind):  # type: ignore[arg-type]
        inner: Any = next(filter(is_dataclass, (field.type, *get_args(field.type))), None)
        if inner:
            values[field.name] = from_optional_group(inner, arrays, field.name)
        elif (path := f"{group}/{field.name}") in arrays:
            values[field.name] = arrays[path]
    return kind(**values)


def from_optional_group[T](kind: type[T], arrays: Mapping[str, np.ndarray], group: str) -> T | None:
    """`from_group`, or None where None was stored."""
    return from_group(kind, arrays, group) if below(arrays, group) else None


def below(arrays: Mapping[str, np.ndarray], group: str) -> Arrays:
    """The arrays in `group`, by the rest of their paths."""
    return {path.removeprefix(f"{group}/"): values for path, values in arrays.items() if path.startswith(f"{group}/")}
