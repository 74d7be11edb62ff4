"""Open an image file with Pillow, by mmil's limits and without changing Pillow's own settings."""

import io
import re
import struct
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module

from PIL import Image

from mmil.errors import UnreadableError

MAX_PIXELS = 250_000_000
_PLUGINS = {name.upper(): name for name in ("Jpeg", "Png", "WebP", "Gif", "Bmp", "Tiff", "Ppm", "Avif")}
_PLUGINS["JPEG2000"] = "Jpeg2K"
_END_OF_JPEG = b"\xff\xd9"
_lifting = threading.Lock()


def open_image(content: bytes) -> Image.Image:
    """As `Image.open`, which would apply the process's own pixel limit and try every plug-in that it has."""
    for name, plugin in _PLUGINS.items():
        import_module(f"PIL.{plugin}ImagePlugin")
        factory, accepts = Image.OPEN[name]
        if accepts and accepts(content[:16]) is True:
            with suppress(SyntaxError, IndexError, TypeError, struct.error):  # a plug-in's ways to decline a file
                try:
                    return factory(io.BytesIO(content), "")
                except Image.DecompressionBombError, Image.DecompressionBombWarning:  # Pillow 13 checks a TIFF here
                    with _lifting, _own_limit():
                        return factory(io.BytesIO(content), "")
    if content[4:8] == b"ftyp":
        from pillow_heif import HeifImageFile

        with suppress(SyntaxError):
            return HeifImageFile(io.BytesIO(content))
    raise UnreadableError(_what_else(content))


def _what_else(content: bytes) -> str:
    if content[4:8] in (b"ftyp", b"moov", b"mdat") or content[8:12] == b"AVI " or content[:4] == b"\x1aE\xdf\xa3":
        still = content[8:11] in (b"hei", b"mif", b"avi")
        return "damaged image: its head cannot be read" if still else "a video; save its frames as images"
    return "not an image in a known format" if content else "the file is empty"


def require_within_limit(size: tuple[int, int]) -> None:
    if size[0] * size[1] > MAX_PIXELS:
        raise UnreadableError(f"over the limit of {MAX_PIXELS // 10**6} megapixels")


@contextmanager
def _own_limit() -> Iterator[None]:
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, MAX_PIXELS
    try:
        yield
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def load(image: Image.Image) -> None:
    """Decode the pixels. Pillow checks a TIFF's size again here, so its limit is lifted while a huge one loads."""
    with _lifting:
        if image.format == "TIFF" and image.width * image.height > (Image.MAX_IMAGE_PIXELS or MAX_PIXELS):
            with _own_limit():
                image.load()
    image.load()


def mended_jpeg(content: bytes) -> bytes | None:
    """A JPEG that lacks only its last bytes, with its end marker put back. None if more is missing."""
    if not content.startswith(b"\xff\xd8") or content.endswith(_END_OF_JPEG):
        return None
    image = open_image(content)
    if image.info.get("progressive"):  # each channel's last scan must have begun: one that ends at 63, unshifted
        finished = set(re.findall(rb"(?s)\xff\xda\x00\x08\x01(.).[^\x00]\x3f[\x00\x10]", content))
        return content + _END_OF_JPEG if len(finished) == len(image.getbands()) else None
    try:  # these zeros decode as about a thirtieth of the image, so they suffice only if no more is missing
        padded = open_image(content + bytes(64 + image.width * image.height // 50))
        padded.draft(None, (1, 1))
        padded.load()
    except OSError:
        return None
    return content + _END_OF_JPEG


@contextmanager
def decoder_errors() -> Iterator[None]:
    """Turn whatever a decoder raises for a damaged file into an UnreadableError."""
    try:
        yield
    except MemoryError, UnreadableError:
        raise
    except Image.DecompressionBombError as error:
        raise UnreadableError("over Pillow's limit of pixels for its format") from error
    except Exception as error:
        raise UnreadableError(f"damaged image: {' '.join(str(error).split())}") from error
