"""Read the values that Pillow would cut to 8 bits, to one page, or not read at all."""

import io
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import reduce
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageSequence

from mmil.errors import UnreadableError
from mmil.images.contrast import Raster
from mmil.images.decoding import Decoding
from mmil.images.formats import open_image

TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_ANIMATION_STARTS = (b"GIF8", b"\x89PNG", b"RIFF")
MAX_VALUE_BYTES = 4 * 10**9


class RasterFile(NamedTuple):
    """What a file's head says, and the way to its values."""

    size: tuple[int, int]
    orientation: int | None
    profile: bytes | None
    read: Callable[[], Raster]


def from_array(values: np.ndarray) -> Raster:
    """(height, width), or with channels on the last axis; on the first if that is the only short one."""
    if values.ndim not in (2, 3) or not values.size or values.dtype.kind not in "buif":
        raise UnreadableError(f"an array of {values.dtype} with shape {values.shape} is not an image")
    if values.ndim == 3 and values.shape[2] > 4 and values.shape[0] < min(values.shape[1:]):
        values = np.moveaxis(values, 0, 2)
    values = np.atleast_3d(values * np.uint8(255) if values.dtype == bool else values)
    return Raster(values, colour=values.shape[2] in (3, 4), alpha=None if values.shape[2] == 4 else False)


def from_pillow(image: Image.Image) -> Raster:
    if not image.mode.startswith(("I", "F")):
        grey = image.mode in ("1", "L", "LA")
        image = image.convert(("L" if grey else "RGB") + "A" * image.has_transparency_data)
    return from_array(np.asarray(image))._replace(alpha=image.mode.endswith("A"))


def is_deep(image: Image.Image, content: bytes) -> bool:
    """Whether a PNG, PNM or JPEG 2000 file has more than 8 bits. Pillow's mode tells that only of grey ones."""
    match image.format:
        case "PNG":
            return content[24] == 16
        case "PPM" if image.mode == "RGB":
            arguments = image.tile[0].args  # type: ignore[attr-defined]
            return isinstance(arguments, tuple) and arguments[-1] > 255
        case "JPEG2000":
            return content[content.index(b"\xff\x4f\xff\x51") + 42] & 0x7F >= 8
    return image.mode.startswith(("I", "F"))


def from_deep_file(content: bytes, transparent: object) -> Raster:
    """`transparent` is the grey value that a PNG may mark as such."""
    import cv2

    values = cv2.imdecode(np.frombuffer(content, np.uint8), cv2.IMREAD_UNCHANGED)
    if values is None:
        raise UnreadableError("damaged image: its pixels cannot be decoded")
    if values.ndim == 2 and isinstance(transparent, int):
        opacity = (values != transparent) * np.uint16(65535)
        return Raster(np.dstack([values, opacity]), alpha=True, no_data=transparent)
    if values.ndim == 2:
        return from_array(values)
    return Raster(values[..., [2, 1, 0, 3][: values.shape[2]]], colour=True, alpha=values.shape[2] == 4)


def from_frames(image: Image.Image, how: str) -> Raster:
    """One picture of all the frames of an animation, or of a stack with a palette."""
    each = (np.asarray(frame.convert("RGB")) for frame in ImageSequence.Iterator(image))
    return from_array(_joined(each, getattr(image, "n_frames", 1), how))


def _joined(frames: Iterable[np.ndarray], count: int, how: str | None) -> np.ndarray:
    """As --frames says, in the frames' own type."""
    if how == "max":
        return np.asarray(reduce(np.fmax, frames))
    first = next(islice(frames := iter(frames), count // 2 if how == "middle" else 0, None))
    if how != "mean":
        return first
    mean = sum(frames, first.astype(np.float64)) / count
    return np.asarray(mean if first.dtype.kind == "f" else np.rint(mean), first.dtype)


def frame_count(content: bytes) -> int:
    """Of a TIFF or an animation. A second picture in a photo's file is only its preview."""
    if content.startswith(TIFF_STARTS):
        return _layout(content, False)[2]
    return getattr(open_image(content), "n_frames", 1) if content.startswith(_ANIMATION_STARTS) else 1


def _layout(content: bytes, pages_are_frames: bool) -> tuple[Any, str, int]:
    """A TIFF's series, the axes of one frame, and the number of frames."""
    import tifffile

    series: Any = tifffile.TiffFile(io.BytesIO(content)).series[0]
    # Q is an array's unnamed axis. I is a run of pages: frames of a scan or film if they have 8 bits.
    page = series.keyframe
    channels = (
        "CS" if page.samplesperpixel > 1 or pages_are_frames else "CQ" if page.dtype in (np.uint8, bool) else "CQI"
    )
    axes = "".join(axis for axis in series.axes if axis in "YX" + channels)
    return series, axes, math.prod(n for axis, n in zip(series.axes, series.shape, strict=True) if axis not in axes)


def tiff_raster(content: bytes, decoding: Decoding) -> RasterFile | None:
    """None for the everyday kinds, which Pillow reads whole: one page of 8-bit grey or colour, a palette, CMYK."""
    import tifffile

    series, axes, frames = _layout(content, bool(decoding.frames and not decoding.channels))
    page, kind = series.keyframe, tifffile.PHOTOMETRIC
    channels = math.prod(series.shape) // (frames * page.imagewidth * page.imagelength)
    colour = page.photometric == kind.RGB
    everyday = page.dtype in (np.uint8, bool) and channels == page.samplesperpixel == (3 if colour else 1)
    if (everyday and not (frames > 1 and decoding.joins_frames)) or not (
        colour or page.photometric in (kind.MINISBLACK, kind.MINISWHITE)
    ):
        return None

    def read() -> Raster:
        if series.nbytes > MAX_VALUE_BYTES:
            raise UnreadableError(f"its values are over the limit of {MAX_VALUE_BYTES // 10**9} GB")
        whole = series.asarray(maxworkers=1)
        whole = whole.transpose(np.argsort([axis in axes for axis in series.axes], kind="stable"))
        values = _joined((whole[at] for at in np.ndindex(whole.shape[: -len(axes)])), frames, decoding.frames)
        values = np.moveaxis(values, (axes.index("Y"), axes.index("X")), (0, 1))
        no_data = None
        with suppress(KeyError, ValueError):
            no_data = float(page.tags["GDAL_NODATA"].value)
        tagged = channels == (4 if colour else 2) and any(page.extrasamples)
        values = values.reshape(*values.shape[:2], channels)
        return Raster(values, colour, None if tagged else False, no_data, page.photometric == kind.MINISWHITE)

    size = page.imagewidth, page.imagelength
    return RasterFile(size, page.tags.valueof("Orientation"), page.iccprofile, read)
