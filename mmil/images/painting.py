"""Drawing on photographs: the classes' colours, masks, and the glow of a heat map."""

import colorsys

import numpy as np
from PIL import Image, ImageFilter

Colour = tuple[int, int, int]


def class_colour(index: int) -> Colour:
    """Light enough for black text. Hues step by the golden angle, so that any first few lie far apart."""
    red, green, blue = (round(255 * each) for each in colorsys.hsv_to_rgb((0.52 + 0.381966 * index) % 1, 0.7, 1))
    return red, green, blue


def draw_mask(image: Image.Image, mask: np.ndarray, box: np.ndarray, colour: Colour, line: int = 1) -> None:
    """Tint a mask that is stretched over `box`, and draw its edge, unless it says no more than the box."""
    if mask.all():
        return
    x0, y0, x1, y1 = box.tolist()
    cells = Image.fromarray(mask.astype(np.uint8) * 255)
    core = inside = np.asarray(cells.resize((x1 - x0, y1 - y0), Image.Resampling.BOX)) > 0  # thin cracks stay
    for _ in range(line):
        wide = np.pad(core, 1)
        core = core & wide[2:, 1:-1] & wide[:-2, 1:-1] & wide[1:-1, 2:] & wide[1:-1, :-2]
    image.paste(colour, (x0, y0), Image.fromarray(np.where(core, 60, 255 * inside).astype(np.uint8)))


def heated(image: Image.Image, heat: np.ndarray) -> Image.Image:
    """The evidence keeps its light and takes on a warm glow; the rest goes dim."""
    smooth = Image.fromarray((255 * heat).astype(np.uint8)).filter(ImageFilter.GaussianBlur(1))
    level = np.asarray(smooth.resize(image.size, Image.Resampling.BICUBIC), np.float32)[..., None]
    level = np.minimum(1, 1.3 * level / level.max(initial=1))
    pixels = np.asarray(image, np.float32)
    dim, lit = 0.5 * pixels + (4, 8, 26), 0.72 * pixels + (92, 52, 0)
    return Image.fromarray(np.clip(dim + level * (lit - dim), 0, 255).astype(np.uint8))
