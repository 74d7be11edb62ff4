"""Small pictures for the page: photographs, heat maps and cut-out patches, as JPEG data addresses."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from mmil.geometry.boxes import Size, rescale, working_size
from mmil.images.painting import heated
from mmil.images.pictures import Picture
from mmil.objects.heat import heat_maps

_CANVAS = 64


class Photo(NamedTuple):
    """`boxes` are left, top, width and height in per cent: the page draws them, so they stay sharp."""

    address: str
    size: Size
    boxes: list[list[float]]
    title: str = ""
    note: str = ""
    tags: Sequence[str] = ()


def data_address(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _jpeg(image: Image.Image) -> str:
    file = io.BytesIO()
    image.save(file, "JPEG", quality=72, optimize=True)
    return data_address(file.getvalue(), "image/jpeg")


def _shrunk(picture: Picture, side: int) -> Image.Image:
    return Image.fromarray(picture.resized(working_size(picture.size, side, 1))).convert("RGB")


def thumbnail(picture: Picture, side: int) -> str:
    return _jpeg(Image.fromarray(picture.resized(working_size(picture.size, side, 1))))


def photo(
    picture: Picture,
    side: int,
    boxes: np.ndarray,
    evidence: tuple[np.ndarray, np.ndarray] | None = None,
) -> Photo:
    """`evidence` is regions and their scores, to show as a glow."""
    image = _shrunk(picture, side)
    if evidence:
        heat = heat_maps(evidence[0], evidence[1][:, None], picture.size, _CANVAS).reshape(_CANVAS, _CANVAS)
        image = heated(image, heat / max(heat.max(), 1e-9))
    corners = 100 * boxes.reshape(-1, 4) / np.tile(picture.size, 2)
    return Photo(
        _jpeg(image), image.size, np.hstack([corners[:, :2], corners[:, 2:] - corners[:, :2]]).round(1).tolist()
    )


def cut_out(picture: Picture, box: np.ndarray, side: int) -> Image.Image:
    """The box at about `side` pixels, in its own shape."""
    image = _shrunk(picture, min(2000, 1 + int(side * max(picture.size) / max(box[2:] - box[:2]))))
    return image.crop(rescale(box[None], picture.size, image.size)[0].tolist())


def patch(picture: Picture, box: np.ndarray, side: int) -> Photo:
    image = cut_out(picture, box, side)
    return Photo(_jpeg(image), image.size, [])


def strip(patches: Sequence[Image.Image], side: int, places: int) -> str:
    """Patches side by side in one picture, which is much smaller than one picture each."""
    row = Image.new("RGB", (places * (side + 2) - 2, side), "white")
    for i, each in enumerate(patches):
        row.paste(each.resize((side, side), Image.Resampling.BICUBIC), (i * (side + 2), 0))
    return _jpeg(row)
