"""The features of images, computed on demand."""

import numpy as np

from mmil.errors import InputError
from mmil.features.backbones.extractor import BackboneExtractor, Hardware
from mmil.features.backbones.settings import at_precision
from mmil.features.settings import paper_settings
from mmil.geometry.tokens import as_grids
from mmil.images.decoding import Decoding
from mmil.images.pictures import ImageLike, Picture
from mmil.regions.proposers import Segments, proposer
from mmil.sources.pictures import FromPictures
from mmil.stores.contents import Arrays, Header, Recipe, Source


class ImageFeatures:
    """Computes an image's feature rows, as a recipe's `propose`, if it has one, and `extract` say.

    A backbone loads with the first image and stays loaded. `tuned` replaces its weights by name. Several threads may
    call one object.
    """

    def __init__(self, recipe: Recipe, hardware: Hardware, tuned: Arrays) -> None:
        settings = at_precision(recipe["extract"], hardware.precision)
        recipe = recipe | {"extract": settings}
        self.header = Header("features", {name: recipe[name] for name in ("propose", "extract") if name in recipe})
        self.waiting = hardware.waiting if "backbone" in settings else 0
        self._proposer = proposer(recipe["propose"], hardware) if "propose" in recipe else None
        self._backbone = BackboneExtractor(settings, hardware, tuned) if "backbone" in settings else None
        if self._backbone and hardware.device not in ("auto", "cpu"):  # refused now, and not at the first image
            from mmil.compute.devices import choose_device

            choose_device(hardware.device)
        self._tuned = bool(tuned)
        if not self._backbone:
            from mmil.sources.paper_features import PaperExtractor

            if not paper_settings(settings["descriptors"], settings["max_side"]).items() <= settings.items():
                raise InputError("the model's features are of another version of mmil; extract and train again")
            assert self._proposer
            self._paper = PaperExtractor(self._proposer, settings)

    def picture(self, image: ImageLike) -> Picture:
        """A path, a file's bytes, a PIL image or an array, to be decoded as the recipe says."""
        return Picture.of(image, Decoding.of(self.header.recipe))

    def __call__(self, picture: Picture, boxes: np.ndarray | None = None, thumbnail: bool = True) -> Arrays:
        """The rows of one image. `boxes` are its regions, if known already. Only a search needs the `thumbnail`."""
        backbone, method = self._backbone, self._proposer
        if backbone is None:
            return self._paper(picture, boxes)
        if boxes is not None or method is None:
            return backbone(picture, boxes, thumbnail)
        if isinstance(method, Segments) and method.extractor.settings == backbone.settings and not self._tuned:
            rows = backbone(picture, None)  # one pass serves both
            return rows | {"regions/boxes": method.from_tokens(as_grids(rows, "instances/features")[0], picture.size)}
        return backbone(picture, method.boxes(picture))

    def over(self, source: Source) -> Source:
        """The features of all the images of `source`."""
        return FromPictures(source, self.header, self, self.waiting)


def extracted(source: Source, recipe: Recipe, hardware: Hardware, tuned: Arrays) -> Source:
    """The features of the source's images, by a backbone of its own."""
    return ImageFeatures(recipe, hardware, tuned).over(source)
