"""What the fitted stages have seen, and where that lies in a store."""

from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mmil.compute.groups import Arrays
from mmil.data.catalog import Bag


@dataclass
class History:
    """The bags that the fitted stages so far have seen, and the split that the last of them used."""

    digests: set[str] = field(default_factory=set)
    groups: set[str] = field(default_factory=set)
    split: dict[tuple[str, str], str] = field(default_factory=dict)  # "train" or "test", by name and digest

    def saw(self, bag: Bag) -> bool:
        return bag.group in self.groups or not self.digests.isdisjoint(bag.digests())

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
        return {name: np.array(values, object) for name, values in columns.items()}

    @classmethod
    def from_arrays(cls, arrays: Arrays) -> Self:
        if not arrays:
            return cls()
        keys = zip(arrays["split/name"], arrays["split/digest"], strict=True)
        return cls(
            {*arrays["seen/digest"]}, {*arrays["seen/group"]}, dict(zip(keys, arrays["split/part"], strict=True))
        )
