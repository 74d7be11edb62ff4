"""What the fitted stages have seen, and where that lies in a store."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Self

import numpy as np

from mmil.compute.groups import Arrays
from mmil.data.catalog import Bag, Catalog
from mmil.data.splits import chains_of_near_copies


@dataclass
class History:
    """The bags that the fitted stages so far have seen, and the split that the last of them used."""

    digests: set[str] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)
    split: dict[tuple[str, str], str] = field(default_factory=dict)  # "train" or "test", by name and digest
    appearances: set[bytes] = field(default_factory=set)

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
        if not self.digests:
            return {}
        columns = {
            "seen/digest": sorted(self.digests),
            "seen/group": sorted(self.groups),
            "split/name": [name for name, _ in self.split],
            "split/digest": [digest for _, digest in self.split],
            "split/part": list(self.split.values()),
        }
        arrays = {name: np.array(values, object) for name, values in columns.items()}
        if self.appearances:
            rows = np.frombuffer(b"".join(sorted(self.appearances)), np.uint8)
            arrays["seen/appearance"] = rows.reshape(len(self.appearances), -1)
        return arrays

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        if not arrays:
            return cls()
        keys = zip(arrays["split/name"], arrays["split/digest"], strict=True)
        split = dict(zip(keys, arrays["split/part"], strict=True))
        appearances = {row.tobytes() for row in arrays.get("seen/appearance", ())}
        return cls({*arrays["seen/digest"]}, {*arrays["seen/group"]}, split, appearances)
