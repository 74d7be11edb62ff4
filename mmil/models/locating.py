"""From a bag's evidence to its objects, and to the best box of each class. Every kind of model goes through here."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Self

import numpy as np

from mmil.compute.groups import as_group, from_optional_group
from mmil.compute.threads import in_order
from mmil.features.backbones.settings import has_tokens
from mmil.geometry.boxes import iou, rescale
from mmil.geometry.masks import Objects
from mmil.messages import progress
from mmil.sources.instances import pooled_boxes, token_grids
from mmil.sources.sampling import Sampler
from mmil.sources.selection import Training
from mmil.stores.contents import Arrays, Header, Item, Recipe, Source

if TYPE_CHECKING:
    from mmil.objects.extent import Extent

_BAGS = 60  # of each class, from which an object's extent is learnt
_SAMPLE_VALUES, _SAMPLE_BAGS = 12_000_000, 200

TokenEvidence = Callable[[np.ndarray], np.ndarray]  # a model's evidence (n, C) for tokens (n, D)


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


@dataclass
class Locator:
    """Finds one object for each class: a box in the image of the class's best instance.

    That instance tends to be a part. So the box is drawn by a learnt `extent` or, on a grid, around the evidence.
    """

    CLASS_AXES: ClassVar[dict[str, int]] = {"extent/weights": 1}  # of what `fit` gives, for dropping classes

    recipe: Recipe
    extent: "Extent | None" = None
    token_evidence: TokenEvidence | None = None

    @staticmethod
    def fit(training: Training, source: Source, token_evidence: TokenEvidence, seed: int, jobs: int | None) -> Arrays:
        """Learn from a trained model's evidence on the training bags, whose features `source` gives."""
        if not has_tokens(source.header.recipe):
            return {}
        from mmil.objects.extent import Extent

        indices, labels = training.indices, training.catalog.labels
        counts = np.diff(training.source.offsets["instances"])[indices]
        sampler = Sampler(source, indices, lambda item: {"tokens": item.rows["instances/features"]}, counts, seed)
        dimension = training.source.read(indices[0]).rows["instances/features"].shape[1]
        sample = sampler.sample(_SAMPLE_VALUES // dimension, _SAMPLE_BAGS, jobs)["tokens"]
        extent = Extent.untrained(sample, labels.shape[1])

        def contrasts(position: int) -> tuple[np.ndarray, np.ndarray]:
            classes, grids = np.flatnonzero(labels[position] > 0), token_grids(source.read(indices[position]))
            evidence = np.array([token_evidence(grid) for grid in grids])
            best = evidence[:, :, classes].max(axis=1).argmax(axis=0)  # of a bag's images, only one need show a class
            out = np.empty((dimension, len(classes)), np.float32)
            for image in np.unique(best):
                out[:, best == image] = extent.contrasts(grids[image], evidence[image][:, classes[best == image]])
            return classes, out

        present = [np.flatnonzero(column > 0) for column in labels.T]
        chosen = np.unique(np.concatenate([bags[:: -(-len(bags) // _BAGS)] for bags in present]))
        extent.fit(sample, progress(in_order(contrasts, chosen, jobs), len(chosen), "boxes", "bags"))
        return as_group(extent, "extent")

    @classmethod
    def learnt(cls, model: Header, token_evidence: TokenEvidence) -> Self:
        """The locator that `fit` left in a model."""
        from mmil.objects.extent import Extent

        return cls(model.recipe, from_optional_group(Extent, model.learnt, "extent"), token_evidence)

    def __call__(self, item: Item, evidence: Evidence, confidence: np.ndarray, present: np.ndarray) -> Found:
        """confidence: (C,) the bag's scores, from 0 to 1.  present: (C,) bool, the classes taken to be there."""
        assert evidence.boxes is not None
        best = evidence.scores.argmax(axis=0)
        boxes = evidence.boxes[best]
        if evidence.image is None:
            return Found(boxes, np.zeros_like(best), None)
        images = evidence.image[best]
        if self.extent or self.recipe.get("propose", {}).get("method", "grid") == "grid":
            for image in np.unique(images):
                boxes[images == image] = self._drawn(item, evidence, image, present)[images == image]
        masks = [np.ones((1, 1), bool)] * len(best)
        return Found(boxes, images, Objects(np.arange(len(best)), confidence, boxes, images, present, masks))

    def _drawn(self, item: Item, evidence: Evidence, image: int, present: np.ndarray) -> np.ndarray:
        """Each class's box (C, 4) in one image."""
        from mmil.objects.heat import boxes_of_best_pieces, heat_maps

        assert evidence.boxes is not None
        here, size = evidence.image == image, item.bag.images[image].size
        if not (self.extent and self.token_evidence):
            maps = heat_maps(evidence.boxes[here], evidence.scores[here], size)
            return rescale(boxes_of_best_pieces(maps, 10 * maps), (1, 1), size)
        grid, proposals = token_grids(item)[image], pooled_boxes(item, self.recipe, windows=False)
        of_tokens = self.token_evidence(grid) if proposals else evidence.scores[here]
        boxes = rescale(self.extent.boxes(grid, of_tokens, present), (1, 1), size)
        return proposals[image][iou(boxes, proposals[image]).argmax(axis=1)] if proposals else boxes
