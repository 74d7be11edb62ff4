"""A palette PNG for each image, at its full size: 0 for nothing, and c + 1 for class c."""

import json
from pathlib import Path

import numpy as np
from PIL import Image
from PIL.PngImagePlugin import PngInfo

from mmil.errors import InputError
from mmil.exports.files import new_file
from mmil.exports.findings import Findings, ImageFindings
from mmil.geometry.masks import stretch_mask
from mmil.images.painting import class_colour

_MOST_CLASSES = 255


def write(findings: Findings, folder: Path) -> None:
    if (classes := len(findings.classes)) > _MOST_CLASSES:
        raise InputError(f"{findings.store.path}: has {classes} classes, but a palette holds {_MOST_CLASSES}; use coco")
    # A full palette keeps the file at 8 bits, which some readers take for granted.
    palette = [0, 0, 0, *(value for c in range(_MOST_CLASSES) for value in class_colour(c))]

    def write_one(found: ImageFindings) -> None:
        pixels, objects = np.zeros(found.image.size[::-1], np.uint8), found.objects
        for row in reversed(range(len(objects))):  # the best comes last, and wins
            x0, y0, x1, y1 = box = objects.boxes[row]
            pixels[y0:y1, x0:x1][stretch_mask(objects.masks[row], box)] = objects.classes[row] + 1
        image = Image.fromarray(pixels)
        image.putpalette(palette)
        notes = PngInfo()
        for name, value in findings.mark(found.image.path).items():
            notes.add_text(name, json.dumps(value))
        with new_file(folder, f"{found.image.path}.png") as file:
            image.save(file, "PNG", pnginfo=notes)

    findings.for_each(write_one)
