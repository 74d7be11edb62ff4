"""`mmil extract`"""

from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mmil.data.pictures import Picture
from mmil.errors import InputError
from mmil.features.backbones.extractor import BackboneExtractor, Hardware
from mmil.features.backbones.settings import BACKBONE, backbone_settings
from mmil.features.hub import SHORT_NAMES
from mmil.features.settings import DESCRIPTORS, descriptor_names, paper_settings
from mmil.regions.proposers import Proposer, Segments, proposer
from mmil.regions.settings import MAX_SIDE, bing_settings, grid_settings
from mmil.stages.parameters import Columns, Device, Help, Jobs, NegativeLabel, Out, Precision, Shard, Size, Tiles, stage
from mmil.stages.per_bag import write_store
from mmil.stages.sharding import sharded
from mmil.stages.sources import FromPictures, open_data
from mmil.stores.contents import Arrays, Header, Recipe, Source

CROPS = 100  # BING's best, where --crop is given no regions
_FEATURES = f"paper; some of {','.join(DESCRIPTORS)}; or a backbone: {', '.join(SHORT_NAMES)}, a hub id or a folder."


@stage
def extract(
    data: Annotated[Path, Help("Images, as for `propose`, or a store of regions.", metavar="DATA")],
    out: Out,
    *,
    features: Annotated[str, Help(_FEATURES)] = BACKBONE,
    max_side: Annotated[
        int | None,
        Help(f"Paper features: larger images shrink to this side. Default: {MAX_SIDE}.", least=48, most=4096),
    ] = None,
    size: Size = None,
    tiles: Tiles = 1,
    crop: Annotated[bool, Help("Backbones: a pass for each region, as in the DMIL paper. Far slower.")] = False,
    negative_label: NegativeLabel = None,
    device: Device = "auto",
    precision: Precision = "auto",
    columns: Columns = None,
    shard: Shard = None,
    jobs: Jobs = None,
) -> Path:
    """Describe each region of each image by a vector.

    Example: mmil extract photos --features dinov2-small -o features.h5
    """
    names = descriptor_names(features)
    if names and (size or tiles > 1 or crop):
        raise InputError("--size, --tiles and --crop are for backbones; paper features take --max-side")
    if not names and (max_side or (crop and tiles > 1)):
        raise InputError("--max-side is for paper features; a backbone takes --size, with --tiles or --crop")
    with open_data(data, negative_label, "regions") as source:
        recipe = dict(source.header.recipe)
        if names:
            regions = recipe.setdefault("propose", grid_settings(max_side or MAX_SIDE))
            if regions["method"] == "grid" and max_side not in (None, regions["max_side"]):
                raise InputError(
                    f"{data}: its grid was laid at --max-side {regions['max_side']}; give that to `propose`"
                )
            recipe["extract"] = paper_settings(names, max_side or regions.get("max_side", MAX_SIDE))
        else:
            recipe |= {"propose": bing_settings(CROPS, None)} if crop and not recipe else {}
            recipe["extract"] = backbone_settings(features, size, tiles, crop)
        return write_store(extracted(sharded(source, shard), recipe, Hardware(device, precision), {}), out, [], jobs)


def extracted(source: Source, recipe: Recipe, hardware: Hardware, tuned: Arrays) -> Source:
    """Features of the source's images, as the recipe's `propose`, if it has one, and `extract` say."""
    settings = recipe["extract"]
    method = proposer(recipe["propose"], hardware) if "propose" in recipe else None
    header = Header("features", {name: recipe[name] for name in ("propose", "extract") if name in recipe})
    if "backbone" in settings:
        compute = _with_regions(BackboneExtractor(settings, hardware, tuned), method, tuned)
        return FromPictures(source, header, compute, hardware.waiting)
    from mmil.features.paper.extractor import PaperExtractor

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
