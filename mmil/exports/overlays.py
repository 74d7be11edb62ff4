"""A JPEG of each image with its heat map, its objects' outlines, boxes and labels, and its bag's labels."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from mmil.exports.files import new_file
from mmil.exports.findings import Findings, ImageFindings
from mmil.geometry.boxes import rescale
from mmil.images.painting import Colour, class_colour, draw_mask, heated
from mmil.images.pictures import Picture
from mmil.stores.predictions import label_names

_LEAST_SIDE, _MOST_SIDE = 640, 1600


def write(findings: Findings, folder: Path) -> None:
    from matplotlib import get_data_path

    store, font_file = findings.store, Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf")  # it has most alphabets
    has_heat = "images/heat" in store.shapes() and not findings.options.get("no_heat")
    classes = findings.classes

    def write_one(found: ImageFindings, picture: Picture) -> None:
        side = findings.options.get("side") or min(max(*picture.size, _LEAST_SIDE), _MOST_SIDE)
        width, height = (max(1, round(each * side / max(picture.size))) for each in picture.size)
        image = Image.fromarray(picture.resized((width, height), Image.Resampling.BICUBIC)).convert("RGB")
        if has_heat and len(found.objects) and (heat := store.column("images/heat", found.bag)[found.position]).any():
            image = heated(image, heat / 255)
        font = ImageFont.truetype(font_file, max(9, side // 45))
        _draw_objects(image, found, classes if store.kind != "regions" else [], font)
        if caption := _caption(findings, found):
            _draw_text(image, (0, height), caption, (255, 255, 255), font)
        with new_file(folder, f"{found.image.path}.jpg") as file:
            image.save(file, "JPEG", quality=90, subsampling=0)

    findings.with_pictures(write_one)


def _caption(findings: Findings, found: ImageFindings) -> str:
    if not findings.of_predictions:
        return ""
    labels = label_names(findings.store.column("bags/predicted", found.bag)[0], findings.catalog)
    return "UNFAMILIAR: " * any(findings.mark(found.image.path).values()) + (", ".join(labels) or "nothing found")


def _draw_objects(image: Image.Image, found: ImageFindings, classes: list[str], font: ImageFont.FreeTypeFont) -> None:
    """The best is drawn last. Without `classes`, there are no labels."""
    objects, line = found.objects, max(1, round(max(image.size) / 500))
    boxes, rows = rescale(objects.boxes, found.image.size, image.size), range(len(objects))[::-1]
    for row in rows:
        colour = class_colour(objects.classes[row])
        draw_mask(image, objects.masks[row], boxes[row], colour, line)
        ImageDraw.Draw(image).rectangle(np.subtract(boxes[row], (0, 0, 1, 1)).tolist(), outline=colour, width=line)
    for row in rows if classes else ():
        c = objects.classes[row]
        _draw_text(image, boxes[row, :2].tolist(), f"{classes[c]} {objects.scores[row]:.2f}", class_colour(c), font)


def _draw_text(
    image: Image.Image, corner: tuple[int, int], text: str, background: Colour, font: ImageFont.FreeTypeFont
) -> None:
    """One line on a plate whose lower left is at `corner`, or as near as the image allows."""
    text, margin = " ".join(text.split()), round(font.size / 5)
    width, height = round(font.getlength(text)) + 2 * margin, sum(font.getmetrics())
    x, y = max(0, min(corner[0], image.width - width)), max(0, corner[1] - height)
    draw = ImageDraw.Draw(image)
    draw.rectangle((x, y, x + width - 1, y + height - 1), background)
    draw.text((x + margin, y), text, "black", font)
