"""The demo's pictures: one small thing, named by the label, somewhere on a cluttered background.

They are cut from sample photographs that scikit-image ships, all CC0 or in the public domain.
"""

from collections.abc import Iterator
from importlib.resources import files

import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFilter

WIDTH, HEIGHT = 320, 240

# The photograph, and the box around the thing in it.
THINGS = {
    "astronaut": ("astronaut.png", (130, 20, 320, 210)),
    "cat": ("chelsea.png", (100, 20, 380, 300)),
    "coffee": ("coffee.png", (130, 10, 450, 330)),
    "photographer": ("camera.png", (140, 50, 340, 250)),
    "rocket": ("rocket.jpg", (242, 110, 402, 270)),
}
BACKGROUNDS = ("brick.png", "grass.png", "gravel.png", "ihc.png", "moon.png", "hubble_deep_field.jpg")


def sample_pictures(per_class: int, seed: int) -> Iterator[tuple[str, Image.Image]]:
    """Yield each picture with its label."""
    rng = np.random.default_rng(seed)
    backgrounds = [_photograph(name) for name in BACKGROUNDS]
    for label, (name, box) in THINGS.items():
        thing = _photograph(name).crop(box)
        for _ in range(per_class):
            picture = _view(backgrounds[rng.integers(len(backgrounds))], rng)
            for _ in range(2):  # clutter, so that being pasted is no clue
                _paste(picture, _view(backgrounds[rng.integers(len(backgrounds))], rng), rng)
            _paste(picture, thing, rng)
            yield label, picture


def _photograph(name: str) -> Image.Image:
    with files("skimage").joinpath("data", name).open("rb") as file:
        return Image.open(file).convert("RGB")


def _view(photograph: Image.Image, rng: np.random.Generator) -> Image.Image:
    width = rng.uniform(0.5, 1) * min(photograph.width, photograph.height * WIDTH / HEIGHT)
    height = width * HEIGHT / WIDTH
    x, y = rng.uniform(0, photograph.width - width), rng.uniform(0, photograph.height - height)
    return photograph.resize((WIDTH, HEIGHT), box=(x, y, x + width, y + height))


def _paste(picture: Image.Image, thing: Image.Image, rng: np.random.Generator) -> None:
    side = int(rng.integers(70, 130))
    thing = thing.resize((side, side)).rotate(rng.uniform(-25, 25), Image.Resampling.BILINEAR)
    if rng.random() < 0.5:
        thing = thing.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
    thing = ImageEnhance.Color(ImageEnhance.Brightness(thing).enhance(rng.uniform(0.7, 1.2))).enhance(
        rng.uniform(0, 1.2)
    )
    mask = Image.new("L", (side, side))
    ImageDraw.Draw(mask).ellipse((4, 4, side - 4, side - 4), fill=255)
    corner = int(rng.integers(WIDTH - side)), int(rng.integers(HEIGHT - side))
    picture.paste(thing, corner, mask.filter(ImageFilter.GaussianBlur(2)))
