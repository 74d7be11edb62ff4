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
from mmil.geometry.boxes import Size
from mmil.geometry.tokens import border_of, coverage, size_of
from mmil.messages import progress
from mmil.objects.outlines import Guide, enlarged, filled

_GROWN, _SNAPPED, _ANCHOR = 0.25, 0.4, 0.8  # cuts, as shares of a map's peak
# A large ridge keeps what all objects share, so that a stand-in spreads; a small one then sharpens it.
_GROWING, _SNAPPING = [3.0] * 7, [0.8] * 2  # each round's ridge
_BORDER = 0.5
_NOISE, _HIGHEST_CUT = 0.9, 0.7  # of the lower quartile of peaks without the class; of an image's own peak
_NOISE_IMAGES = 150
_HALF_SAY = 4  # images with boxes, at which they count as much as all the others


class Given(NamedTuple):
    """What a user marked of one class in one image: boxes (n, 4) in its pixels."""

    boxes: np.ndarray
    rejected: np.ndarray
    complete: bool  # no object is left unmarked


NOTHING_GIVEN = Given(np.zeros((0, 4)), np.zeros((0, 4)), False)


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
        return (weights.T @ self.spread.reshape(-1, self.spread.shape[2]).T).reshape(-1, *self.spread.shape[:2])

    def levels(self, weights: np.ndarray) -> np.ndarray:
        """(k, h, w): its classes' maps, each with a peak of 1."""
        maps = self.responses(weights[:, self.classes])
        return maps / np.maximum(maps.max(axis=(1, 2), keepdims=True), 1e-9)


def grow(images: Sequence[Showing], covariance: np.ndarray, jobs: int | None) -> np.ndarray:
    """The discriminants (D, C). `covariance` is of all standardised tokens. Each class must be among `images`."""
    classes = np.concatenate([image.classes for image in images])
    boxed = np.array([len(given.boxes) > 0 for image in images for given in image.given])
    with_boxes, without = (np.bincount(classes, side)[classes] for side in (boxed, ~boxed))
    say = np.where(boxed, np.maximum(1, without / _HALF_SAY), 1).astype(np.float32)
    showing, some = [image for image in images if len(image.classes)], images[:: 1 + len(images) // _NOISE_IMAGES]
    weights, ridges = None, [*_GROWING, *_SNAPPING]
    for number, ridge in enumerate(progress(ridges, len(ridges), "outlines", "rounds")):
        noise = np.zeros(classes.max() + 1) if weights is None else _noise(some, weights, jobs)
        each = np.concatenate([*in_order(partial(_contrasts, weights, noise, number >= len(_GROWING)), showing, jobs)])
        total = np.zeros((classes.max() + 1, len(covariance)), np.float32)
        np.add.at(total, classes, each * (say * (boxed | (with_boxes == 0) | (number > 0)))[:, None])
        weights = unit(np.linalg.solve(covariance + ridge * np.eye(len(covariance)), total.T).T.astype(np.float32)).T
    assert weights is not None
    return weights


def _noise(images: Sequence[Showing], weights: np.ndarray, jobs: int | None) -> np.ndarray:
    """(C,): a response that most images without the class reach somewhere."""
    peaks = np.array([*in_order(lambda image: image.responses(weights).max(axis=(1, 2)), images, jobs)])
    pairs = zip(peaks.T, np.transpose([image.absent for image in images]), strict=True)
    return np.array([_NOISE * np.quantile(its[absent], 0.25) if absent.any() else 0 for its, absent in pairs])


def _contrasts(weights: np.ndarray | None, noise: np.ndarray, snap: bool, image: Showing) -> np.ndarray:
    """(k, D): for each of its classes, the mean token of the stand-in object less that of the rest."""
    guide, grid = Guide(image.pixels) if snap and image.pixels is not None else None, size_of(image.spread)
    border, shares = border_of(image.spread), []
    matches = image.matches.transpose(2, 0, 1)
    maps = matches if weights is None else image.responses(weights[:, image.classes])
    for values, match, given, least in zip(maps, matches, image.given, noise[image.classes], strict=True):
        if len(given.boxes):
            inside = coverage(grid, given.boxes, image.size).max(axis=0)
        else:
            peak = max(values.max(), 1e-9)
            inside = _stand_in(values / peak, min(least / peak, _HIGHEST_CUT), match, guide)
            inside *= 1 - coverage(grid, given.rejected, image.size).max(axis=0, initial=0)
        rest = (1 - _BORDER) * (1 - inside) / max(inside.size - inside.sum(), 1) + _BORDER * border / border.sum()
        shares.append((inside / max(inside.sum(), 0.1) - rest).ravel())
    return np.array(shares, np.float32) @ image.spread.reshape(border.size, -1)


def _stand_in(level: np.ndarray, noise: float, match: np.ndarray, guide: Guide | None) -> np.ndarray:
    """(h, w) from 0 to 1. Only pieces that hold a good match count, or the map would wander off to whatever is near."""
    pieces = cv2.connectedComponents((level > max(_GROWN, noise)).astype(np.uint8), connectivity=4)[1]
    anchored = (np.isin(pieces, pieces[match >= _ANCHOR * match.max()]) & (pieces > 0)).astype(np.float32)
    if not guide:
        return anchored
    fine = guide.snapped(np.clip(enlarged(level), 0, 1))
    covered = filled(fine > max(_SNAPPED, noise) * fine.max()).astype(np.float32)
    return cv2.resize(covered, level.shape[::-1], interpolation=cv2.INTER_AREA) * cv2.dilate(anchored, np.ones((3, 3)))
