"""Scores of every object found against the true ones: detection mAP, Dice, and how well objects are counted."""

from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from mmil.data.catalog import Bag, Image, TrueBox
from mmil.data.truth import true_mask
from mmil.evaluation.localisation import fixed_guesses
from mmil.evaluation.summary import by_class, summary
from mmil.geometry.boxes import iou
from mmil.geometry.masks import Objects, stretch_mask
from mmil.metrics.intervals import Figure
from mmil.metrics.ranking import weighted_average_precision

LEAST_IOU = 0.5
_SPECK = 10  # pixels: a smaller piece of a mask is a slip of the brush, unless the mask has no larger


class TrueObjects(NamedTuple):
    """The true objects of one class in one image."""

    boxes: np.ndarray  # (n, 4)
    difficult: np.ndarray  # (n,) bool


def with_boxes_of_masks(bag: Bag, present: Sequence[str], root: str) -> Bag:
    """Where an image has only a mask and its bag only one class, its objects are the mask's connected pieces."""

    def with_pieces(image: Image) -> Image:
        if image.objects or (mask := true_mask(root, image)) is None:
            return image
        from scipy import ndimage

        numbered = ndimage.label(mask, np.ones((3, 3)))[0]
        areas = np.bincount(numbered[mask])[1:]
        pieces = compress(ndimage.find_objects(numbered), (areas >= _SPECK) | (areas < _SPECK).all())
        boxes = [(across.start, down.start, across.stop, down.stop) for down, across in pieces]
        return image._replace(objects=tuple(TrueBox(present[0], box, False) for box in boxes))

    return bag._replace(images=tuple(map(with_pieces, bag.images))) if len(present) == 1 else bag


def object_figures(
    bags: Sequence[Bag],
    labels: np.ndarray,
    classes: Sequence[str],
    found: Sequence[Objects],
    root: str,
    unit: np.ndarray | None = None,
) -> dict[str, Any]:
    """labels: (B, C). found: each bag's objects. Gives no figure for which there is no truth.

    The guess to beat is the best of `fixed_guesses`, as one object of every class in every image.
    """
    truths, known = truths_of(bags, labels, classes)
    guesses = [np.array([fixed_guesses(image.size) for image in bag.images]) for bag in bags]
    dice, guessed_dice, masked = _dice(bags, found, guesses, root)
    figures = {
        "detection_map": detection_map(truths, known, found),
        "dice": Figure.of_rates(dice, masked),
        "count_accuracy": _counted(
            truths, known, (_counts(*pair, len(classes)) for pair in zip(found, bags, strict=True))
        ),
    }
    chance = {
        "detection_map": _guessed_map(truths, known, guesses),
        "dice": guessed_dice.max() / max(1, masked.sum()),
        "count_accuracy": _counted(truths, known, (np.ones((len(bag.images), len(classes))) for bag in bags)).value,
    }
    each = {
        "detection_ap": figures["detection_map"],
        "dice": Figure.of_rates(dice[:, None] * (labels > 0), masked[:, None] * (labels > 0)),
        "count_accuracy": figures["count_accuracy"],
    }
    return summary(figures, chance, unit) | {"classes": by_class(classes, each)}


Truths = Sequence[Sequence[dict[int, TrueObjects]]]  # by bag, image and class


def truths_of(bags: Sequence[Bag], labels: np.ndarray, classes: Sequence[str]) -> tuple[Truths, np.ndarray]:
    """The true objects, and (B, C) whether a bag counts for a class: it lacks the class, or has its true boxes."""
    truths = [[_truths(image, classes) for image in bag.images] for bag in bags]
    boxed = np.zeros(labels.shape, bool)
    for row, its_truths in zip(boxed, truths, strict=True):
        row[[c for truth in its_truths for c in truth]] = True
    return truths, (boxed | (labels < 0)) & boxed.any(axis=0)


def _truths(image: Image, classes: Sequence[str]) -> dict[int, TrueObjects]:
    truths = {}
    for label in {thing.label for thing in image.objects}.intersection(classes):
        things = [thing for thing in image.objects if thing.label == label]
        truths[classes.index(label)] = TrueObjects(
            np.array([t.box for t in things]), np.array([t.difficult for t in things], bool)
        )
    return truths


def match(boxes: np.ndarray, truth: TrueObjects) -> np.ndarray:
    """VOC's rule, for boxes by falling score: 1 for the first on each object, 0 on a difficult one, else -1."""
    overlaps = iou(boxes, truth.boxes)
    nearest, near = overlaps.argmax(axis=1), overlaps.max(axis=1) >= LEAST_IOU
    verdicts = np.full(len(boxes), -1)
    verdicts[np.flatnonzero(near)[np.unique(nearest[near], return_index=True)[1]]] = 1
    verdicts[near & truth.difficult[nearest]] = 0
    return verdicts


def _detections(truths: Truths, found: Sequence[Objects]) -> list[np.ndarray]:
    """The bag, class, score and verdict of every object found."""
    columns = []
    for b, objects in enumerate(found):
        objects, verdicts = objects.best_first(), np.full(len(objects), -1)
        for i, truth in enumerate(truths[b]):
            for c, of_class in truth.items():
                rows = (objects.image == i) & (objects.classes == c)
                verdicts[rows] = match(objects.boxes[rows], of_class)
        columns.append((np.full(len(objects), b), objects.classes, objects.scores, verdicts))
    return [np.concatenate(column) for column in zip(*columns, strict=True)]


def _to_find(truths: Truths, shape: tuple[int, ...]) -> np.ndarray:
    """(B, C): the true objects that are not difficult."""
    wanted = np.zeros(shape, int)
    for b, c, truth in _each(truths):
        wanted[b, c] += (~truth.difficult).sum()
    return wanted


def _each(truths: Truths) -> Iterator[tuple[int, int, TrueObjects]]:
    return ((b, c, truth) for b, images in enumerate(truths) for image in images for c, truth in image.items())


def detection_map(truths: Truths, known: np.ndarray, found: Sequence[Objects]) -> Figure:
    """`truths` and `known` are from `truths_of`."""
    bag, of_class, scores, verdicts = _detections(truths, found)
    wanted = _to_find(truths, known.shape)
    rows = [np.flatnonzero((of_class == c) & known[bag, c]) for c in range(known.shape[1])]

    def area(c: int, weights: np.ndarray, wary: bool) -> np.ndarray:
        its, positives = rows[c], wanted[:, c] @ weights
        return weighted_average_precision(scores[its], verdicts[its], weights[bag[its]], positives, wary)[1]

    return Figure.of_flattering(area, wanted)


def _guessed_map(truths: Truths, known: np.ndarray, guesses: Sequence[np.ndarray]) -> float:
    """The guesses all tie, so a class's average precision is its precision times its recall."""
    wanted = _to_find(truths, known.shape).sum(axis=0)
    hits = np.zeros((guesses[0].shape[1], known.shape[1]))
    claims = hits + np.array([*map(len, guesses)]) @ known
    for its_truths, its_guesses in zip(truths, guesses, strict=True):
        for truth, boxes in zip(its_truths, its_guesses, strict=True):
            for c, of_class in truth.items():
                verdicts = np.concatenate([match(box[None], of_class) for box in boxes])
                hits[:, c] += verdicts > 0
                claims[:, c] -= verdicts == 0
    return float((hits**2 / np.maximum(claims * wanted, 1)).sum(axis=1).max() / max(1, np.count_nonzero(wanted)))


def _counts(objects: Objects, bag: Bag, classes: int) -> np.ndarray:
    """(images, classes): the believed objects."""
    cells = (objects.image * classes + objects.classes)[objects.believed]
    return np.bincount(cells, minlength=len(bag.images) * classes).reshape(-1, classes)


def _counted(truths: Truths, known: np.ndarray, counts: Iterator[np.ndarray]) -> Figure:
    """The smaller count over the larger, in images where either is above 0. Difficult objects may count or not."""
    agreement, trials = np.zeros(known.shape), np.zeros(known.shape)
    for b, said in enumerate(counts):
        true = np.zeros_like(said)
        for i, truth in enumerate(truths[b]):
            for c, (_, difficult) in truth.items():
                true[i, c] = np.clip(said[i, c], (~difficult).sum(), len(difficult))
        larger = np.maximum(said, true)
        agreement[b], trials[b] = (np.minimum(said, true) / np.maximum(larger, 1)).sum(axis=0), (larger > 0).sum(axis=0)
    return Figure.of_rates(agreement * known, trials * known)


def _dice(
    bags: Sequence[Bag], found: Sequence[Objects], guesses: Sequence[np.ndarray], root: str
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Over images with a true mask: each bag's summed Dice, each guess's sum over all bags, and each bag's count."""
    dice, guessed, masked = np.zeros(len(bags)), np.zeros(guesses[0].shape[1]), np.zeros(len(bags))
    for b, (bag, objects) in enumerate(zip(bags, found, strict=True)):
        for i, image in enumerate(bag.images):
            true = true_mask(root, image)
            if true is None or not (area := np.count_nonzero(true)):
                continue
            said, own = np.zeros_like(true), objects.take(objects.believed & (objects.image == i))
            for mask, box in zip(own.masks, own.boxes, strict=True):
                _inside(said, box)[:] |= stretch_mask(mask, box)
            dice[b] += 2 * np.count_nonzero(said & true) / (np.count_nonzero(said) + area)
            windows = [_inside(true, box) for box in guesses[b][i]]
            guessed += [2 * np.count_nonzero(window) / (window.size + area) for window in windows]
            masked[b] += 1
    return dice, guessed, masked


def _inside(pixels: np.ndarray, box: np.ndarray) -> np.ndarray:
    return pixels[box[1] : box[3], box[0] : box[2]]
