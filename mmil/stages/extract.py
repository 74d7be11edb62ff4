"""`mmil extract`"""

from pathlib import Path
from typing import Annotated, Unpack

from mmil.data.options import DataOptions
from mmil.engine.per_bag import write_store
from mmil.engine.sharding import sharded
from mmil.errors import InputError
from mmil.features.backbones.extractor import Hardware
from mmil.features.backbones.settings import BACKBONE, backbone_settings, relocated
from mmil.features.hub import SHORT_NAMES
from mmil.features.settings import DESCRIPTORS, descriptor_names, paper_settings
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
)
from mmil.regions.settings import MAX_SIDE, bing_settings, grid_settings
from mmil.sources.decoding_options import Channels, Frames, ValueRange, decoding_after, with_decoding
from mmil.sources.features import extracted
from mmil.sources.files import open_data
from mmil.sources.image_options import check_extraction_options
from mmil.sources.subsets import listed_in
from mmil.stores.compatibility import require_made_alike
from mmil.stores.contents import Recipe, Source
from mmil.stores.reading import Store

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
    size: InputSize = None,
    tiles: Tiles = 1,
    crop: Annotated[bool, Help("Backbones: a pass for each region, as in the DMIL paper. Far slower.")] = False,
    mid_layers: Annotated[bool, Help("Backbones: mix in the middle blocks' tokens, for small defects.")] = False,
    like: Annotated[
        Path | None, Help("Take the settings of this model, store or chosen scale.", metavar="STORE")
    ] = None,
    only: Annotated[Path | None, Help("Do only the bags that this table names.", metavar="TABLE")] = None,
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
    """Describe each region of each image by a vector.

    Example: mmil extract photos --features dinov2-small -o features.h5
    """
    chosen = {"features": features, "max_side": max_side, "size": size, "tiles": tiles, "crop": crop}
    chosen |= {"mid_layers": mid_layers, "value_range": value_range, "channels": channels, "frames": frames}
    check_extraction_options(chosen | {"like": like})
    names = descriptor_names(features)
    with open_data(data, options, negative_label, "regions", shard_ok=True) as source:
        recipe = dict(source.header.recipe)
        decoding = None if like else decoding_after(source, chosen)
        if like:
            recipe = _recipe_of(like, source)
        elif names:
            regions = recipe.setdefault("propose", grid_settings(max_side or MAX_SIDE))
            if regions["method"] == "grid" and max_side not in (None, regions["max_side"]):
                raise InputError(
                    f"{data}: its grid was laid at --max-side {regions['max_side']}; give that to `propose`"
                )
            recipe["extract"] = paper_settings(names, max_side or regions.get("max_side", MAX_SIDE))
        else:
            recipe |= {"propose": bing_settings(CROPS, None)} if crop and not recipe else {}
            recipe["extract"] = backbone_settings(features, size, tiles, crop, mid_layers)
        recipe = {name: with_decoding(settings, decoding) for name, settings in recipe.items()}
        return write_store(
            extracted(sharded(listed_in(only, source), shard), recipe, Hardware(device, precision), {}),
            out,
            [like, only],
            jobs,
        )


def _recipe_of(like: Path, source: Source) -> Recipe:
    with Store(like, shard_ok=True) as store:
        recipe = {stage: settings for stage, settings in store.recipe.items() if stage in ("propose", "extract")}
    if "extract" not in recipe:
        raise InputError(f"{like}: was not made from images' features, so --like has no settings to take")
    require_made_alike(source, recipe, like)
    return relocated(recipe, like)
