"""`mmil propose`"""

from pathlib import Path
from typing import Annotated, Any, Literal

from mmil.stages.parameters import Help, Jobs, NegativeLabel, Out, stage, whole_numbers
from mmil.stages.per_bag import write_store
from mmil.stages.sources import FromPictures, open_data
from mmil.stores.contents import Arrays, Source

PATCH_SIZES, STRIDE, MAX_SIDE = "48,72,96", 16, 500

Data = Annotated[Path, Help("A folder of class folders or of images, or a table of paths.", metavar="DATA")]
Method = Literal["grid", "whole"]


@stage
def propose(
    data: Data,
    out: Out,
    *,
    method: Annotated[Method, Help("grid: square patches. whole: the image as its one region.")] = "grid",
    max_regions: Annotated[int | None, Help("Keep at most this many regions of an image.", least=1)] = None,
    patch_sizes: Annotated[str, Help("Sides of the grid's patches, in pixels.", metavar="N,N,...")] = PATCH_SIZES,
    stride: Annotated[int, Help("Pixels from one patch to the next.", least=4)] = STRIDE,
    max_side: Annotated[int, Help("Larger images shrink to this longer side.", least=48, most=4096)] = MAX_SIDE,
    negative_label: NegativeLabel = None,
    jobs: Jobs = None,
) -> Path:
    """Choose the regions of each image that become its instances.

    Example: mmil propose photos --method grid --stride 8 -o regions.h5
    """
    settings = {"method": method} if method == "whole" else grid_settings(max_side, patch_sizes, stride, max_regions)
    with open_data(data, negative_label) as source:
        return write_store(proposed(source, settings), out, [], jobs)


def grid_settings(
    max_side: int, patch_sizes: str = PATCH_SIZES, stride: int = STRIDE, max_regions: int | None = None
) -> dict[str, Any]:
    sizes = whole_numbers("patch_sizes", patch_sizes, least=16, most=1024)
    return {"method": "grid", "patch_sizes": sizes, "stride": stride, "max_side": max_side, "max_regions": max_regions}


def proposed(source: Source, settings: dict[str, Any]) -> Source:
    from mmil.data.pictures import Picture
    from mmil.regions.proposers import proposer

    method = proposer(settings)

    def compute(picture: Picture, _: object) -> Arrays:
        picture.require_pixels()
        return {"instances/boxes": method.boxes(picture)}

    return FromPictures(source, source.header.then("regions", "propose", settings), compute)
