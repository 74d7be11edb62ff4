"""All that is learnt of the classes' objects: their maps, what tells them apart, and how they are drawn."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from mmil.compute.threads import in_order
from mmil.features.scaling import standardised, unit
from mmil.geometry.tokens import border_of, coverage, size_of
from mmil.objects.affinity import diffuse
from mmil.objects.calibration import MOST_IMAGES, fitting_habits, habits_of_counts
from mmil.objects.detector import Detector
from mmil.objects.growing import Given, Showing, grow
from mmil.objects.heat import peaks
from mmil.objects.identity import Identity, Scatter
from mmil.objects.instances import USUAL, ClassMap, Habits, believed_boxes
from mmil.objects.outlines import Guide
from mmil.objects.sharpening import sharpen

_PLAIN = (0, 0, 0.3)
_BOXED_FOR_A_DETECTOR = 10  # images


@dataclass
class Extent:
    mean: np.ndarray  # (D,)
    scale: np.ndarray  # (D,)
    weights: np.ndarray  # (D, C)
    # How far a map is raised where any class responds, and lowered on what looks like the border or another class.
    # The default is that of models that do not say, whose discriminant had one round and no pixels.
    adjustments: np.ndarray = field(default_factory=lambda: np.array([0.5, 0.3, 0.3]))
    identity: Identity | None = None
    habits: np.ndarray | None = None  # (C, 3): each class's `Habits`
    detector: Detector | None = None

    @classmethod
    def fit(
        cls, mean: np.ndarray, scale: np.ndarray, covariance: np.ndarray, images: Sequence[Showing], jobs: int | None
    ) -> Self:
        """`covariance` is of all images' standardised tokens. Each class must be among `images`."""
        extent = cls(mean, scale, sharpen(grow(images, covariance, jobs), images, covariance, jobs), np.array(_PLAIN))
        shown = [image for image in images if len(image.classes)]
        classes, each = np.concatenate([image.classes for image in shown]), range(extent.weights.shape[1])
        boxes = list(in_order(extent._plain_boxes, shown, jobs))
        extent.identity = Identity.fit(in_order(extent._scatter, list(zip(shown, boxes, strict=True)), jobs), len(mean))
        counts = np.array([len(its) for image in boxes for its in image])
        usual = [habits_of_counts(counts[classes == c]) for c in each]
        extent.habits = np.array(fitting_habits([extent._cases(shown, c) for c in each], usual, jobs))
        if sum(any(len(given.boxes) for given in image.given) for image in shown) >= _BOXED_FOR_A_DETECTOR:
            from mmil.objects.detector_training import train_detector

            boxes = list(in_order(extent._best_boxes, images, jobs))
            extent.detector = train_detector(images, boxes, extent.weights, (mean, scale), jobs)
        return extent

    def _plain_boxes(self, image: Showing) -> list[np.ndarray]:
        """For each of its classes, the true objects, or else those that the map's own dips part."""
        return [
            given.boxes if len(given.boxes) else believed_boxes(ClassMap.of(level, image.size, None), USUAL)
            for level, given in zip(image.levels(self.weights), image.given, strict=True)
        ]

    def _scatter(self, boxed: tuple[Showing, list[np.ndarray]]) -> Scatter:
        image, found = boxed[0], []
        for level, boxes in zip(image.levels(self.weights), boxed[1], strict=True):
            inside = (coverage(size_of(image.tokens), boxes, image.size) > 0.5) & (level > USUAL.cut)
            found.append([self.standardised(image.tokens[own]) for own in inside & (inside.sum(axis=0) == 1)])
        return Scatter.of(found)

    def _cases(self, images: Sequence[Showing], c: int) -> list[tuple[ClassMap, Given]]:
        """The class's maps in some of the images that have true boxes of it."""
        shown = [(image, image.classes.tolist().index(c)) for image in images if c in image.classes]
        boxed = [(image, k) for image, k in shown if len(image.given[k].boxes)][:MOST_IMAGES]
        return [(self._class_maps(image, slice(k, k + 1))[0], image.given[k]) for image, k in boxed]

    def _class_maps(self, image: Showing, which: slice = slice(None)) -> list[ClassMap]:
        guide = None if image.pixels is None else Guide(image.pixels)
        marks = self.marks(self.standardised(image.tokens))
        return [ClassMap.of(level, image.size, guide, *marks) for level in image.levels(self.weights)[which]]

    def _best_boxes(self, image: Showing) -> list[np.ndarray]:
        """For each of its classes, the true objects and, unless those are all, the other believed ones."""
        if all(given.complete and len(given.boxes) for given in image.given):
            return [given.boxes for given in image.given]
        return [
            given.with_unmarked(believed_boxes(found, self.habits_of(c)))
            for c, found, given in zip(image.classes, self._class_maps(image), image.given, strict=True)
        ]

    def standardised(self, tokens: np.ndarray) -> np.ndarray:
        return standardised(tokens, self.mean, self.scale)

    def marks(self, grid: np.ndarray) -> tuple[np.ndarray | None, float]:
        """Those of standardised tokens (h, w, D), and how far to trust them."""
        if not self.identity:
            return None, 0
        marks = grid.reshape(-1, grid.shape[2]) @ self.identity.directions
        return marks.reshape(*grid.shape[:2], marks.shape[1]), self.identity.trust

    def habits_of(self, c: int) -> Habits:
        return USUAL if self.habits is None else Habits(*self.habits[c].tolist())

    def maps(self, grid: np.ndarray, present: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """From standardised tokens (h, w, D) and the classes found (C,): maps that peak at about 1, and the plain
        responses, each (h, w, C)."""
        (general, border, rivalry), on_border = self.adjustments.tolist(), border_of(grid).astype(np.float32)
        spread = diffuse(grid, np.dstack([grid @ unit(self.weights.T).T, on_border])).reshape(on_border.size, -1)
        maps = _relative(spread[:, :-1])
        shared = general * _relative(spread[:, :-1].mean(axis=1, keepdims=True))[:, 0] - border * spread[:, -1]
        found = np.pad(maps[:, present], ((0, 0), (2, 0)), constant_values=-np.inf)
        second, best = np.split(np.sort(found)[:, -2:], 2, axis=1)
        rivals = np.maximum(0, np.where(present & (maps == best), second, best) - maps / 2)
        maps = maps + shared[:, None] - rivalry * rivals
        return maps.reshape(*on_border.shape, -1), spread[:, :-1].reshape(*on_border.shape, -1)


def _relative(maps: np.ndarray) -> np.ndarray:
    """Each column as a share of its peak. One that is nowhere clearly positive is not blown up."""
    return maps / np.maximum(peaks(maps), 0.1 * np.abs(maps).max(axis=0) + 1e-12)
