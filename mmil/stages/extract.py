"""`mmil extract`"""

from pathlib import Path
from typing import Annotated, Any

from mmil.errors import InputError
from mmil.features.settings import DESCRIPTORS, descriptor_names, paper_settings
from mmil.stages.parameters import Help, Jobs, NegativeLabel, Out, stage
from mmil.stages.per_bag import write_store
from mmil.stages.propose import MAX_SIDE, grid_settings
from mmil.stages.sources import FromPictures, open_data
from mmil.stores.contents import Recipe, Source

FEATURES = "paper"


@stage
def extract(
    data: Annotated[Path, Help("Images, as for `propose`, or a store of regions.", metavar="DATA")],
    out: Out,
    *,
    features: Annotated[str, Help(f"paper, or some of {','.join(DESCRIPTORS)}.")] = FEATURES,
    max_side: Annotated[
        int | None, Help(f"Larger images shrink to this longer side. Default: {MAX_SIDE}.", least=48, most=4096)
    ] = None,
    negative_label: NegativeLabel = None,
    jobs: Jobs = None,
) -> Path:
    """Describe each region of each image by a vector.

    Example: mmil extract photos --features paper -o features.h5
    """
    names = descriptor_names(features)
    with open_data(data, negative_label, "regions") as source:
        regions = source.header.recipe.get("propose") or grid_settings(max_side or MAX_SIDE)
        if regions["method"] == "grid" and max_side not in (None, regions["max_side"]):
            raise InputError(f"{data}: its grid was laid at --max-side {regions['max_side']}; give that to `propose`")
        settings = paper_settings(names, max_side or regions.get("max_side", MAX_SIDE))
        return write_store(extracted(source, {"propose": regions, "extract": settings}), out, [], jobs)


def extracted(source: Source, recipe: Recipe) -> Source:
    """Features of DATA or of regions, as the recipe's `propose` and `extract` say."""
    from mmil.features.paper.extractor import PaperExtractor

    regions, settings = recipe["propose"], recipe["extract"]
    _require_todays_method(source, settings)
    header = source.header.then("regions", "propose", regions).then("features", "extract", settings)
    return FromPictures(source, header, PaperExtractor(regions, settings))


def _require_todays_method(source: Source, settings: dict[str, Any]) -> None:
    if settings != paper_settings(settings["descriptors"], settings["max_side"]):
        raise InputError(f"{source.path}: the model's features are of another version of mmil; extract and train again")
