"""Scores of boxes against true ones: CorLoc, the pointing game, and the recall of proposals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmil.data.catalog import Bag, Image
from mmil.evaluation.summary import by_class, summary, units_of
from mmil.geometry.boxes import Size, centres, iou
from mmil.metrics.intervals import Figure

POINTING_TOLERANCE = 15  # pixels
RECALL_AT = (1, 10, 100, 1000, 10_000)
_GUESSED_AREAS = np.array([1, 1 / 2, 1 / 4])


def fixed_guesses(size: Size) -> np.ndarray:
    """(3, 4) boxes that take no look at an image: all of it, and the central half and quarter of its area."""
    margins = np.floor(np.outer((1 - np.sqrt(_GUESSED_AREAS)) / 2, size)).astype(int)
    return np.hstack([margins, size - margins])


def box_figures(
    bags: Sequence[Bag], boxes: np.ndarray, images: np.ndarray, classes: Sequence[str], unit: np.ndarray | None = None
) -> dict[str, Any]:
    """boxes: (B, C, 4), each in the bag's image `images[b, c]`. Gives no figure if no bag has a true box.

    CorLoc counts every bag with an object of the class, and wants IoU > 0.5 with any. The pointing game
    passes over bags with only difficult ones, and wants the box's centre within 15 pixels of any.
    """
    trials = np.zeros((2, len(bags), len(classes)), bool)
    hits = np.zeros((2, 1 + len(_GUESSED_AREAS), len(bags), len(classes)), bool)  # the model's, then each guess's
    column = {name: c for c, name in enumerate(classes)}
    for b, bag in enumerate(bags):
        objects = [thing for image in bag.images for thing in image.objects if thing.label in column]
        for label in {thing.label for thing in objects}:
            c = column[label]
            trials[:, b, c] = True, any(thing.label == label and not thing.difficult for thing in objects)
            hits[:, :1, b, c] = _hits(boxes[b, c][None], bag.images[images[b, c]], label)
            hits[:, 1:, b, c] = _hits(fixed_guesses(bag.images[0].size), bag.images[0], label)
    figures, chance = {}, {}
    for name, its_hits, its_trials in zip(("corloc", "pointing"), hits, trials, strict=True):
        figures[name], *guesses = (Figure.of_rates(each & its_trials, its_trials) for each in its_hits)
        chance[name] = max(guess.value for guess in guesses)
    return summary(figures, chance, unit) | {"classes": by_class(classes, figures)}


def _hits(boxes: np.ndarray, image: Image, label: str) -> tuple[np.ndarray, np.ndarray]:
    """Which boxes overlap an object of the class, and which point at one."""
    truth = np.array([thing.box for thing in image.objects if thing.label == label]).reshape(-1, 4)
    points = centres(boxes)[:, None]
    away = np.maximum(0, np.maximum(truth[:, :2] - points, points - truth[:, 2:]))
    return np.any(iou(boxes, truth) > 0.5, axis=1), np.any(np.linalg.norm(away, axis=2) < POINTING_TOLERANCE, axis=1)


def first_matches(bag: Bag, boxes: np.ndarray, images: np.ndarray, overlaps: Sequence[float]) -> list[list[float]]:
    """For each object that is not difficult, how many of its image's boxes it takes to reach each IoU."""
    ranks = []
    for i, image in enumerate(bag.images):
        truth = np.array([thing.box for thing in image.objects if not thing.difficult]).reshape(-1, 4)
        for row in iou(truth, boxes[images == i]):
            ranks.append(
                [1 + int(np.argmax(row >= overlap)) if row.max() >= overlap else np.inf for overlap in overlaps]
            )
    return ranks


def recall_figures(ranks: np.ndarray, overlaps: Sequence[float], most: int) -> dict[str, dict[str, float]]:
    """Recall by IoU and by number of boxes, from `first_matches`."""
    counts = [*(count for count in RECALL_AT if count < most), most]
    return {
        str(overlap): {str(count): float((column <= count).mean()) for count in counts}
        for overlap, column in zip(overlaps, ranks.T, strict=True)
    }


def proposal_figures(
    bags: Sequence[Bag], ranks: Sequence[np.ndarray], overlaps: Sequence[float], most: int
) -> dict[str, Any]:
    """What `evaluate` gives for regions, from each bag's `first_matches`. The intervals are for all `most` boxes."""
    found, objects = np.array([np.isfinite(each).sum(axis=0) for each in ranks]), np.array([*map(len, ranks)])
    unit = units_of(bags)
    return {
        "objects": int(objects.sum()),
        "recall_by_boxes": recall_figures(np.concatenate(ranks), overlaps, most),
        "intervals": {
            str(overlap): Figure.of_rates(hits, objects).interval(unit)
            for overlap, hits in zip(overlaps, found.T, strict=True)
        },
    }
