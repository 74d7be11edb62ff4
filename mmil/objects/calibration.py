"""Choose how a class's objects are drawn, so that they fit the true boxes that a user gave."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from mmil.geometry.boxes import iou
from mmil.objects.growing import Given
from mmil.objects.instances import USUAL, ClassMap, Habits, instances

MOST_IMAGES = 20  # of a class
_TRIED = {
    "cut": (0.25, 0.35, 0.45, 0.55, 0.65, 0.75),
    "parting": (0.35, 0.5, 0.7, 1.0, 1.4, 2.0),
    "stretch": (0.7, 0.85, 1.0, 1.15, 1.3, 1.5),
}
_PRIOR = 0.4  # of one image's fit: the price of doubling or halving a usual value


def fitting_habits(cases: Sequence[tuple[ClassMap, Given]]) -> Habits:
    """One value at a time, twice over. With no case, the usual ones."""

    @cache
    def merit(habits: Habits) -> float:
        return sum(_fit(*case, habits) for case in cases) - _PRIOR * np.abs(np.log2(np.divide(habits, USUAL))).sum()

    best = USUAL
    for name in [*_TRIED, *_TRIED]:
        best = max((best._replace(**{name: value}) for value in _TRIED[name]), key=merit)
    return best


def _fit(found: ClassMap, given: Given, habits: Habits) -> float:
    """The F1 of the believed boxes, in which a match counts by its overlap. Unmarked objects cost nothing."""
    boxes = np.array([one.box for one in instances(found, habits, least=0.3) if one.believed])
    overlaps = iou(given.boxes, boxes)
    claims = len(boxes) if given.complete else (overlaps.max(axis=0) > 0).sum()
    return float(2 * np.clip(2 * overlaps.max(axis=1) - 0.5, 0, 1).sum() / (len(given.boxes) + claims))
