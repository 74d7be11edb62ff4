"""Image files, decoded as a viewer shows them: upright, 8 bits, sRGB, on white."""

import io
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageCms, UnidentifiedImageError

from mmil.errors import UnreadableError

MAX_PIXELS = 250_000_000
MAX_BYTES = 1_000_000_000
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "JPEG2000", "AVIF", "HEIF")

pillow_heif.register_heif_opener(thumbnails=False, depth_images=False, aux_images=False, decode_threads=1)
Image.MAX_IMAGE_PIXELS = MAX_PIXELS
warnings.filterwarnings("ignore", module=r"PIL\.")  # damaged metadata, and sizes that are refused below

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
    try:
        if not path.is_file():
            raise UnreadableError("no such file")
        if path.stat().st_size > MAX_BYTES:
            raise UnreadableError(f"the file is over the limit of {MAX_BYTES // 10**9} GB")
        return path.read_bytes()
    except OSError as error:
        raise UnreadableError(error.strerror) from error


class Picture:
    """An image file's bytes. `size` is the upright width and height; pixels are decoded on request."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        with self._opened() as image:
            # Pillow turns TIFF by itself. Asking a PNG for EXIF that is not in its head would decode it.
            turned = image.format != "TIFF" and "exif" in image.info
            self._orientation = image.getexif().get(ExifTags.Base.Orientation) if turned else None
            self.size = self._either_way(image.size)

    def resized(self, size: tuple[int, int], resample: Image.Resampling = Image.Resampling.BILINEAR) -> np.ndarray:
        """uint8 pixels at `size`: (height, width) for a grey image, else (height, width, 3)."""
        return self.at_sizes((size, resample))[0]

    def at_sizes(self, *wanted: tuple[tuple[int, int], Image.Resampling]) -> list[np.ndarray]:
        """Several of `resized` from one decoding, as fine as the first needs."""
        with self._opened() as file:
            draft = file.draft(None, self._either_way(wanted[0][0]))  # JPEG decodes at down to an eighth for much less
            plain, arrays = _plain(file), []
            for size, resample in wanted:
                image = plain.resize(self._either_way(size), resample, draft[1] if draft else None, reducing_gap=3)
                image = _in_srgb(image, file.info.get("icc_profile"))
                upright = image.transpose(_UPRIGHT[self._orientation]) if self._orientation in _UPRIGHT else image
                arrays.append(np.asarray(upright))
            return arrays

    def require_pixels(self) -> None:
        """Decode as cheaply as may be, to find a damaged file that has a sound head."""
        self.resized((1, 1))

    def _either_way(self, size: tuple[int, int]) -> tuple[int, int]:
        """From a stored size to the upright one, or back."""
        return size[::-1] if self._orientation in (5, 6, 7, 8) else size

    @contextmanager
    def _opened(self) -> Iterator[Image.Image]:
        try:
            with Image.open(io.BytesIO(self.content), formats=FORMATS) as image:
                if image.width * image.height > MAX_PIXELS:
                    raise Image.DecompressionBombError
                yield image
        except UnidentifiedImageError as error:
            raise UnreadableError("not an image in a known format" if self.content else "the file is empty") from error
        except Image.DecompressionBombError as error:
            raise UnreadableError(f"over the limit of {MAX_PIXELS // 10**6} megapixels") from error
        except MemoryError:
            raise
        except Exception as error:  # each decoder has its own exceptions for a damaged file
            raise UnreadableError(f"damaged image: {' '.join(str(error).split())}") from error


def _plain(image: Image.Image) -> Image.Image:
    """In mode L, RGB or CMYK."""
    if image.mode.startswith(("I", "F")):
        values = np.nan_to_num(np.asarray(image, np.float32), posinf=0, neginf=0)
        low, high = min(values.min(), 0), max(values.max(), 1 if image.mode == "F" else 65535)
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
