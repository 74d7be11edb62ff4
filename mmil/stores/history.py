"""What the fitted stages have seen, and where that lies in a store."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Self

import numpy as np

from mmil.compute.groups import Arrays, as_group, from_group, from_optional_group
from mmil.data.catalog import Bag, Catalog
from mmil.data.corrections import Correction
from mmil.data.splits import chains_of_near_copies


@dataclass
class _Seen:
    digest: np.ndarray
    group: np.ndarray
    appearance: np.ndarray | None = None


@dataclass
class _Split:
    name: np.ndarray
    digest: np.ndarray
    part: np.ndarray


@dataclass
class _Corrections:
    name: np.ndarray
    image: np.ndarray
    digest: np.ndarray
    action: np.ndarray
    label: np.ndarray
    box: np.ndarray  # zeros where a row has none

    @classmethod
    def of(cls, rows: tuple[Correction, ...]) -> Self:
        name, image, digest, action, label = np.array([row[:-1] for row in rows], object).T.copy()
        return cls(name, image, digest, action, label, np.array([row.box or (0,) * 4 for row in rows], np.int32))

    def rows(self) -> tuple[Correction, ...]:
        boxes = [tuple(box) if any(box) else None for box in self.box.tolist()]
        columns = self.name, self.image, self.digest, self.action, self.label, boxes
        return tuple(map(Correction._make, zip(*columns, strict=True)))


@dataclass
class History:
    """The bags that the fitted stages so far have seen, and the split and corrections that the last one used."""

    digests: set[str] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)
    split: dict[tuple[str, str], str] = field(default_factory=dict)  # "train" or "test", by name and digest
    appearances: set[bytes] = field(default_factory=set)
    corrections: tuple[Correction, ...] = ()

    def saw(self, bag: Bag) -> bool:
        """Whether a fit saw this bag, a byte-identical copy of one of its images, or its group."""
        return bag.group in self.groups or not self.digests.isdisjoint(bag.digests())

    def saw_near_copies(self, catalog: Catalog) -> np.ndarray:
        """(B,) bool: the bags that hold an image which a fit saw, or a near-copy of one."""
        found = np.zeros(len(catalog.bags), bool)
        if self.appearances:
            images = [image for bag in catalog.bags for image in bag.images if image.appearance]
            here = [image.digest in self.digests for image in images]
            elsewhere = sorted(self.appearances - {image.appearance for image in compress(images, here)})
            bag, chain = chains_of_near_copies(catalog, elsewhere)
            seen = chain[np.array(here + [True] * len(elsewhere), bool)]
            found[bag[np.isin(chain[: len(bag)], seen)]] = True
        return found

    def arrays(self) -> Arrays:
        corrections = as_group(_Corrections.of(self.corrections), "corrections") if self.corrections else {}
        if not self.digests:
            return corrections
        seen = _Seen(np.array(sorted(self.digests), object), np.array(sorted(self.groups), object))
        if self.appearances:
            rows = np.frombuffer(b"".join(sorted(self.appearances)), np.uint8)
            seen.appearance = rows.reshape(len(self.appearances), -1)
        table = np.array([(*key, part) for key, part in self.split.items()], object).reshape(-1, 3)
        return as_group(seen, "seen") | as_group(_Split(*table.T.copy()), "split") | corrections

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        table = from_optional_group(_Corrections, arrays, "corrections")
        corrections = table.rows() if table else ()
        if "seen/digest" not in arrays:
            return cls(corrections=corrections)
        seen, split = from_group(_Seen, arrays, "seen"), from_group(_Split, arrays, "split")
        parts = dict(zip(zip(split.name, split.digest, strict=True), split.part, strict=True))
        appearances = set() if seen.appearance is None else {row.tobytes() for row in seen.appearance}
        return cls({*seen.digest}, {*seen.group}, parts, appearances, corrections)
