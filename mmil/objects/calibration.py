"""Choose how each class's objects are drawn: by how many an image has, and so that they fit any true boxes."""

from collections.abc import Sequence
from functools import partial
from itertools import product

import numpy as np

from mmil.compute.threads import in_order
from mmil.geometry.boxes import iou
from mmil.objects.growing import Given
from mmil.objects.instances import ClassMap, Habits, believed_boxes, stretched

MOST_IMAGES = 12  # of a class
_USUAL_COUNT = 1.7
_CUTS, _PARTINGS = np.array([0.6, 0.8, 1, 1.2, 1.45]), np.array([0.5, 0.75, 1, 1.4])  # factors
_STRETCHES = np.array([0.7, 0.85, 1, 1.15, 1.3, 1.5])
_PRIOR = 0.3  # images' worth of fit: the price of doubling or halving a usual value

Case = tuple[ClassMap, Given]


def habits_of_counts(counts: np.ndarray) -> Habits:
    """Where a class's images plainly hold many objects, two neighbours are likelier to be two."""
    return Habits(parting=float((np.exp(np.log(counts).mean()) / _USUAL_COUNT) ** 0.25))


def fitting_habits(cases: Sequence[Sequence[Case]], usual: Sequence[Habits], jobs: int | None) -> list[Habits]:
    """For each class, those near its `usual` ones that best fit its cases."""
    factors = np.array([*product(_CUTS, _PARTINGS, _STRETCHES)])
    prices = _PRIOR * np.abs(np.log2(factors)).sum(axis=1)
    merits = [sum(in_order(partial(_fits, own), its, jobs)) - prices for its, own in zip(cases, usual, strict=True)]
    return [Habits(*own * factors[its.argmax()]) for own, its in zip(usual, merits, strict=True)]


def _fits(usual: Habits, case: Case) -> np.ndarray:
    """For each set of factors, the F1 of the believed boxes, in which a match counts by its overlap."""
    (found, given), fits = case, []
    for cut, parting in product(_CUTS, _PARTINGS):
        boxes = believed_boxes(found, Habits(usual.cut * cut, usual.parting * parting))
        for stretch in _STRETCHES:
            overlaps = iou(given.boxes, stretched(boxes, stretch, found.size))
            claims = len(boxes) if given.complete else (overlaps.max(axis=0) > 0).sum()
            fits.append(2 * np.clip(2 * overlaps.max(axis=1) - 0.5, 0, 1).sum() / (len(given.boxes) + claims))
    return np.array(fits)
