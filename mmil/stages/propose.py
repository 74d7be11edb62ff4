"""`mmil propose`"""

from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from mmil.data.box_tables import read_boxes
from mmil.data.pictures import Picture
from mmil.errors import InputError, UnreadableError
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import BACKBONE, backbone_settings, has_tokens
from mmil.regions.boxes import rescale
from mmil.regions.proposers import Segments, Whole, proposer
from mmil.regions.settings import MAX_SIDE, PATCH_SIZES, STRIDE, bing_settings, grid_settings, segment_settings
from mmil.stages.parameters import (
    Columns,
    Device,
    Help,
    Jobs,
    NegativeLabel,
    Out,
    Precision,
    Shard,
    Size,
    Tiles,
    stage,
    whole_numbers,
)
from mmil.stages.per_bag import write_store
from mmil.stages.sharding import sharded
from mmil.stages.sources import Derived, Files, FromPictures, open_data
from mmil.stores.contents import Arrays, Header, Item, Source, stacked

Data = Annotated[Path, Help("Class folders, a flat folder, a VOC folder or a table of paths.", metavar="DATA")]
Method = Literal["grid", "bing", "segments", "whole"]
_METHODS = "grid: square patches. bing: objectness. segments: groups of a backbone's tokens. whole: the image."


@stage
def propose(
    data: Data,
    out: Out,
    *,
    method: Annotated[Method, Help(_METHODS)] = "grid",
    boxes: Annotated[Path | None, Help("Take the boxes of this table instead: image, x0, y0, x1, y1.")] = None,
    max_regions: Annotated[
        int | None, Help("Most regions of an image. Default: 1,000 for bing, 100 for segments.", least=1)
    ] = None,
    threshold: Annotated[float | None, Help("bing: keep only boxes whose log-odds are above this.")] = None,
    patch_sizes: Annotated[str, Help("grid: sides of the patches.", metavar="N,N,...")] = ",".join(
        map(str, PATCH_SIZES)
    ),
    stride: Annotated[int, Help("grid: pixels from one patch to the next.", least=4)] = STRIDE,
    max_side: Annotated[int, Help("grid: larger images shrink to this longer side.", least=48, most=4096)] = MAX_SIDE,
    features: Annotated[str, Help("segments: the backbone, unless DATA is a store of its features.")] = BACKBONE,
    size: Size = None,
    tiles: Tiles = 1,
    negative_label: NegativeLabel = None,
    device: Device = "auto",
    precision: Precision = "auto",
    columns: Columns = None,
    shard: Shard = None,
    jobs: Jobs = None,
) -> Path:
    """Choose the regions of each image that become its instances.

    Example: mmil propose photos --method bing --max-regions 200 -o regions.h5
    """
    if boxes and method != "grid":
        raise InputError("give --method or --boxes, not both")
    if threshold is not None and method != "bing":
        raise InputError("--threshold needs --method bing")
    with open_data(data, negative_label, *(["features"] if method == "segments" else [])) as source:
        settings: dict[str, Any] = {"method": "table" if boxes else method}
        if boxes and isinstance(source, Files):
            source.give_boxes({path: rows[:max_regions] for path, rows in read_boxes(boxes, source.catalog).items()})
        elif method == "grid":
            settings = grid_settings(max_side, whole_numbers("patch_sizes", patch_sizes, 16, 1024), stride, max_regions)
        elif method == "bing":
            settings = bing_settings(max_regions, threshold)
        elif method == "segments":
            tokens = source.header.recipe.get("extract") or backbone_settings(features, size, tiles, crop=False)
            if not has_tokens({"extract": tokens}):
                raise InputError(f"{data}: has no token grid; extract with a backbone, and without --crop")
            settings = segment_settings(max_regions, tokens)
        return write_store(sharded(proposed(source, settings, Hardware(device, precision)), shard), out, [boxes], jobs)


def proposed(source: Source, settings: dict[str, Any], hardware: Hardware) -> Source:
    method, header = proposer(settings, hardware), Header("images").then("regions", "propose", settings)

    def from_picture(picture: Picture, given: np.ndarray | None) -> Arrays:
        if settings["method"] in ("grid", "whole", "table"):
            picture.require_pixels()
        return {"instances/boxes": method.boxes(picture) if given is None else _inside(given, picture)}

    def from_tokens(item: Item) -> Arrays:
        assert isinstance(method, Segments)
        parts = []
        for i, image in enumerate(item.bag.images):
            boxes = method.from_tokens(item.rows["instances/features"][item.rows["instances/image"] == i], image.size)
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
