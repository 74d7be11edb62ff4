"""From a bag's evidence to its objects, and to the best box of each class. Every kind of model goes through here."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from mmil.compute.groups import as_group
from mmil.geometry.boxes import iou, rescale
from mmil.geometry.masks import Objects
from mmil.sources.instances import guide_pixels, pooled_boxes, token_grids
from mmil.stores.contents import Arrays, Item, Recipe

if TYPE_CHECKING:
    from collections.abc import Callable

    from mmil.objects.detector import Guesses
    from mmil.objects.extent import Extent
    from mmil.objects.instances import Instance

_LEAST_SCORE = 0.005  # of an object that is kept, unless it is its class's best
_LIKELIEST = 3  # classes that are always searched for objects
_SOFTNESS = 6.0  # evidence by which an image of a bag counts 1 / e as much as its best


class Evidence(NamedTuple):
    """Each instance's evidence for each class (n, C) and, where it has a place, its box (n, 4) and image (n,)."""

    scores: np.ndarray
    boxes: np.ndarray | None
    image: np.ndarray | None

    def rows(self) -> Arrays:
        return as_group(self._asdict(), "instances")


class Found(NamedTuple):
    """Each class's best box (C, 4) and its image (C,), and the objects. A bag without images has no objects."""

    boxes: np.ndarray
    image: np.ndarray
    objects: Objects | None


class _Maps(NamedTuple):
    """One image's."""

    values: np.ndarray  # (h, w, C), each peaking at about 1
    strength: np.ndarray  # (C,): the log of how much its objects count, beside those of the bag's other images
    marks: tuple[np.ndarray | None, float]
    guesses: dict[int, Guesses]  # a detector's, if there is one


@dataclass
class Locator:
    """Finds objects in each class's map: that of a learnt `extent` or, without one, the evidence itself.

    `token_evidence` gives the model's evidence (n, C) for tokens (n, D), where its instances are proposals.
    """

    recipe: Recipe
    extent: Extent | None = None
    token_evidence: Callable[[np.ndarray], np.ndarray] | None = None

    def __call__(
        self,
        item: Item,
        evidence: Evidence,
        confidence: np.ndarray,
        present: np.ndarray,
        only: np.ndarray | None = None,
        believed_only: bool = False,
    ) -> Found:
        """confidence: (C,) the bag's scores, from 0 to 1.  present: (C,) bool, the classes taken to be there.

        only: (C,) bool, the classes that are wanted. The others get no objects, and the box of their best instance.
        believed_only: no other object is wanted, and no better box than that.
        """
        assert evidence.boxes is not None
        best = evidence.scores.argmax(axis=0)
        boxes = evidence.boxes[best]
        if evidence.image is None:
            return Found(boxes, np.zeros_like(best), None)
        images, found = evidence.image[best], []
        likely = confidence >= min(4 * _LEAST_SCORE, np.sort(confidence)[-_LIKELIEST:][0])
        only = np.ones_like(present) if only is None else only
        searched = np.flatnonzero((present if believed_only else present | likely) & only).tolist()
        if not searched and (believed_only or not only.any()):
            return Found(boxes, images, Objects.from_rows({}))
        heres = {
            image: Evidence(*(column[evidence.image == image] for column in evidence if column is not None))
            for image in np.unique(evidence.image).tolist()
        }
        mapped = {image: self._maps(item, here, image, present, searched) for image, here in heres.items()}
        strongest = np.max([each.strength for each in mapped.values()], axis=0)
        for image, here in heres.items():
            maps, share = mapped[image], np.exp(mapped[image].strength - strongest)
            each = self._instances(item, image, maps, searched, confidence * share)
            for c, its in each.items():
                certain, weight = present[c] and share[c] > 0.5, confidence[c] * share[c]
                power = 0.5 if maps.guesses else 1  # the geometric mean of the map's opinion and the detector's
                found += [
                    (c, (weight * one.score) ** power, one.box, image, one.believed and certain, one.mask)
                    for one in its
                    if one.believed or not believed_only
                ]
            if (own := only & (images == image)).any() and not believed_only:
                boxes[own] = self._best_boxes(item, here, image, maps.values, each, own)[own]
        if not found:
            return Found(boxes, images, Objects.from_rows({}))
        *columns, masks = zip(*found, strict=True)
        classes, scores, places, owners, believed = map(np.array, columns)
        return Found(boxes, images, Objects(classes, scores, places, owners, believed, list(masks)))

    def _maps(self, item: Item, here: Evidence, image: int, present: np.ndarray, searched: list[int]) -> _Maps:
        from mmil.objects.heat import SIDE, heat_maps, peaks

        size = item.bag.images[image].size
        if self.extent:
            grid = self.extent.standardised(token_grids(item)[image])
            values, responses = self.extent.maps(grid, present)
            strength = 1.5 * np.log(np.maximum(peaks(responses.reshape(-1, len(present))), 1e-6))
            guesses = self.extent.detector.guesses(grid, responses, size, searched) if self.extent.detector else {}
            return _Maps(values, strength, self.extent.marks(grid), guesses)
        assert here.boxes is not None
        values = heat_maps(here.boxes, here.scores, size).reshape(SIDE, SIDE, -1)
        return _Maps(values, here.scores.max(axis=0) / _SOFTNESS, (None, 0), {})

    def _instances(
        self, item: Item, image: int, maps: _Maps, classes: list[int], weights: np.ndarray
    ) -> dict[int, list[Instance]]:
        from mmil.objects.instances import USUAL, ClassMap, instances
        from mmil.objects.outlines import Guide
        from mmil.objects.seams import without_seams

        pixels = guide_pixels(item, image) if self.extent else None
        guide, size = None if pixels is None else Guide(pixels), item.bag.images[image].size
        (all_marks, trust), tiles, found = maps.marks, self.recipe.get("extract", {}).get("tiles", 1), {}
        for c in classes:
            values, marks = without_seams(maps.values[..., c], all_marks, tiles)
            habits, least = self.extent.habits_of(c) if self.extent else USUAL, _LEAST_SCORE / max(weights[c], 0.1)
            found[c] = instances(ClassMap.of(values, size, guide, marks, trust), habits, least, maps.guesses.get(c))
        return found

    def _best_boxes(
        self,
        item: Item,
        here: Evidence,
        image: int,
        maps: np.ndarray,
        found: dict[int, list[Instance]],
        own: np.ndarray,
    ) -> np.ndarray:
        """(C, 4), of the `own` classes: the best object or the map's best piece; among proposals, the nearest."""
        from mmil.objects.heat import boxes_of_best_pieces

        assert here.boxes is not None
        proposals = pooled_boxes(item, self.recipe, windows=False)
        if not self.extent and self.recipe.get("propose", {}).get("method", "grid") != "grid":
            return here.boxes[here.scores.argmax(axis=0)]
        strengths = here.scores if self.extent else 10 * maps
        if self.extent and self.token_evidence and proposals:
            strengths = self.token_evidence((grid := token_grids(item)[image]).reshape(-1, grid.shape[2]))
        found = found if self.extent and self.extent.habits is not None else {}  # the first release's keep their boxes
        pieces, rest = np.zeros((len(own), 4)), own.copy()
        rest[[*found]] = False
        if rest.any():
            pieces[rest] = boxes_of_best_pieces(maps[..., rest], strengths.reshape(maps.shape)[..., rest])
        boxes = rescale(pieces, (1, 1), item.bag.images[image].size)
        for c, its in found.items():
            boxes[c] = its[0].box
        return proposals[image][iou(boxes, proposals[image]).argmax(axis=1)] if self.extent and proposals else boxes
