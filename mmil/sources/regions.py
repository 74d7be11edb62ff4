"""The regions of a source's images, computed on demand."""

from typing import Any

import numpy as np

from mmil.errors import UnreadableError
from mmil.features.backbones.extractor import Hardware
from mmil.geometry.boxes import rescale
from mmil.images.pictures import Picture
from mmil.regions.proposers import Segments, Whole, proposer
from mmil.sources.derived import Derived
from mmil.sources.instances import token_grids
from mmil.sources.pictures import FromPictures
from mmil.stores.contents import Arrays, Header, Item, Source, stacked


def proposed(source: Source, settings: dict[str, Any], hardware: Hardware) -> Source:
    """The source's bags with their regions, proposed on demand."""
    method, header = proposer(settings, hardware), Header("images").then("regions", "propose", settings)

    def from_picture(picture: Picture, given: np.ndarray | None) -> Arrays:
        return {"instances/boxes": method.boxes(picture) if given is None else _inside(given, picture)}

    def from_tokens(item: Item) -> Arrays:
        assert isinstance(method, Segments)
        parts = []
        for i, image in enumerate(item.bag.images):
            boxes = method.from_tokens(token_grids(item)[i], image.size)
            parts.append({"instances/boxes": boxes, "instances/image": np.full(len(boxes), i, np.int32)})
        return stacked(parts)

    if source.header.kind == "features":
        return Derived(source, header, from_tokens)
    return FromPictures(source, header, from_picture, hardware.waiting if isinstance(method, Segments) else 0)


def _inside(boxes: np.ndarray, picture: Picture) -> np.ndarray:
    """A table's boxes, cut to the image. An image that it does not list is its own one region."""
    if (boxes[:, :2] >= picture.size).any():
        raise UnreadableError(f"the table has a box outside its {picture.size[0]} x {picture.size[1]} upright pixels")
    return rescale(boxes, picture.size, picture.size) if len(boxes) else Whole().boxes(picture)
