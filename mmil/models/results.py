"""What `Model.predict` gives for one image."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np
from PIL import Image

from mmil.data.catalog import Catalog
from mmil.errors import InputError, some
from mmil.geometry.boxes import Size
from mmil.geometry.masks import paste_mask
from mmil.stores.contents import Item
from mmil.stores.predictions import Prediction

_HEAT_SIDE = 64  # cells, before the map is enlarged to the image


@dataclass(eq=False)
class DetectedObject:
    """One object. `score` is from 0 to 1, and `box` is x0, y0, x1, y1 in half-open pixels of the upright image."""

    label: str
    score: float
    box: tuple[int, int, int, int]
    _grid: np.ndarray = field(repr=False)
    _image_size: Size = field(repr=False)

    @cached_property
    def mask(self) -> np.ndarray:
        """(height, width) bool, the size of the whole image. It is made when it is first asked for."""
        return paste_mask(self._grid, np.array(self.box), self._image_size)


@dataclass(eq=False)
class Result:
    """`labels` are the classes found, or else the model's negative label. `objects` come best first.

    `unfamiliar` says that the image is unlike anything in training, so that its scores mean little; `novelty` is then
    above 1. Both are None for a model that cannot tell.
    """

    labels: list[str]
    scores: dict[str, float]
    objects: list[DetectedObject]
    unfamiliar: bool | None
    novelty: float | None
    _item: Item = field(repr=False)

    @classmethod
    def of(cls, item: Item, catalog: Catalog) -> Self:
        """From a bag's `Model.prediction_rows`."""
        _, labels, scores, found, unfamiliar, novelty = Prediction.of(item, catalog)
        found = found.chosen()
        objects = [
            DetectedObject(catalog.classes[c], float(score), tuple(box.tolist()), mask, item.bag.images[0].size)
            for c, score, box, mask in zip(found.classes, found.scores, found.boxes, found.masks, strict=True)
        ]
        return cls(labels, dict(zip(catalog.classes, scores.tolist(), strict=True)), objects, unfamiliar, novelty, item)

    def heat_map(self, label: str) -> np.ndarray:
        """Where the evidence for a class lies: (height, width) float32, from 0 to 1 at the image's strongest.

        For a bag of vectors it is each instance's evidence, (n,).
        """
        from mmil.objects.heat import heat_maps

        rows, classes = self._item.rows, list(self.scores)
        if label not in classes:
            raise InputError(f"{label} is none of the model's classes ({some(classes, 8)})")
        if "instances/scores" not in rows:
            raise InputError("this model scores whole bags, so it has no heat map; train a MIL model")
        evidence = rows["instances/scores"][:, classes.index(label)]
        if not self._item.bag.images:
            return evidence.copy()
        size = self._item.bag.images[0].size
        heat = heat_maps(rows["instances/boxes"], evidence[:, None], size, _HEAT_SIDE).reshape(_HEAT_SIDE, -1)
        enlarged = np.asarray(Image.fromarray(heat).resize(size, Image.Resampling.BILINEAR))
        return enlarged / max(enlarged.max(), np.float32(1e-9))
