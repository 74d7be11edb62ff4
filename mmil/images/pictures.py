"""Images, decoded as a viewer shows them: upright, 8 bits, sRGB, on white."""

import io
import os
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageCms

from mmil.errors import UnreadableError
from mmil.images import formats, rasters
from mmil.images.contrast import Brightness, brightness, eight_bits
from mmil.images.decoding import Decoding
from mmil.images.rasters import RasterFile

MAX_BYTES = 1_000_000_000

ImageLike = str | os.PathLike[str] | bytes | Image.Image | np.ndarray
Resizing = tuple[tuple[int, int], Image.Resampling]

_Box = tuple[float, float, float, float]
_AUTOMATIC = Decoding()
_TURN = Image.Transpose
_UPRIGHT = dict(
    enumerate(
        (
            *(_TURN.FLIP_LEFT_RIGHT, _TURN.ROTATE_180, _TURN.FLIP_TOP_BOTTOM),
            *(_TURN.TRANSPOSE, _TURN.ROTATE_270, _TURN.TRANSVERSE, _TURN.ROTATE_90),
        ),
        start=2,
    )
)


def read_file(path: Path) -> bytes:
    """An image file's bytes. One that is absent or too large is an UnreadableError."""
    try:
        if not path.is_file():
            raise UnreadableError("no such file")
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableError(f"the file is over the limit of {MAX_BYTES // 10**9} GB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(error.strerror) from error


class Picture:
    """An image, from a file's bytes or from memory. `size` is its upright width and height.

    Pixels are decoded on request. All failures are UnreadableError.
    """

    def __init__(self, content: bytes | Image.Image | np.ndarray, decoding: Decoding = _AUTOMATIC) -> None:
        self.content: Any = content  # as it was given
        self._content, self._decoding = content, decoding
        self._resized: Image.Image | None = None
        self._unloaded: list[Image.Image] = []  # opened already: parsing a header again would hold the GIL
        with formats.decoder_errors():
            self._raster = self._as_raster()
            if self._raster:
                size, self._orientation = self._raster.size, self._raster.orientation
            else:
                self._unloaded.append(image := self._opened())
                size, self._orientation = image.size, _orientation(image)
                self._raster = self._deep(image)
        formats.require_within_limit(size)
        self.size = self._either_way(size)

    @classmethod
    def of(cls, image: ImageLike, decoding: Decoding = _AUTOMATIC) -> Picture:
        """From a path, a file's bytes, a PIL image, or an array of (height, width) or (height, width, channels)."""
        if isinstance(image, str | os.PathLike):
            return cls(read_file(Path(image)), decoding)
        return cls(image if isinstance(image, bytes | Image.Image) else np.asarray(image), decoding)

    @property
    def is_everyday(self) -> bool:
        """Whether it is 8-bit grey or colour, and taken as it is."""
        return self._raster is None

    @property
    def frames(self) -> int:
        """How many frames, time points or depths its file holds."""
        with suppress(UnreadableError), formats.decoder_errors():  # damage beyond the first frame does no harm
            return rasters.frame_count(self.content) if isinstance(self.content, bytes) else 1
        return 1

    def brightness(self) -> Brightness | None:
        """How its values are stretched; None if they are taken as they are."""
        with formats.decoder_errors():
            return brightness(self._raster.read(), self._decoding) if self._raster else None

    def resized(self, size: tuple[int, int], resample: Image.Resampling = Image.Resampling.BILINEAR) -> np.ndarray:
        """uint8 pixels at `size`: (height, width) for a grey image, else (height, width, 3)."""
        return self.at_sizes((size, resample))[0]

    def at_sizes(self, *wanted: Resizing) -> list[np.ndarray]:
        """Several of `resized` from one decoding, as fine as the first needs."""
        with formats.decoder_errors():
            plain, box, profile = self._decoded(self._either_way(wanted[0][0]))
            images = []
            for size, resample in wanted:
                image = _in_srgb(plain.resize(self._either_way(size), resample, box, reducing_gap=3), profile)
                images.append(image.transpose(_UPRIGHT[self._orientation]) if self._orientation in _UPRIGHT else image)
        self._resized = max(images, key=lambda image: min(image.size))
        return [np.asarray(image) for image in images]

    def preview(self, size: tuple[int, int]) -> np.ndarray:
        """As `resized` to within a grey level or two, but from the last decoding where that was fine enough."""
        last = self._resized
        if last and all(has >= min(2 * side, full) for has, side, full in zip(last.size, size, self.size, strict=True)):
            return np.asarray(last.resize(size, Image.Resampling.BILINEAR, reducing_gap=3))
        return self.resized(size)

    def _either_way(self, size: tuple[int, int]) -> tuple[int, int]:
        """From a stored size to the upright one, or back."""
        return size[::-1] if self._orientation in (5, 6, 7, 8) else size

    def _as_raster(self) -> RasterFile | None:
        """For arrays and TIFFs that Pillow cannot hold."""
        content = self._content
        if isinstance(content, np.ndarray):
            raster = rasters.from_array(content)
            if content.ndim == 2 and (content.dtype == np.uint8 or not self._decoding.stretch):
                self._content = Image.fromarray(content if content.dtype != np.int64 else content.astype(np.int32))
            elif raster.values.dtype == np.uint8 and raster.values.shape[2] == 3:
                self._content = Image.fromarray(raster.values)
            else:
                return RasterFile((raster.values.shape[1], raster.values.shape[0]), None, None, lambda: raster)
        elif isinstance(content, bytes) and content.startswith(rasters.TIFF_STARTS) and self._decoding.stretch:
            return rasters.tiff_raster(content, self._decoding)
        return None

    def _deep(self, image: Image.Image) -> RasterFile | None:
        """For the other images whose values must be mapped to 8 bits."""
        content, head = self._content, (image.size, self._orientation, image.info.get("icc_profile"))
        if not self._decoding.stretch:
            return None
        if self._decoding.joins_frames and self.frames > 1:
            return RasterFile(*head, lambda: rasters.from_frames(self._opened(), str(self._decoding.frames)))
        if isinstance(content, bytes) and rasters.is_deep(image, content):
            return RasterFile(*head, lambda: rasters.from_deep_file(content, image.info.get("transparency")))
        if self._decoding.is_chosen or image.mode.startswith(("I", "F")):
            return RasterFile(*head, lambda: rasters.from_pillow(self._loaded(None)[0]))
        return None

    def _opened(self) -> Image.Image:
        assert not isinstance(self._content, np.ndarray)
        return formats.open_image(self._content) if isinstance(self._content, bytes) else self._content

    def _loaded(self, size: tuple[int, int] | None) -> tuple[Image.Image, _Box | None]:
        """The pixels, and the part of them that is the image. A JPEG decodes at down to an eighth for much less."""
        image = self._unloaded.pop() if self._unloaded else self._opened()
        draft = image.draft(None, size) if size and isinstance(self._content, bytes) else None
        try:
            formats.load(image)
        except OSError:
            if not isinstance(self._content, bytes) or not (mended := formats.mended_jpeg(self._content)):
                raise
            self._content = mended
            return self._loaded(size)
        return image, draft[1] if draft else None

    def _decoded(self, size: tuple[int, int]) -> tuple[Image.Image, _Box | None, bytes | None]:
        if self._raster:
            profile = None if self._decoding.channels else self._raster.profile
            return Image.fromarray(eight_bits(self._raster.read(), self._decoding)), None, profile
        image, box = self._loaded(size)
        return _plain(image), box, image.info.get("icc_profile")


def _orientation(image: Image.Image) -> int | None:
    """Pillow turns TIFF by itself. Asking a PNG for EXIF that is not in its head would decode it."""
    return image.getexif().get(ExifTags.Base.Orientation) if image.format != "TIFF" and "exif" in image.info else None


def _plain(image: Image.Image) -> Image.Image:
    """In mode L, RGB or CMYK."""
    if image.mode.startswith(("I", "F")):  # only for a recipe that records no decoding
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        low, high = values.min(initial=0), values.max(initial=1 if image.mode == "F" else 65535)
        grey = np.round((values - low) * (255 / (high - low))).astype(np.uint8)
        grey[values == image.info.get("transparency", np.nan)] = 255
        return Image.fromarray(grey)
    if image.has_transparency_data:
        return Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA")).convert("RGB")
    return image if image.mode in ("L", "RGB", "CMYK") else image.convert("L" if image.mode == "1" else "RGB")


def _in_srgb(image: Image.Image, profile: bytes | None) -> Image.Image:
    if image.mode == "L":
        return image
    transform = _transform(profile, image.mode) if profile else None
    return transform.apply(image) if transform else image.convert("RGB")


@lru_cache(maxsize=32)
def _transform(profile: bytes, mode: str) -> ImageCms.ImageCmsTransform | None:
    with suppress(ImageCms.PyCMSError, OSError):  # viewers too ignore a profile that is broken or for another mode
        source = ImageCms.ImageCmsProfile(io.BytesIO(profile))
        if "sRGB" not in ImageCms.getProfileDescription(source):
            return ImageCms.buildTransform(source, ImageCms.createProfile("sRGB"), mode, "RGB")
    return None
