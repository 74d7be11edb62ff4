"""What a store holds, apart from how it lies in a file."""

import json
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from mmil.compute.digests import digest_of
from mmil.compute.groups import Arrays, below
from mmil.data.catalog import Bag, Catalog, Skipped
from mmil.stores.history import History

Recipe = dict[str, dict[str, Any]]  # the settings of each stage so far, by its name

PROVISIONAL = "bags/provisional"  # 1 where a transient error left a bag's rows incomplete, so a rerun retries it


@dataclass
class Header:
    """What a store holds apart from its bags: its kind, its recipe, learnt arrays, and what the fits saw."""

    kind: str
    recipe: Recipe = field(default_factory=dict)
    learnt: Arrays = field(default_factory=dict)
    history: History = field(default_factory=History)

    def group(self, name: str) -> Arrays:
        """The learnt arrays below `name`, by the rest of their paths."""
        return below(self.learnt, name)

    def then(self, kind: str, stage: str, settings: dict[str, Any]) -> Self:
        """The header of the store of `kind` that `stage` makes from this one, with `settings`."""
        recipe = self.recipe | {stage: json.loads(json.dumps(settings))}
        return type(self)(kind, recipe, dict(self.learnt), self.history)


class Item(NamedTuple):
    """One bag with its rows. It has no rows if none of its images could be read."""

    bag: Bag
    rows: Arrays
    skipped: tuple[Skipped, ...] = ()


class Source(Protocol):
    """Bags on demand: from a store, or computed from images or from another source."""

    path: Path
    waiting: int  # threads beyond the cores that `read` can keep busy, as it waits for a GPU or the web

    @property
    def header(self) -> Header: ...

    @property
    def catalog(self) -> Catalog: ...

    def identify(self, index: int) -> Bag:
        """The bag with its digests, without computing its rows."""

    def read(self, index: int) -> Item:
        """The bag with its rows, read or computed. Several threads may call it at once."""


class Stored(Source, Protocol):
    """A source whose bags' sizes are known beforehand."""

    @property
    def offsets(self) -> dict[str, np.ndarray]: ...


def stacked(parts: list[Arrays]) -> Arrays:
    """The rows of several parts, one below the other."""
    if len(parts) < 2:
        return parts[0] if parts else {}
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def digest_of_arrays(arrays: Arrays) -> str:
    """A digest of the arrays' names and values."""

    def content(values: np.ndarray) -> bytes:
        return json.dumps(values.tolist()).encode() if values.dtype == object else values.tobytes()

    return digest_of(b"".join(name.encode() + content(arrays[name]) for name in sorted(arrays)))


def digests_of_rows(name: str, values: np.ndarray, sizes: np.ndarray) -> list[str]:
    """`digest_of_arrays` of each bag's own rows of one numeric array."""
    start, content, edges = name.encode(), values.tobytes(), np.cumsum([0, *sizes]) * values[0].nbytes
    return [digest_of(start + content[low:high]) for low, high in pairwise(edges.tolist())]
