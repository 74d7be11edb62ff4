"""The options of `propose` and `extract` that must fit one another and the data. All is checked before any work."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from mmil.data.box_tables import read_boxes
from mmil.data.catalog import Catalog
from mmil.errors import InputError
from mmil.features.backbones.settings import BACKBONE
from mmil.features.settings import descriptor_names
from mmil.messages import count, log
from mmil.options import flag, whole_numbers
from mmil.regions.settings import MAX_SIDE, PATCH_SIZES, STRIDE
from mmil.sources.decoding_options import DECODING, chosen_decoding, surveyed

PATCH_SIZE_LIST = ",".join(map(str, PATCH_SIZES))
_METHOD_OPTIONS: dict[str, dict[str, Any]] = {  # with their defaults
    "grid": {"patch_sizes": PATCH_SIZE_LIST, "stride": STRIDE, "max_side": MAX_SIDE},
    "bing": {"threshold": None},
    "segments": {"features": BACKBONE, "size": None, "tiles": 1},
}
_FEATURE_OPTIONS = {"features": BACKBONE, "tiles": 1, "crop": False, "mid_layers": False}
_FEATURE_OPTIONS |= dict.fromkeys(("max_side", "size", *DECODING))
_FEW = 8  # bags that a table of boxes may always leave out


def table_boxes(catalog: Catalog, options: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The boxes of --boxes by each image's path, unless the table leaves out most of the images that need them."""
    table = options["boxes"]
    boxes = read_boxes(table, catalog, options.get("columns"))
    positive = np.count_nonzero(catalog.labels > 0, axis=1)  # a detector rightly finds nothing in the others
    bags = [bag for bag, wanted in zip(catalog.bags, positive, strict=True) if wanted or not positive.any()]
    covered = sum(any(image.path in boxes for image in bag.images) for bag in bags)
    if len(bags) - covered > max(_FEW, len(bags) * (0.5 if positive.any() else 0.9)):
        raise InputError(
            f"{table}: has boxes for only {covered} of {count(len(bags), 'bag')}, and the rest would have no regions "
            "but the whole image; complete it, name the empty ones by --negative-label, or leave out --boxes"
        )
    if unlisted := sum(len(bag.images) for bag in catalog.bags) - len(boxes):
        log.info(f"{table}: has no box for {count(unlisted, 'image')}, whose one region is the whole image")
    return {path: rows[: options.get("max_regions")] for path, rows in boxes.items()}


def check_proposal_options(options: Mapping[str, Any]) -> None:
    """Refuse the options of `propose` that its method would not obey."""
    method = options.get("method") or "grid"
    if options.get("boxes") and method != "grid":
        raise InputError("give --method or --boxes, not both")
    for owner, defaults in _METHOD_OPTIONS.items():
        given = [name for name, default in defaults.items() if options.get(name) not in (None, default)]
        if given and (options.get("boxes") or owner != method):
            used = "--boxes" if options.get("boxes") else method
            raise InputError(f"{flag(given[0])} needs --method {owner}; it has no effect on {used}")
    if method == "segments" and descriptor_names(options.get("features") or BACKBONE):
        raise InputError("--method segments groups a backbone's tokens, so --features must name one")
    whole_numbers("patch_sizes", options.get("patch_sizes") or PATCH_SIZE_LIST, 16, 1024)


def feature_options(options: Mapping[str, Any]) -> list[str]:
    """The options given that say what features to make."""
    return [name for name, default in _FEATURE_OPTIONS.items() if options.get(name) not in (None, default)]


def check_extraction_options(options: Mapping[str, Any]) -> None:
    """Refuse the options of `extract` that its features would not obey."""
    tiled, crop = (options.get("tiles") or 1) > 1, options.get("crop")
    if options.get("like") and (own := feature_options(options)):
        raise InputError(f"--like brings its own settings; leave {flag(own[0])} out")
    if descriptor_names(options.get("features") or BACKBONE):
        if options.get("size") or tiled or crop or options.get("mid_layers"):
            raise InputError(
                "--size, --tiles, --mid-layers and --crop are for backbones; paper features take --max-side"
            )
    elif options.get("max_side") or (crop and tiled):
        raise InputError("--max-side is for paper features; a backbone takes --size, with --tiles or --crop")


def divided_options(
    catalog: Catalog, options: Mapping[str, Any], method: str | None
) -> tuple[dict[str, Any] | None, dict[str, Any]]:
    """One call's options, as those for `propose` (None if it is not needed) and those for `extract`.

    Each stage gets a shared option only if it obeys it. Whatever either would refuse is refused here.
    """
    extraction = {name: value for name, value in options.items() if value is not None}
    paper, proposal = bool(descriptor_names(options.get("features") or BACKBONE)), None
    own = {"boxes": None, "max_regions": None, "threshold": None, "patch_sizes": PATCH_SIZE_LIST, "stride": STRIDE}
    if method or any(options.get(name) not in (None, default) for name, default in own.items()):
        proposal = extraction | {"method": method or "grid"}
        obeyed = _METHOD_OPTIONS.get("" if options.get("boxes") else proposal["method"], {})
        for_extract = ("max_side",) if paper else ("size",) if options.get("crop") else ("size", "tiles")
        for name in ("max_side", "size", "tiles"):
            if name not in obeyed:
                proposal.pop(name, None)
            elif name not in for_extract:
                extraction.pop(name, None)
        if paper or "features" not in obeyed:
            proposal.pop("features", None)
        check_proposal_options(proposal)
    check_extraction_options(extraction)
    if options.get("boxes"):
        table_boxes(catalog, options)
    decoding = chosen_decoding(options)
    if not any(image.digest for image in catalog.bags[0].images):  # a store of regions brings its own decoding
        surveyed(catalog, decoding)
    return proposal, extraction
