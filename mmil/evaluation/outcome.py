"""What a model made of some test bags, beside the truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np

from mmil.data.catalog import Bag
from mmil.evaluation.classification import classification_figures
from mmil.evaluation.localisation import box_figures
from mmil.evaluation.objects import object_figures, with_boxes_of_masks
from mmil.evaluation.summary import merged, units_of
from mmil.geometry.masks import Objects


@dataclass
class Outcome:
    """`columns` has scores, decided and labels, each (B, C), and perhaps boxes (B, C, 4) and their image (B, C)."""

    bags: list[Bag]
    classes: list[str]
    negative_label: str
    columns: dict[str, np.ndarray]
    objects: list[Objects] | None = None  # each bag's, if the model looked for them
    root: str = ""  # the folder of the true masks

    @classmethod
    def pooled(cls, parts: Sequence[Self]) -> Self:
        """Outcomes with the same classes, as one."""
        shared = set.intersection(*({*part.columns} for part in parts))
        columns = {name: np.concatenate([part.columns[name] for part in parts]) for name in shared}
        bags, objects = [bag for part in parts for bag in part.bags], [o for part in parts for o in part.objects or ()]
        return replace(parts[0], bags=bags, columns=columns, objects=objects if len(objects) == len(bags) else None)

    def figures(self, intervals: bool = True) -> dict[str, Any]:
        """All the figures that apply, as `evaluate --json` gives them. The intervals take most of the time."""
        scores, decided, labels = (self.columns[name] for name in ("scores", "decided", "labels"))
        unit = units_of(self.bags, labels) if intervals else None
        figures = classification_figures(scores, decided, labels, self.classes, self.negative_label, unit)
        if "image" not in self.columns and self.objects is None:
            return figures
        bags = [
            with_boxes_of_masks(bag, list(compress(self.classes, row > 0)), self.root)
            for bag, row in zip(self.bags, labels, strict=True)
        ]
        if "image" in self.columns:
            figures = merged(
                figures, box_figures(bags, self.columns["boxes"], self.columns["image"], self.classes, unit)
            )
        if self.objects is not None:
            figures = merged(figures, object_figures(bags, labels, self.classes, self.objects, self.root, unit))
        return figures
