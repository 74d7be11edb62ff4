import io
import struct
import zlib

import numpy as np
import pytest
from helpers import SHARED, needs_shared
from PIL import Image, ImageOps

from mmil.errors import UnreadableError
from mmil.images.pictures import Picture

RAMPS = np.dstack([*np.mgrid[:60, :80] * 3, np.full((60, 80), 90)]).astype(np.uint8)


def saved(image, format, **options):
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def pixels(content):
    picture = Picture(content)
    return picture.resized(picture.size).astype(int)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_orientation_is_applied(format, orientation):
    exif = Image.Exif()
    exif[274] = orientation
    content = saved(Image.fromarray(RAMPS), format, exif=exif)
    upright = ImageOps.exif_transpose(Image.open(io.BytesIO(content))).convert("RGB")
    assert Picture(content).size == upright.size == ((80, 60) if orientation < 5 else (60, 80))
    np.testing.assert_array_equal(pixels(content), np.asarray(upright))
    half = upright.reduce(2)
    assert np.abs(Picture(content).resized(half.size) - np.asarray(half).astype(int)).mean() < 2


def test_sixteen_bits_are_scaled():
    deep = Image.fromarray(np.array([[0, 257 * 100, 65535]], np.uint16))
    assert pixels(saved(deep, "PNG")).tolist() == pixels(saved(deep, "TIFF")).tolist() == [[0, 100, 255]]


def test_transparency_shows_white():
    image = Image.fromarray(np.array([[[0, 0, 0, 0], [200, 0, 0, 255]]], np.uint8))
    assert pixels(saved(image, "PNG")).tolist() == [[[255, 255, 255], [200, 0, 0]]]


def test_cmyk_gives_its_colours():
    assert np.abs(pixels(saved(Image.fromarray(RAMPS).convert("CMYK"), "JPEG", quality=95)) - RAMPS).mean() < 2


def test_a_huge_image_is_refused_from_its_head():
    content = saved(Image.new("L", (1, 1)), "PNG")
    head = b"IHDR" + struct.pack(">II", 17_000, 17_000) + content[24:29]
    with pytest.raises(UnreadableError, match="over the limit of 250 megapixels"):
        Picture(content[:12] + head + struct.pack(">I", zlib.crc32(head)) + content[33:])


@pytest.mark.parametrize(("keep", "cause"), [(0, "empty"), (2, "not an image"), (900, "truncated")])
def test_damaged_files_have_a_cause(keep, cause):
    with pytest.raises(UnreadableError, match=cause):
        pixels(saved(Image.fromarray(RAMPS), "JPEG", quality=100)[:keep])


@needs_shared
def test_every_odd_image_decodes():
    files = [path for path in SHARED.glob("odd_images/*/*") if path.suffix not in ("", ".README")]
    assert len(files) > 50
    for path in files:
        assert Picture(path.read_bytes()).resized((40, 30)).shape[:2] == (30, 40)
    turned = [Picture(path.read_bytes()).resized((60, 40)).astype(int) for path in SHARED.glob("odd_images/exif/*.jpg")]
    assert max(np.abs(other - turned[0]).mean() for other in turned) < 5
