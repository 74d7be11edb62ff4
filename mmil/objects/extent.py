"""Maps of whole objects, learnt from a prototype that tends to sit on the most telling part. No true box is used.

Learning: in each image of a class, the tokens around the prototype's best matches stand in for the object. A linear
discriminant between them and the rest of the same image responds to the object, and not to its usual surroundings.
Its map, spread among look-alike tokens, gives the next stand-in, which thus grows from a face to a body. In the last
rounds the stand-in is snapped to the pixels' edges, which takes the halo off small objects.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple, Self

import cv2
import numpy as np

from mmil.compute.halves import widen
from mmil.compute.threads import in_order
from mmil.features.scaling import unit
from mmil.geometry.tokens import PIXELS, border_of, size_of
from mmil.messages import progress
from mmil.objects.affinity import diffuse
from mmil.objects.heat import peaks
from mmil.objects.outlines import Guide, enlarged, filled

_RIDGE = 0.5
_GROWING, _SNAPPING = 10, 2  # rounds
_GROWN, _SNAPPED, _ANCHOR = 0.3, 0.4, 0.8  # cuts, as shares of a map's peak
_PLAIN = (0, 0, 0.3)


class Showing(NamedTuple):
    """A training image with some of the classes in it."""

    tokens: np.ndarray  # (h, w, D) standardised, and spread among look-alikes
    pixels: np.ndarray | None  # for a `Guide`
    classes: np.ndarray  # (k,)
    matches: np.ndarray  # (h, w, k): the responses to those classes' prototypes


@dataclass
class Extent:
    mean: np.ndarray  # (D,)
    scale: np.ndarray  # (D,)
    weights: np.ndarray  # (D, C)
    # How far a map is raised where any class responds, and lowered on what looks like the border or another class.
    # The default is that of models that do not say, whose discriminant had one round and no pixels.
    adjustments: np.ndarray = field(default_factory=lambda: np.array([0.5, 0.3, 0.3]))
    thickness: np.ndarray | None = None  # (C,): of each class's typical object, in tokens

    @classmethod
    def fit(
        cls, mean: np.ndarray, scale: np.ndarray, sample: np.ndarray, images: Sequence[Showing], jobs: int | None
    ) -> Self:
        """`sample` (n, D) is standardised tokens of all images. Each class must be among `images`."""
        covariance = sample.T @ sample / len(sample) + _RIDGE * np.eye(len(mean))
        inverse, weights = np.linalg.inv(covariance).astype(np.float32), None
        classes = np.concatenate([image.classes for image in images])
        for number in progress(range(_GROWING + _SNAPPING), _GROWING + _SNAPPING, "outlines", "rounds"):
            total = np.zeros((classes.max() + 1, len(mean)), np.float32)
            contrasts = in_order(partial(_contrasts, weights, number >= _GROWING), images, jobs)
            for image, contrast in zip(images, contrasts, strict=True):
                total[image.classes] += contrast
            weights = unit(total @ inverse).T
        each = np.concatenate(list(in_order(partial(_thicknesses, weights), images, jobs)))
        thickness = np.array([np.median(each[classes == c]) for c in range(len(total))], np.float32)
        assert weights is not None
        return cls(mean, scale, weights, np.array(_PLAIN), thickness)

    def maps(self, tokens: np.ndarray, present: np.ndarray) -> np.ndarray:
        """(h, w, C) from tokens (h, w, D) and the classes found (C,). Each peaks at about 1."""
        grid, (general, border, rivalry) = (widen(tokens) - self.mean) * self.scale, self.adjustments.tolist()
        on_border = border_of(grid).astype(np.float32)
        spread = diffuse(grid, np.dstack([grid @ unit(self.weights.T).T, on_border])).reshape(on_border.size, -1)
        maps = _relative(spread[:, :-1])
        shared = general * _relative(spread[:, :-1].mean(axis=1, keepdims=True))[:, 0] - border * spread[:, -1]
        found = np.pad(maps[:, present], ((0, 0), (2, 0)), constant_values=-np.inf)
        second, best = np.split(np.sort(found)[:, -2:], 2, axis=1)
        rivals = np.maximum(0, np.where(present & (maps == best), second, best) - maps / 2)
        return (maps + shared[:, None] - rivalry * rivals).reshape(*on_border.shape, -1)


def _relative(maps: np.ndarray) -> np.ndarray:
    """Each column as a share of its peak. One that is nowhere clearly positive is not blown up."""
    return maps / np.maximum(peaks(maps), 0.1 * np.abs(maps).max(axis=0) + 1e-12)


def _levels(weights: np.ndarray | None, image: Showing) -> np.ndarray:
    """(k, h, w): its classes' maps, each with a peak of 1."""
    flat = image.tokens.reshape(-1, image.tokens.shape[2])
    maps = image.matches.reshape(len(flat), -1).T if weights is None else weights[:, image.classes].T @ flat.T
    return (maps / np.maximum(maps.max(axis=1, keepdims=True), 1e-9)).reshape(-1, *image.tokens.shape[:2])


def _contrasts(weights: np.ndarray | None, snap: bool, image: Showing) -> np.ndarray:
    """(k, D): for each of its classes, the mean token of the stand-in object less that of the rest."""
    levels, guide = _levels(weights, image), Guide(image.pixels) if snap and image.pixels is not None else None
    inside = np.empty_like(levels)
    for k, level in enumerate(levels):
        if guide:
            fine = guide.snapped(np.clip(enlarged(level), 0, 1))
            covered = filled(fine > _SNAPPED * fine.max()).astype(np.float32)
            inside[k] = cv2.resize(covered, size_of(image.tokens), interpolation=cv2.INTER_AREA)
        else:  # only the pieces that hold a good match, or the map would wander off to whatever else is near
            pieces, match = (
                cv2.connectedComponents((level > _GROWN).astype(np.uint8), connectivity=4)[1],
                image.matches[..., k],
            )
            inside[k] = np.isin(pieces, pieces[match >= _ANCHOR * match.max()]) & (pieces > 0)
    inside = inside.reshape(len(levels), -1)
    area = inside.sum(axis=1, keepdims=True)
    shares = inside / np.maximum(area, 0.1) - (1 - inside) / np.maximum(inside.shape[1] - area, 1)
    return shares @ image.tokens.reshape(inside.shape[1], -1)


def _thicknesses(weights: np.ndarray | None, image: Showing) -> list[float]:
    """For each of its classes, the width in tokens of the largest disc that fits into its map's upper half."""
    halves = (np.pad(filled(level > 0.5), 1).astype(np.uint8) for level in map(enlarged, _levels(weights, image)))
    return [2 * cv2.distanceTransform(half, cv2.DIST_L2, 3).max() / PIXELS for half in halves]
