"""Train the `Detector` on true boxes and, with less say, on the objects that the maps found in the other images.

A token's target is a bell over its object's box. It learns that by a focal loss, and the box's sides by the log of the
IoU. Images without a class teach where it is not.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from mmil.compute.threads import workers
from mmil.features.scaling import standardised
from mmil.geometry.tokens import size_of
from mmil.messages import progress
from mmil.networks.adamw import AdamW, Group
from mmil.objects.detector import OUTWARDS, Detector, centres_and_hidden, distances
from mmil.objects.growing import Showing

_STEPS, _MOST_STEPS = 1000, 2000  # with two more for each image that has boxes
_PIECES, _CROPS, _SIDE = 2, 4, 20  # of a step, each on a thread; of a piece; of a crop, in tokens
_LEARNING_RATE, _WEIGHT_DECAY, _WARM_UP, _LONGEST_GRADIENT = 6e-3, 0.05, 20, 3.0
_DROPOUT = 0.2
_BELL, _NARROWEST = 0.2, 0.45  # its deviation, as a share of the box's side and in tokens
_ON_OBJECT, _NEAR_CENTRE = 0.05, 0.15  # heights of the bell
_TRUE_CROPS, _ENOUGH_BOXED = 0.5, 20  # the share of crops around true boxes, once so many images have them
_ANY_CROPS = 0.125  # the share that is of any image, where it responds most
_FOUND_SAY = 0.4  # of a found box beside a true one
_HALF_SAY = 3  # images with true boxes of the class, at which that is halved
_UNSURE = 0.3  # of an image's peak response: above it, there may be an object that no box marks


class _Lesson(NamedTuple):
    """An image, and for each of its classes the boxes (n, 4) in tokens and their say."""

    image: Showing
    responses: np.ndarray  # (C,) at their peaks
    strongest: np.ndarray  # (2,): where, in tokens
    boxes: list[np.ndarray]
    says: np.ndarray


def train_detector(
    images: Sequence[Showing],
    boxes: Sequence[Sequence[np.ndarray]],
    weights: np.ndarray,
    standardisation: tuple[np.ndarray, np.ndarray],
    jobs: int | None,
) -> Detector:
    """`boxes` are those of each image's classes, true or found. `weights` (D, C) are the classes' discriminants."""
    rng, classes = np.random.default_rng(0), range(weights.shape[1])
    shown = np.array([(i, k, c) for i, image in enumerate(images) for k, c in enumerate(image.classes)])
    is_true = np.array([len(images[i].given[k].boxes) > 0 for i, k, _ in shown])
    boxed, of_class = len(np.unique(shown[is_true, 0])), [shown[shown[:, 2] == c] for c in classes]
    true_count, found_count = (np.bincount(shown[side, 2], minlength=len(classes)) for side in (is_true, ~is_true))
    lessons = [*map(partial(_lesson, weights, _FOUND_SAY / (1 + true_count / _HALF_SAY)), images, boxes, strict=True)]
    peaks = np.array([np.median([lessons[i].responses[c] for i, _, c in rows]) for rows in of_class], np.float32)
    sizes = [np.vstack([[0, 0, 2, 2], *(lessons[i].boxes[k] for i, k, _ in rows)]) for rows in of_class]
    usual = np.array([np.tile(np.log((each[:, 2:] - each[:, :2]) / 2).mean(axis=0), 2) for each in sizes])
    detector = Detector.untrained(len(weights), np.maximum(peaks, np.float32(1e-3)), usual, rng)
    tensors = detector.tensors()
    trained = [tensor.requires_grad_() for name, tensor in tensors.items() if name != "peaks"]

    its_true, its_found = true_count[shown[:, 2]], found_count[shown[:, 2]]
    true_odds = is_true / np.maximum(1, its_true) ** 0.5
    found_odds = (~is_true | (its_found == 0)) / np.where(its_found, its_found, its_true)
    share = _TRUE_CROPS * min(1, boxed / _ENOUGH_BOXED)
    odds = share * true_odds / true_odds.sum() + (1 - share - _ANY_CROPS) * found_odds / found_odds.sum()
    limits, side = np.cumsum(odds), min(_SIDE, max(max(size_of(image.tokens)) for image in images))

    def gradient(seed: int) -> Sequence[Tensor]:
        own, crops = np.random.default_rng(seed), []
        for row in np.searchsorted(limits, own.random(_CROPS)):
            if row < len(shown):
                lesson = lessons[shown[row, 0]]
                its = lesson.boxes[shown[row, 1]]
            else:
                lesson, its = lessons[own.integers(len(lessons))], np.zeros((0, 4))
            centre = own.choice(its).reshape(2, 2).mean(axis=0) if len(its) else lesson.strongest
            corner = centre - side / 2 + own.uniform(-side / 3, side / 3, 2)
            corner = corner.clip(0, np.maximum(0, np.subtract(size_of(lesson.image.tokens), side))).astype(int)
            kept = (own.random(len(weights)) >= _DROPOUT) / np.float32(1 - _DROPOUT)
            crops.append(_crop(lesson, corner, side, weights, standardisation[0], standardisation[1] * kept))
        return torch.autograd.grad(_loss(tensors, crops) / (_PIECES * _CROPS), trained)

    optimiser, steps = AdamW(Group(trained, _LEARNING_RATE, _WEIGHT_DECAY)), min(_MOST_STEPS, _STEPS + 2 * boxed)
    with workers(jobs) as pool:
        for step in progress(range(steps), steps, "detector", "steps"):
            pieces = pool.map(gradient, rng.integers(2**62, size=_PIECES))
            total = [torch.stack(each).sum(dim=0) for each in zip(*pieces, strict=True)]
            length = float(torch.stack([each.norm() for each in total]).norm())
            total = [each * (_LONGEST_GRADIENT / max(length, _LONGEST_GRADIENT)) for each in total]
            optimiser.step(total, min((step + 1) / _WARM_UP, 1 - step / steps))
    return detector


def _lesson(weights: np.ndarray, found_says: np.ndarray, image: Showing, boxes: Sequence[np.ndarray]) -> _Lesson:
    responses, scale = image.responses(weights), np.tile(np.divide(size_of(image.tokens), image.size), 2)
    strongest = np.unravel_index(responses.argmax(), responses.shape)[:0:-1]
    says = np.where([len(given.boxes) > 0 for given in image.given], 1, found_says[image.classes])
    return _Lesson(image, responses.max(axis=(1, 2)), np.array(strongest), [each * scale for each in boxes], says)


class _Crop(NamedTuple):
    """The first four are (side, side, D or C). The others have a row for each token near an object's centre."""

    tokens: np.ndarray
    responses: np.ndarray
    bells: np.ndarray
    says: np.ndarray
    places: np.ndarray  # (n, 3): row, column and class
    distances: np.ndarray  # (n, 4)
    their_says: np.ndarray  # (n,)


def _crop(
    lesson: _Lesson, corner: np.ndarray, side: int, weights: np.ndarray, mean: np.ndarray, scale: np.ndarray
) -> _Crop:
    image, window = lesson.image, np.s_[corner[1] : corner[1] + side, corner[0] : corner[0] + side]
    tokens = standardised(image.tokens[window], mean, scale)
    responses = (image.spread[window].reshape(-1, len(weights)) @ weights).reshape(*tokens.shape[:2], -1)
    bells, says = np.zeros_like(responses), np.zeros_like(responses) + image.absent
    rows = [(np.zeros((0, 3), int), np.zeros((0, 4)), np.zeros(0))]
    for c, boxes, say, given in zip(image.classes, lesson.boxes, lesson.says, image.given, strict=True):
        boxes = boxes - np.tile(corner, 2)
        each, masses = _bells(boxes, size_of(tokens))
        bell = bells[..., c] = each.max(axis=0, initial=0)
        known = (given.complete and len(boxes) > 0) | (responses[..., c] < _UNSURE * lesson.responses[c])
        says[..., c] = say * np.where(bell > _ON_OBJECT, max(1, bell.sum() / 8) ** -0.5, known)  # large ones count less
        y, x = np.nonzero(bell > _NEAR_CENTRE)
        owner = each[:, y, x].argmax(axis=0) if len(boxes) else y
        reach = OUTWARDS * (boxes[owner] - np.column_stack([x, y, x, y]) - 0.5)
        places = np.column_stack([y, x, np.full_like(y, c)])
        rows.append((places, reach.clip(0.05), say * bell[y, x] / (masses[owner] * len(boxes)) ** 0.5))
    dense = [tokens, responses, bells, says]
    if tokens.shape[:2] != (side, side):
        dense = [np.pad(each, ((0, side - len(each)), (0, side - each.shape[1]), (0, 0))) for each in dense]
    return _Crop(*dense, *map(np.concatenate, zip(*rows, strict=True)))


def _bells(boxes: np.ndarray, grid: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """(n, rows, columns), each 1 at the token of its box's centre; and about what each adds up to on a whole grid."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    deviations = np.maximum(_BELL * (boxes[:, 2:] - boxes[:, :2]), _NARROWEST)
    across, down = (
        np.exp(((centre % 1 - 0.5) ** 2 - (np.arange(cells) + 0.5 - centre) ** 2) / (2 * deviation**2))
        for cells, centre, deviation in zip(grid, centres.T[..., None], deviations.T[..., None], strict=True)
    )
    return down[:, :, None] * across[:, None], 2 * np.pi * deviations.prod(axis=1)


def _loss(weights: Mapping[str, Tensor], crops: Sequence[_Crop]) -> Tensor:
    columns = list(zip(*crops, strict=True))
    tokens, responses, bells, says = (torch.from_numpy(np.stack(each)) for each in columns[:4])
    places, true, their_says = (torch.from_numpy(np.concatenate(each)) for each in columns[4:])
    number = torch.from_numpy(np.repeat(range(len(crops)), [len(crop.places) for crop in crops]))
    logits, hidden = centres_and_hidden(weights, tokens, responses)
    focus = says * (logits.detach().sigmoid() - bells).abs()
    guessed = distances(weights, hidden[number, places[:, 0], places[:, 1]], places[:, 2])
    shared, first, second = ((d[:, :2] + d[:, 2:]).prod(dim=1) for d in (guessed.minimum(true), guessed, true))
    overlaps = shared / (first + second - shared)
    return (
        binary_cross_entropy_with_logits(logits, bells, focus, reduction="sum") / 4
        - (their_says * overlaps.log()).sum()
    )
