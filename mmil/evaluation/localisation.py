"""Scores of boxes against true ones: CorLoc, the pointing game, and the recall of proposals."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mmil.data.catalog import Bag
from mmil.evaluation.classification import interval
from mmil.geometry.boxes import centres, iou

POINTING_TOLERANCE = 15  # pixels
RECALL_AT = (1, 10, 100, 1000, 10_000)


def box_figures(bags: Sequence[Bag], boxes: np.ndarray, images: np.ndarray, classes: Sequence[str]) -> dict[str, Any]:
    """boxes: (B, C, 4), each in the bag's image `images[b, c]`. Returns nothing if no bag has a true box.

    CorLoc counts every bag with an object of the class, and wants IoU > 0.5 with any. The pointing game
    passes over bags with only difficult ones, and wants the box's centre within 15 pixels of any.
    """
    hits = {name: np.full((len(bags), len(classes)), np.nan) for name in ("corloc", "pointing")}
    column = {name: c for c, name in enumerate(classes)}
    for b, bag in enumerate(bags):
        objects = [thing for image in bag.images for thing in image.objects if thing.label in column]
        for label in {thing.label for thing in objects}:
            c = column[label]
            truth = np.array([t.box for t in bag.images[images[b, c]].objects if t.label == label]).reshape(-1, 4)
            hits["corloc"][b, c] = (iou(boxes[b, c][None], truth) > 0.5).any()
            if any(thing.label == label and not thing.difficult for thing in objects):
                point = centres(boxes[b, c])
                away = np.maximum(0, np.maximum(truth[:, :2] - point, point - truth[:, 2:]))
                hits["pointing"][b, c] = (np.hypot(*away.T) < POINTING_TOLERANCE).any()
    figures: dict[str, Any] = {"intervals": {}, "classes": {name: {} for name in classes}}
    for name, table in hits.items():
        if not np.isnan(table).all():
            figures[name] = _mean_of_classes(table)
            figures["intervals"][name] = interval(_mean_of_classes, table)
            for label, values in zip(classes, table.T, strict=True):
                figures["classes"][label] |= {} if np.isnan(values).all() else {name: float(np.nanmean(values))}
    return figures


def _mean_of_classes(hits: np.ndarray) -> float:
    hits = hits[:, ~np.isnan(hits).all(axis=0)]
    return float(np.nanmean(hits, axis=0).mean()) if hits.size else np.nan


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
