"""--value-range and --channels: from the options, checked against the images, to a recipe's record of them."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import numpy as np

from mmil.data.catalog import Catalog
from mmil.errors import InputError, UnreadableError
from mmil.images.contrast import ChannelError
from mmil.images.decoding import Decoding
from mmil.images.pictures import Picture
from mmil.options import Help, whole_numbers
from mmil.stores.contents import Source

_SURVEYED = 12  # images that stand for a data set

ValueRange = Annotated[
    str | None,
    Help("The pixel values that are black and white. Default, above 8 bits: each image's own.", metavar="LOW,HIGH"),
]
Channels = Annotated[str | None, Help("Up to three channels of each image, counted from 1.", metavar="N,N,N")]


def chosen_decoding(options: Mapping[str, Any]) -> Decoding:
    """What --value-range and --channels ask for."""
    value_range = channels = None
    if (text := options.get("value_range")) is not None:
        try:
            low, high = map(float, text.split(","))
        except ValueError:
            low = high = math.nan
        if not 0 < high - low < math.inf:
            raise InputError(f"--value-range must be two numbers, the lower first, as in 0,4095, not {text}")
        value_range = low, high
    if (text := options.get("channels")) is not None:
        whole_numbers("channels", text, 1, 65535)
        if len(channels := tuple(map(int, text.split(",")))) > 3:
            raise InputError(f"--channels takes up to three channels, not {text}")
    return Decoding(value_range, channels)


def decoding_after(source: Source, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """A recipe's record of how the next stage decodes: as the stages behind `source` did, or as `options` ask."""
    asked, recipe = chosen_decoding(options), source.header.recipe
    before, last = Decoding.of(recipe), recipe.get("extract", recipe.get("propose", {}))
    decoding = Decoding(asked.value_range or before.value_range, asked.channels or before.channels, before.stretch)
    if decoding == before and ("decoding" in last or "extract" in recipe):
        return last.get("decoding")
    if decoding != before and recipe and last.get("method") not in ("grid", "whole", "table"):
        raise InputError(f"{source.path}: was made with another --value-range or --channels; make it again with these")
    return surveyed(source.catalog, decoding)


def with_decoding(settings: dict[str, Any], decoding: dict[str, Any] | None) -> dict[str, Any]:
    """A stage's settings with that record, which the backbone behind its segments shares."""
    tokens = {"tokens": with_decoding(settings["tokens"], decoding)} if "tokens" in settings else {}
    return settings | tokens | {"decoding": decoding} if decoding else settings


def surveyed(catalog: Catalog, decoding: Decoding) -> dict[str, Any]:
    """The record of `decoding`, which is refused if it does not suit the data set's channels."""
    as_before, faults = not decoding.is_chosen, []
    bags = [catalog.bags[i] for i in np.unique(np.linspace(0, len(catalog.bags) - 1, _SURVEYED).astype(int))]
    paths = [Path(catalog.root, image.path) for bag in bags for image in bag.images[:1]]
    for path in paths:
        try:
            picture = Picture.of(path, decoding)
            if not picture.is_everyday:
                pixels = picture.resized((32, 32))
                as_before = as_before and _is_as_before(picture, pixels)
        except ChannelError as error:
            faults.append(f"{path}: {error}")
        except UnreadableError:
            continue  # the stage lists it as skipped
    if 4 * len(faults) > len(paths):
        raise InputError(faults[0])
    return decoding.settings(as_before)


def _is_as_before(picture: Picture, pixels: np.ndarray) -> bool:
    try:
        before = Picture(picture.content, Decoding(stretch=False)).resized((32, 32))
    except UnreadableError:
        return False
    return bool(np.abs(np.atleast_3d(before).astype(int) - np.atleast_3d(pixels)).max() <= 1)
