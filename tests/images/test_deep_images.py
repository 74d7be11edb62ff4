"""Images with more than 8 bits or three channels, in memory, or cut short."""

import io
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest
import skimage.data
import tifffile
from PIL import Image

from mmil.errors import UnreadableError
from mmil.images.decoding import Decoding
from mmil.images.pictures import Picture

CAT = np.asarray(Image.fromarray(skimage.data.chelsea()).reduce(3))
GREY = CAT[..., 1]
NOISE = np.random.default_rng(0).integers(0, 60, GREY.shape, np.uint8)


def tiff(values, **options):
    file = io.BytesIO()
    tifffile.imwrite(file, values, **({"photometric": "rgb"} if values.shape[2:] == (3,) else {}) | options)
    return file.getvalue()


def encoded(suffix, values):
    return cv2.imencode(suffix, values[..., ::-1] if values.ndim == 3 else values)[1].tobytes()


def pixels(image, **decoding):
    picture = Picture.of(image, Decoding(**decoding))
    return picture.resized(picture.size).astype(int)


def stretched(values):
    return (values - float(values.min())) * 255 / np.ptp(values)


@pytest.mark.parametrize("photo", [GREY, CAT], ids=["grey", "colour"])
@pytest.mark.parametrize(
    "write",
    [
        lambda x: encoded(".png", (800 + 2 * x).astype(np.uint16)),
        lambda x: encoded(".pnm", (800 + 2 * x).astype(np.uint16)),
        lambda x: encoded(".jp2", (800 + 2 * x).astype(np.uint16)),
        lambda x: tiff((29320 + x).astype(np.uint16), compression="lzw"),
        lambda x: tiff((x - 1000).astype(np.int16), byteorder=">"),
        lambda x: tiff((x + 2e9).astype(np.uint32)),
        lambda x: tiff((x * 1e-9).astype(np.float32), compression="zlib", predictor=True),
        lambda x: 300 + x / 100,
    ],
)
def test_a_narrow_range_is_stretched_and_colours_keep_their_balance(photo, write):
    assert np.abs(pixels(write(photo.astype(float))) - stretched(photo)).mean() < 2


@pytest.mark.parametrize(("white", "dtype"), [(4095, np.uint16), (65535, np.uint16), (1, np.float32)])
def test_values_that_fill_a_bit_depth_equal_their_8_bit_copy(white, dtype):
    np.testing.assert_array_equal(pixels(tiff((CAT / 255 * white).astype(dtype))), CAT)


@pytest.mark.parametrize("fill", [np.nan, np.inf, -9999, 0, 65535, -3.4e38, "tagged"])
def test_borders_without_data_and_hot_pixels_change_nothing_else(fill):
    values = 800 + GREY.astype(np.float32)
    expected = pixels(tiff(values[:, 90:]))
    values[:, :90], values[50, 100], values[70, 120] = 760 if fill == "tagged" else fill, 40000, 3
    found = pixels(tiff(values, extratags=[(42113, "s", 0, "760")] if fill == "tagged" else []))
    assert (np.abs(found[:, 90:] - expected) > 1).sum() == 2


def test_a_small_bright_object_is_not_taken_for_a_hot_pixel():
    y, x = np.mgrid[:100, :151]
    found = pixels(tiff((500.0 + NOISE + 3000 * np.exp(-((x - 70) ** 2 + (y - 50) ** 2) / 8)).astype(np.uint16)))
    assert found[50, 70] > 180
    assert found[:30].max() < 50


def test_a_fixed_range_holds_at_any_depth():
    for values in (np.array([[0, 100, 120, 250]], dtype) for dtype in (np.uint8, np.uint16)):
        assert pixels(encoded(".png", values), value_range=(100, 200)).tolist() == [[0, 0, 51, 255]]


def test_a_recipe_that_records_no_decoding_keeps_its_pixels():
    picture = Picture(encoded(".png", np.array([[0, 4095]], np.uint16)), Decoding.of({"extract": {}}))
    assert picture.resized((2, 1)).tolist() == [[0, 16]]


@pytest.mark.parametrize(
    "options",
    [
        {"imagej": True, "metadata": {"axes": "CYX"}},
        {"ome": True, "photometric": "minisblack", "metadata": {"axes": "CYX"}},
        {"photometric": "minisblack"},
        {"photometric": "minisblack", "planarconfig": "separate"},
    ],
)
def test_the_channels_of_a_stack_are_all_read(options):
    np.testing.assert_array_equal(pixels(tiff(np.moveaxis(CAT, 2, 0), **options)), CAT)
    faint = pixels(tiff(np.stack([NOISE * np.uint16(1000), GREY + np.uint16(100)]), **options))
    assert np.abs(faint[..., 1] - stretched(GREY)).max() <= 1
    assert not faint[..., 2].any()


@pytest.mark.parametrize("options", [{}, {"extrasamples": [0]}])
def test_a_fourth_band_must_be_picked_or_left(options):
    content = tiff(np.dstack([CAT, NOISE]), photometric="rgb", **options)
    with pytest.raises(UnreadableError, match=r"has 4 channels.*--channels"):
        pixels(content)
    np.testing.assert_array_equal(pixels(content, channels=(4, 1, 2)), np.dstack([NOISE, CAT[..., :2]]))
    with pytest.raises(UnreadableError, match="asks for channel 5, but the image has 4"):
        pixels(content, channels=(5,))


def animation(format, frames):
    first, *others = map(Image.fromarray, frames)
    first.save(file := io.BytesIO(), format, save_all=True, append_images=others)
    return file.getvalue()


@pytest.mark.parametrize(
    "write",
    [
        lambda x: tiff(x, imagej=True, metadata={"axes": "TYX"}),
        lambda x: tiff(x.astype(np.uint16), ome=True, photometric="minisblack", metadata={"axes": "ZYX"}),
        lambda x: tiff(x.astype(np.float32), photometric="minisblack"),
        lambda x: tiff(np.stack([x] * 3, axis=3), photometric="rgb"),
        lambda x: animation("TIFF", x),
        lambda x: animation("GIF", x),
        lambda x: animation("PNG", x),
    ],
)
def test_each_way_to_take_a_stack(write):
    stack = np.array([[[0, 30]], [[90, 60]], [[30, 0]]], np.uint8).repeat(5, axis=1)
    for how, expected in (("first", [0, 30]), ("middle", [90, 60]), ("mean", [40, 30]), ("max", [90, 60])):
        assert np.atleast_3d(pixels(write(stack), value_range=(0, 255), frames=how))[0, :, 0].tolist() == expected


def test_real_opacity_shows_white():
    alpha = np.full_like(GREY, 255)
    alpha[:80] = 0
    for image in (tiff(np.dstack([CAT, alpha]), photometric="rgb"), np.dstack([CAT, alpha])):
        np.testing.assert_array_equal(pixels(image), np.where(alpha[..., None], CAT, 255))


def test_a_deep_tiff_is_turned_upright():
    turned = tiff(CAT * np.uint16(257), extratags=[(274, "H", 1, 6)])
    np.testing.assert_array_equal(pixels(turned), np.rot90(CAT, -1))


def test_images_in_memory_equal_their_files():
    Image.fromarray(CAT).save("cat.png")
    expected = Picture(Path("cat.png").read_bytes()).resized((40, 30))
    with Image.open("cat.png") as opened:
        for image in ("cat.png", Path("cat.png"), opened, CAT, CAT / 255, np.moveaxis(CAT, 2, 0)):
            np.testing.assert_array_equal(Picture.of(image).resized((40, 30)), expected)
    with pytest.raises(UnreadableError, match=r"shape \(2, 100, 151, 3\) is not an image"):
        Picture.of(np.stack([CAT, CAT]))


@pytest.mark.parametrize("options", [{}, {"optimize": True}, {"progressive": True}, {"quality": 98}])
def test_a_jpeg_may_lack_its_last_bytes_but_not_its_half(options):
    Image.fromarray(CAT).save("cat.jpg", **options)
    content = Path("cat.jpg").read_bytes()
    np.testing.assert_array_equal(pixels(content[:-2]), pixels(content))
    assert np.abs(pixels(content[:-20]) - pixels(content)).mean() < 1
    with pytest.raises(UnreadableError, match="truncated"):
        pixels(content[: len(content) // 2])


def test_a_video_is_called_a_video():
    with pytest.raises(UnreadableError, match="a video"):
        Picture(b"\0\0\0\x18ftypmp42" + bytes(100))


def test_a_preview_decodes_nothing_again(monkeypatch):
    picture = Picture(encoded(".png", CAT))
    fresh = picture.preview((16, 16)).astype(int)
    picture.resized((224, 224))
    monkeypatch.delattr(Picture, "_decoded")
    assert np.abs(picture.preview((16, 16)) - fresh).max() <= 3


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", [".png", ".tif"])
def test_pillows_own_limit_is_neither_applied_nor_changed(monkeypatch, suffix):
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    np.testing.assert_array_equal(pixels(encoded(suffix, CAT)), CAT)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_importing_leaves_the_process_alone():
    state = "(Image.MAX_IMAGE_PIXELS, list(warnings.filters), list(Image.OPEN))"
    code = (
        f"import numpy, warnings; from PIL import Image; a = {state}; import mmil.images.pictures; assert a == {state}"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_deep_pngs_transparent_grey_shows_white():
    Image.fromarray(np.array([[7, 900, 1000]], np.uint16)).save("a.png", transparency=7)
    assert pixels("a.png").tolist() == [[255, 0, 255]]
