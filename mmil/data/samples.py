"""The demo's pictures: up to three things of one kind on a cluttered background, and a few wrong labels.

They are cut from sample photographs that scikit-image ships, all CC0 or in the public domain.
"""

import json
import os
from collections.abc import Iterator
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

Box = tuple[int, int, int, int]

WIDTH, HEIGHT = 320, 240
EMPTY = "empty"
MISLABELLED_ONE_IN = 40

# The photograph, and the box around the thing in it.
THINGS = {
    "astronaut": ("astronaut.png", (130, 20, 320, 210)),
    "cat": ("chelsea.png", (100, 20, 380, 300)),
    "coffee": ("coffee.png", (130, 10, 450, 330)),
    "photographer": ("camera.png", (140, 50, 340, 250)),
    "rocket": ("rocket.jpg", (242, 110, 402, 270)),
}
BACKGROUNDS = ("brick.png", "grass.png", "gravel.png", "ihc.png", "moon.png", "hubble_deep_field.jpg")


class Sample(NamedTuple):
    picture: Image.Image
    shows: str  # a thing, or EMPTY
    label: str  # differs from `shows` where the picture is mislabelled
    boxes: list[Box]  # each thing is the disc within its box


def sample_pictures(per_class: int, seed: int) -> Iterator[Sample]:
    """So many pictures of each thing, and as many with none. A few of those with a thing are labelled as another."""
    backgrounds = [_photograph(name) for name in BACKGROUNDS]
    things = {name: _photograph(file).crop(box) for name, (file, box) in THINGS.items()}
    for kind, shows in enumerate((*things, EMPTY)):
        for number in range(1, per_class + 1):
            rng = np.random.default_rng([seed, kind, number])
            picture = _view(backgrounds[rng.integers(len(backgrounds))], rng)
            places = _places(rng)
            boxes = places[: rng.integers(1, len(places))] if shows in things else []
            for box in places[len(boxes) :]:  # clutter, so that being pasted is no clue
                _paste(picture, _view(backgrounds[rng.integers(len(backgrounds))], rng), box, rng)
            for box in boxes:
                _paste(picture, things[shows], box, rng)
            wrong = shows in things and number % MISLABELLED_ONE_IN == 0
            label = str(rng.choice([name for name in things if name != shows])) if wrong else shows
            yield Sample(picture, shows, label, boxes)


def write_samples(folder: Path, truth: Path, per_class: int) -> int:
    """Write class folders, and the things' true outlines as a COCO file. Returns how many are in the wrong folder."""
    images, annotations, mislabelled = [], [], 0
    for number, (picture, shows, label, boxes) in enumerate(sample_pictures(per_class, seed=0)):
        path = folder / label / f"{shows}-{number % per_class + 1:04}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        picture.save(path, quality=90)
        images.append({"id": number, "file_name": os.path.relpath(path, truth.parent)})
        annotations += [{"image_id": number, "category_id": [*THINGS].index(shows), **_disc(box)} for box in boxes]
        mislabelled += label != shows
    categories = [{"id": number, "name": name} for number, name in enumerate(THINGS)]
    truth.write_text(json.dumps({"images": images, "annotations": annotations, "categories": categories}))
    return mislabelled


def _disc(box: Box) -> dict[str, Any]:
    side, angles = box[2] - box[0], np.linspace(0, 2 * np.pi, 24, endpoint=False)
    outline = box[:2] + side / 2 * (1 + np.column_stack([np.cos(angles), np.sin(angles)]))
    return {"bbox": [*box[:2], side, side], "segmentation": [outline.round(1).ravel().tolist()]}


def _places(rng: np.random.Generator) -> list[Box]:
    """A square somewhere in each quarter of the picture, in random order."""
    places = []
    for quarter in rng.permutation(4).tolist():
        side = int(rng.integers(70, 110))
        x = quarter % 2 * WIDTH // 2 + int(rng.integers(WIDTH // 2 - side))
        y = quarter // 2 * HEIGHT // 2 + int(rng.integers(HEIGHT // 2 - side))
        places.append((x, y, x + side, y + side))
    return places


def _photograph(name: str) -> Image.Image:
    with files("skimage").joinpath("data", name).open("rb") as file:
        return Image.open(file).convert("RGB")


def _view(photograph: Image.Image, rng: np.random.Generator) -> Image.Image:
    width = rng.uniform(0.5, 1) * min(photograph.width, photograph.height * WIDTH / HEIGHT)
    height = width * HEIGHT / WIDTH
    x, y = rng.uniform(0, photograph.width - width), rng.uniform(0, photograph.height - height)
    return photograph.resize((WIDTH, HEIGHT), box=(x, y, x + width, y + height))


def _paste(picture: Image.Image, thing: Image.Image, box: Box, rng: np.random.Generator) -> None:
    side = box[2] - box[0]
    thing = thing.resize((side, side)).rotate(rng.uniform(-25, 25), Image.Resampling.BILINEAR)
    if rng.random() < 0.5:
        thing = thing.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    thing = ImageEnhance.Color(ImageEnhance.Brightness(thing).enhance(rng.uniform(0.7, 1.2))).enhance(
        rng.uniform(0, 1.2)
    )
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).ellipse((1, 1, side - 2, side - 2), fill=255)
    picture.paste(thing, box[:2], mask.filter(ImageFilter.GaussianBlur(1)))
