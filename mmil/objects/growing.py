"""Grow a prototype, which tends to sit on the most telling part, into a map of the whole object.

In each image of a class, the tokens around the prototype's best matches stand in for the object. A linear
discriminant between them and the rest of the same image responds to the object, and not to its usual surroundings.
Its map, spread among look-alike tokens, gives the next stand-in, which thus grows from a face to a body. Half of "the
rest" is the image's border, which keeps a train from growing along its rails. Nothing is taken in that responds as
weakly as most images without the class do, such as the grass around a pitch. In the last rounds the stand-in is
snapped to the pixels' edges, which takes the halo off small objects.

Where a user gave boxes, they replace the stand-in, and outweigh the other images.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import cv2
import numpy as np

from mmil.compute.threads import in_order
from mmil.features.scaling import unit
from mmil.geometry.boxes import Size, iou
from mmil.geometry.tokens import PIXELS, border_of, coverage, size_of
from mmil.messages import progress
from mmil.objects.outlines import Guide, enlarged, filled

_GROWN, _SNAPPED, _ANCHOR = 0.25, 0.4, 0.8  # cuts, as shares of a map's peak
# A large ridge keeps what all objects share, so that a stand-in spreads; a small one then sharpens it.
_GROWING, _SNAPPING = [3.0] * 7, [0.8] * 2  # each round's ridge
_BORDER = 0.5
_INSETS = 0, 0.15, 0.3  # of a true box's sides: it counts most in its middle, so that neighbours get a valley
_NOISE, _HIGHEST_CUT = 0.9, 0.7  # of the lower quartile of peaks without the class; of an image's own peak
_NOISE_IMAGES = 150
_SAME_OBJECT = 0.2  # an IoU
_HALF_SAY = 1.5  # images with boxes, at which they count as much as all the others

Cuts = tuple[float, float | None]  # of the map, and of the snapped map if there is to be one


class Given(NamedTuple):
    """What a user marked of one class in one image: boxes (n, 4) in its pixels."""

    boxes: np.ndarray
    rejected: np.ndarray
    complete: bool  # no object is left unmarked

    def with_unmarked(self, found: np.ndarray) -> np.ndarray:
        """The true boxes and, unless they are all, those of `found` that lie on no box of the user's."""
        if self.complete and len(self.boxes):
            return self.boxes
        marked = iou(found, np.vstack([self.boxes, self.rejected])).max(axis=1, initial=0) > _SAME_OBJECT
        return np.vstack([self.boxes, found[~marked]])


class Showing(NamedTuple):
    """A training image with some of the classes in it, or none."""

    tokens: np.ndarray  # (h, w, D) as they are stored
    spread: np.ndarray  # the same, standardised and spread among look-alikes
    pixels: np.ndarray | None  # for a `Guide`
    size: Size
    classes: np.ndarray  # (k,)
    matches: np.ndarray  # (h, w, k): the responses to those classes' prototypes
    given: Sequence[Given]  # (k,)
    absent: np.ndarray  # (C,) bool

    def responses(self, weights: np.ndarray) -> np.ndarray:
        """(n, h, w), to discriminants (D, n)."""
        return (weights.T @ self.spread.reshape(-1, self.spread.shape[2]).T).reshape(
            weights.shape[1], *self.spread.shape[:2]
        )

    def levels(self, weights: np.ndarray) -> np.ndarray:
        """(k, h, w): its classes' maps, each with a peak of 1."""
        maps = self.responses(weights[:, self.classes])
        return maps / np.maximum(maps.max(axis=(1, 2), keepdims=True), 1e-9)


def grow(images: Sequence[Showing], covariance: np.ndarray, jobs: int | None) -> np.ndarray:
    """The discriminants (D, C). `covariance` is of all standardised tokens. Each class must be among `images`."""
    weights, ridges = None, [*_GROWING, *_SNAPPING]
    for number, ridge in enumerate(progress(ridges, len(ridges), "outlines", "rounds")):
        say = says(images, boxes_alone=weights is None)
        noise = np.zeros(say.shape[1]) if weights is None else noise_of(images, weights, jobs)
        cuts = _GROWN, _SNAPPED if number >= len(_GROWING) else None
        total = np.zeros((say.shape[1], len(covariance)))
        for image, its_say, each in zip(
            images, say, in_order(partial(_contrasts, weights, noise, cuts), images, jobs), strict=True
        ):
            total[image.classes] += its_say[image.classes, None] * each
        weights = unit(np.linalg.solve(covariance + ridge * np.eye(len(covariance)), total.T).T.astype(np.float32)).T
    assert weights is not None
    return weights


def thickness(images: Sequence[Showing], weights: np.ndarray) -> np.ndarray:
    """(C,): the median width, in tokens, of the largest disc that fits into the upper half of each class's map."""
    halves = (np.pad(filled(enlarged(level) > 0.5), 1) for image in images for level in image.levels(weights))
    radii = np.array([cv2.distanceTransform(half.view(np.uint8), cv2.DIST_L2, 3).max() for half in halves])
    classes = np.concatenate([image.classes for image in images])
    return np.array([2 * np.median(radii[classes == c]) / PIXELS for c in range(weights.shape[1])])


def says(images: Sequence[Showing], boxes_alone: bool = False) -> np.ndarray:
    """(images, C): each image's share in what is learnt of each of its classes."""
    shown, boxed = np.zeros((2, len(images), len(images[0].absent)), bool)
    for i, image in enumerate(images):
        shown[i, image.classes], boxed[i, image.classes] = True, [len(given.boxes) > 0 for given in image.given]
    others = shown & ~boxed & ~(boxes_alone & boxed.any(axis=0))
    say = others + boxed * np.maximum(1, others.sum(axis=0) / _HALF_SAY)
    return (say / say.sum(axis=0)).astype(np.float32)


def noise_of(images: Sequence[Showing], weights: np.ndarray, jobs: int | None) -> np.ndarray:
    """(C,): a response that most images without the class reach somewhere."""
    images = images[:: 1 + len(images) // _NOISE_IMAGES]
    peaks = np.array([*in_order(lambda image: image.responses(weights).max(axis=(1, 2)), images, jobs)])
    pairs = zip(peaks.T, np.transpose([image.absent for image in images]), strict=True)
    return np.array([_NOISE * np.quantile(its[absent], 0.25) if absent.any() else 0 for its, absent in pairs])


def _contrasts(weights: np.ndarray | None, noise: np.ndarray, cuts: Cuts, image: Showing) -> np.ndarray:
    """(k, D): for each of its classes, the mean token of the stand-in object less that of the rest."""
    border = border_of(image.spread).ravel()
    inside = stand_ins(image, weights, noise, cuts).reshape(len(image.classes), len(border))
    area = inside.sum(axis=1, keepdims=True)
    rest = (1 - _BORDER) * (1 - inside) / np.maximum(len(border) - area, 1) + _BORDER * border / border.sum()
    return (inside / np.maximum(area, 0.1) - rest).astype(np.float32) @ image.spread.reshape(len(border), -1)


def stand_ins(image: Showing, weights: np.ndarray | None, noise: np.ndarray, cuts: Cuts) -> np.ndarray:
    """(k, h, w): how much of each token is taken for an object of each of its classes.

    Only pieces that hold a good match count, or the map would wander off to whatever else is near.
    """
    (grown, snapped), grid, matches = cuts, size_of(image.spread), image.matches.transpose(2, 0, 1)
    guide = Guide(image.pixels) if snapped and len(matches) and image.pixels is not None else None
    inside = matches.astype(np.float32) if weights is None else image.responses(weights[:, image.classes])
    for k, (match, given) in enumerate(zip(matches, image.given, strict=True)):
        if len(given.boxes):
            sides = np.tile(given.boxes[:, 2:] - given.boxes[:, :2], 2) * [1, 1, -1, -1]
            inside[k] = np.mean([coverage(grid, given.boxes + sides * by, image.size) for by in _INSETS], axis=0).max(
                axis=0
            )
            continue
        peak = max(inside[k].max(), 1e-9)
        level, least = inside[k] / peak, min(noise[image.classes[k]] / peak, _HIGHEST_CUT)
        pieces = cv2.connectedComponents((level > max(grown, least)).astype(np.uint8), connectivity=4)[1]
        inside[k] = np.isin(pieces, pieces[match >= _ANCHOR * match.max()]) & (pieces > 0)
        if guide and snapped:
            fine = guide.snapped(np.clip(enlarged(level), 0, 1))
            covered = filled(fine > max(snapped, least) * fine.max()).astype(np.float32)
            inside[k] = cv2.resize(covered, grid, interpolation=cv2.INTER_AREA) * cv2.dilate(inside[k], np.ones((3, 3)))
        inside[k] *= 1 - coverage(grid, given.rejected, image.size).max(axis=0, initial=0)
    return inside
