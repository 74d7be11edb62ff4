"""The features of a source's images, computed on demand."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mmil.errors import InputError
from mmil.features.backbones.extractor import BackboneExtractor, Hardware
from mmil.features.settings import paper_settings
from mmil.images.pictures import Picture
from mmil.regions.proposers import Proposer, Segments, proposer
from mmil.sources.pictures import FromPictures
from mmil.stores.contents import Arrays, Header, Recipe, Source


def extracted(source: Source, recipe: Recipe, hardware: Hardware, tuned: Arrays) -> Source:
    """Features of the source's images, as the recipe's `propose`, if it has one, and `extract` say."""
    settings = recipe["extract"]
    method = proposer(recipe["propose"], hardware) if "propose" in recipe else None
    header = Header("features", {name: recipe[name] for name in ("propose", "extract") if name in recipe})
    if "backbone" in settings:
        compute = _with_regions(BackboneExtractor(settings, hardware, tuned), method, tuned)
        return FromPictures(source, header, compute, hardware.waiting)
    from mmil.sources.paper_features import PaperExtractor

    _require_todays_descriptors(source, settings)
    assert method
    return FromPictures(source, header, PaperExtractor(method, settings))


def _with_regions(
    extractor: BackboneExtractor, method: Proposer | None, tuned: Arrays
) -> Callable[[Picture, np.ndarray | None], Arrays]:
    def compute(picture: Picture, boxes: np.ndarray | None) -> Arrays:
        if boxes is not None or method is None:
            return extractor(picture, boxes)
        if isinstance(method, Segments) and method.extractor.settings == extractor.settings and not tuned:
            rows = extractor(picture, None)  # one pass serves both
            return rows | {"regions/boxes": method.from_tokens(rows["instances/features"], picture.size)}
        return extractor(picture, method.boxes(picture))

    return compute


def _require_todays_descriptors(source: Source, settings: dict[str, Any]) -> None:
    if settings != paper_settings(settings["descriptors"], settings["max_side"]):
        raise InputError(f"{source.path}: the model's features are of another version of mmil; extract and train again")
