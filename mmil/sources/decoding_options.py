"""--value-range, --channels and --frames: from the options, checked against the images, to a recipe's record."""

import math
from collections.abc import Mapping
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np

from mmil.data import splits
from mmil.data.catalog import Catalog
from mmil.errors import InputError, UnreadableError
from mmil.images.contrast import Brightness, ChannelError
from mmil.images.decoding import Decoding
from mmil.images.pictures import Picture
from mmil.messages import description_log
from mmil.options import Help, whole_numbers
from mmil.stores.contents import Source

_SURVEYED = 12  # images that stand for a data set
_COMPARED, _BY_CHANCE = 60, 0.002  # deep images by which classes' brightness is compared, and the test's level
_LEAST_CONTRAST = 1 / 8  # of a shared range, that a typical image should span
DECODING = ("value_range", "channels", "frames")

ValueRange = Annotated[
    str | None,
    Help(
        "The pixel values that are black and white. Default, above 8 bits: each image's own, unless `run` finds that "
        "the classes differ in brightness.",
        metavar="LOW,HIGH|each",
    ),
]
Channels = Annotated[str | None, Help("Up to three channels of each image, counted from 1.", metavar="N,N,N")]
Frames = Annotated[
    Literal["first", "middle", "mean", "max"] | None,
    Help("What to take of a stack or an animation: one frame, or each pixel's mean or greatest value."),
]


def chosen_decoding(options: Mapping[str, Any]) -> Decoding:
    """What the options ask for."""
    value_range = channels = None
    if (text := options.get("value_range")) not in (None, "each"):
        try:
            low, high = map(float, str(text).split(","))
        except ValueError:
            low = high = math.nan
        if not 0 < high - low < math.inf:
            raise InputError(f"--value-range must be two numbers, the lower first, as in 0,4095, not {text}")
        value_range = low, high
    if (text := options.get("channels")) is not None:
        whole_numbers("channels", text, 1, 65535)
        if len(channels := tuple(map(int, text.split(",")))) > 3:
            raise InputError(f"--channels takes up to three channels, not {text}")
    return Decoding(value_range, channels, frames=options.get("frames"))


def decoding_after(source: Source, options: Mapping[str, Any]) -> dict[str, Any] | None:
    """A recipe's record of how the next stage decodes: as the stages behind `source` did, or as `options` ask."""
    asked, recipe = chosen_decoding(options), source.header.recipe
    before, last = Decoding.of(recipe), recipe.get("extract", recipe.get("propose", {}))
    decoding = before._replace(**{name: getattr(asked, name) or getattr(before, name) for name in DECODING})
    if decoding == before and ("decoding" in last or "extract" in recipe):
        return last.get("decoding")
    if decoding != before and recipe and last.get("method") not in ("grid", "whole", "table"):
        raise InputError(
            f"{source.path}: was made with another --value-range or --channels, or --frames; make it again with these"
        )
    record = surveyed(source.catalog, decoding)
    if not decoding.value_range and (found := telling_range(source.catalog, source.catalog.labelled, options)):
        description_log.warning(
            f"{source.path}: its classes differ in brightness, which stretching each image by its own values hides; "
            f"--value-range={found} would keep that"
        )
    return record


def telling_range(catalog: Catalog, bags: np.ndarray, options: Mapping[str, Any]) -> str | None:
    """A --value-range for deep images, if none is given and the classes of these `bags` differ in brightness."""
    decoding = chosen_decoding(options)
    if options.get("value_range") or not any(_brightness(path, decoding) for path in _spread(catalog, _SURVEYED)):
        return None
    from scipy.stats import kruskal

    member, found = splits.strata(catalog.labels), {}
    order = splits.drawing_order(catalog, np.arange(len(bags)), np.random.default_rng(0))
    for bag in islice(splits.in_turns(order[(its & bags)[order]] for its in member.T), _COMPARED):
        if measured := _brightness(Path(catalog.root, catalog.bags[bag].images[0].path), decoding):
            found[bag] = measured
    black, median, white = np.reshape([*found.values()], (-1, 3)).T
    strata = np.unique(member[[*found]], axis=0, return_inverse=True)[1].ravel()
    if len(np.unique(strata)) < 2 or not (np.ptp(black) or np.ptp(white)):
        return None
    low, high = black.min(), white.max()
    # A difference in the extremes alone, as from a hot spot, is not worth the contrast of all the rest.
    levels = [median, black, white] if np.median(white - black) > _LEAST_CONTRAST * (high - low) else [median]
    tests = (kruskal(*(each[strata == stratum] for stratum in np.unique(strata))) for each in levels if np.ptp(each))
    if not any(test.pvalue < _BY_CHANCE for test in tests):
        return None
    step = 10 ** math.floor(math.log10((high - low) / 2))  # so that a few more images seldom change it
    return f"{step * math.floor(low / step):.10g},{step * math.ceil(high / step):.10g}"


def _brightness(path: Path, decoding: Decoding) -> Brightness | None:
    try:
        return Picture.of(path, decoding).brightness()
    except UnreadableError:
        return None


def _spread(catalog: Catalog, count: int) -> list[Path]:
    bags = [catalog.bags[i] for i in np.unique(np.linspace(0, len(catalog.bags) - 1, count).astype(int))]
    return [Path(catalog.root, image.path) for bag in bags for image in bag.images[:1]]


def with_decoding(settings: dict[str, Any], decoding: dict[str, Any] | None) -> dict[str, Any]:
    """A stage's settings with that record, which the backbone behind its segments shares."""
    tokens = {"tokens": with_decoding(settings["tokens"], decoding)} if "tokens" in settings else {}
    return settings | tokens | {"decoding": decoding} if decoding else settings


def surveyed(catalog: Catalog, decoding: Decoding) -> dict[str, Any]:
    """The record of `decoding`, which is refused if it does not suit the data set's channels and frames."""
    as_before, faults, paths = not decoding.is_chosen, [], _spread(catalog, _SURVEYED)
    for path in paths:
        try:
            picture = Picture.of(path, decoding)
            if not decoding.frames and len(paths) > 1 and (frames := picture.frames) > 1:
                faults.append(f"{path}: is a stack of {frames} frames; choose --frames first, middle, mean or max")
            elif not picture.is_everyday:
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
