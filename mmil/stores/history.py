"""What the fitted stages have seen, and where that lies in a store."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np
from numpy.dtypes import StringDType

from mmil.compute.groups import Arrays, as_group, from_optional_group
from mmil.data.catalog import Bag, Catalog
from mmil.data.corrections import Correction
from mmil.data.splits import chains_of_near_copies

Split = dict[tuple[str, str], str]  # "train" or "test", by name and digest


@dataclass
class _Seen:
    digest: np.ndarray
    group: np.ndarray
    appearance: np.ndarray | None = None
    likeness: np.ndarray | None = None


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

    stored: Arrays = field(default_factory=dict)  # left so until it is asked about: most stages only pass it on
    corrections: tuple[Correction, ...] = ()

    def after(self, bags: list[Bag], split: Split) -> Self:
        """With the bags that one more fit saw, and its split."""
        digests = self.digests | {digest for bag in bags for digest in bag.digests()}
        groups = self.groups | {bag.group for bag in bags if bag.group}
        seen = _Seen(np.sort(np.array([*digests], "S")), np.array(sorted(groups), StringDType()))
        if looks := self.appearances | {image.appearance for bag in bags for image in bag.images if image.appearance}:
            seen.appearance = np.frombuffer(b"".join(sorted(looks)), np.uint8).reshape(len(looks), -1)
        if likenesses := self.likenesses | {bag.likeness for bag in bags if bag.likeness}:
            seen.likeness = np.sort(np.fromiter(likenesses, int))
        names, of_bags = [name for name, _ in split], [digest for _, digest in split]
        table = _Split(np.array(names, StringDType()), np.array(of_bags, "S"), np.array([*split.values()], "S"))
        history = type(self)(as_group(seen, "seen") | as_group(table, "split"), self.corrections)
        history.split, history.digests, history.likenesses = split, digests, likenesses
        return history

    def without_split(self) -> Self:
        stored = {name: values[:0] if name.startswith("split/") else values for name, values in self.stored.items()}
        return type(self)(stored, self.corrections)

    def _column(self, name: str) -> list[str]:
        return list(self.stored[name].astype(StringDType(), copy=False).tolist()) if self.stored else []

    @cached_property
    def digests(self) -> set[str]:
        return {*self._column("seen/digest")}

    @cached_property
    def groups(self) -> set[str]:
        return {*self._column("seen/group")}

    @cached_property
    def split(self) -> Split:
        keys = zip(self._column("split/name"), self._column("split/digest"), strict=True)
        return dict(zip(keys, self._column("split/part"), strict=True))

    @cached_property
    def appearances(self) -> set[bytes]:
        return {row.tobytes() for row in self.stored.get("seen/appearance", ())}

    @cached_property
    def likenesses(self) -> set[int]:
        return {*np.asarray(self.stored.get("seen/likeness", ())).tolist()}

    def saw(self, bag: Bag) -> bool:
        """Whether a fit saw this bag, its group, its vectors, or a byte-identical copy of one of its images."""
        return bag.group in self.groups or bag.likeness in self.likenesses or not self.digests.isdisjoint(bag.digests())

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
        return self.stored | (as_group(_Corrections.of(self.corrections), "corrections") if self.corrections else {})

    @classmethod
    def from_arrays(cls, stored: Arrays, corrections: Arrays) -> Self:
        table = from_optional_group(_Corrections, corrections, "corrections")
        return cls(stored, table.rows() if table else ())
