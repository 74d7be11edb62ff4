"""`mmil propose`"""

from pathlib import Path
from typing import Annotated, Any, Literal, Unpack

from mmil.data.options import DataOptions
from mmil.engine.per_bag import write_store
from mmil.engine.sharding import sharded
from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import BACKBONE, backbone_settings, has_tokens
from mmil.features.hub import locate
from mmil.options import (
    Device,
    Help,
    InputSize,
    Jobs,
    NegativeLabel,
    Out,
    Precision,
    ShardOption,
    Tiles,
    stage,
    whole_numbers,
)
from mmil.regions.settings import MAX_SIDE, STRIDE, bing_settings, grid_settings, segment_settings
from mmil.sources.decoding_options import Channels, Frames, ValueRange, decoding_after, with_decoding
from mmil.sources.files import Files, open_data
from mmil.sources.image_options import PATCH_SIZE_LIST, check_proposal_options, table_boxes
from mmil.sources.regions import proposed

Data = Annotated[
    Path, Help("Class folders, a table of paths, a VOC, COCO or YOLO data set, or a folder of images.", metavar="DATA")
]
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
        int | None, Help("Most regions of an image. Default: 1,000 for bing, 100 for segments.", least=1, most=10**6)
    ] = None,
    threshold: Annotated[float | None, Help("bing: keep only boxes whose log-odds are above this.")] = None,
    patch_sizes: Annotated[str, Help("grid: sides of the patches.", metavar="N,N,...")] = PATCH_SIZE_LIST,
    stride: Annotated[int, Help("grid: pixels from one patch to the next.", least=4)] = STRIDE,
    max_side: Annotated[int, Help("grid: larger images shrink to this longer side.", least=48, most=4096)] = MAX_SIDE,
    features: Annotated[str, Help("segments: the backbone, unless DATA is a store of its features.")] = BACKBONE,
    size: InputSize = None,
    tiles: Tiles = 1,
    value_range: ValueRange = None,
    channels: Channels = None,
    frames: Frames = None,
    negative_label: NegativeLabel = None,
    device: Device = "auto",
    precision: Precision = "auto",
    shard: ShardOption = None,
    jobs: Jobs = None,
    **options: Unpack[DataOptions],
) -> Path:
    """Choose the regions of each image that become its instances.

    Example: mmil propose photos --method bing --max-regions 200 -o regions.h5
    """
    chosen = {"method": method, "boxes": boxes, "max_regions": max_regions, "threshold": threshold, **options}
    chosen |= {"patch_sizes": patch_sizes, "stride": stride, "max_side": max_side, "features": features, "size": size}
    chosen |= {"tiles": tiles, "value_range": value_range, "channels": channels, "frames": frames}
    check_proposal_options(chosen)
    kinds = ["features"] if method == "segments" else []
    with open_data(data, options, negative_label, *kinds, shard_ok=True) as source:
        settings: dict[str, Any] = {"method": "table" if boxes else method}
        if boxes and isinstance(source, Files):
            source.give_boxes(table_boxes(source.catalog, chosen))
        elif method == "grid":
            settings = grid_settings(max_side, whole_numbers("patch_sizes", patch_sizes, 16, 1024), stride, max_regions)
        elif method == "bing":
            settings = bing_settings(max_regions, threshold)
        elif method == "segments":
            tokens = source.header.recipe.get("extract") or backbone_settings(features, size, tiles, crop=False)
            if not has_tokens({"extract": tokens}):
                raise InputError(f"{data}: has no token grid; extract with a backbone, and without --crop")
            if source.header.recipe:
                _require_stored_tokens(data, tokens, features, size, tiles)
            settings = segment_settings(max_regions, tokens)
        settings = with_decoding(settings, decoding_after(source, chosen))
        return write_store(sharded(proposed(source, settings, Hardware(device, precision)), shard), out, [boxes], jobs)


def _require_stored_tokens(data: Path, stored: dict[str, Any], features: str, size: int | None, tiles: int) -> None:
    """A store's tokens are grouped as they are, so options that describe others cannot be obeyed."""
    other_weights = features != BACKBONE and locate(features).digest() != stored["weights"]
    if other_weights or size not in (None, stored["size"]) or tiles not in (1, stored["tiles"]):
        raise InputError(f"{data}: holds other tokens than --features, --size and --tiles ask for; leave those out")
