"""Draw docs/objects.jpg and docs/ideas.jpg, on photos that scikit-image ships, or docs/report.jpg.

Usage: python scripts/draw_figures.py MODEL.h5, with a model that `mmil run` trained on PASCAL VOC's labels.
       python scripts/draw_figures.py mmil-demo/report.html, which needs Chromium.
"""

import shutil
import sys
import tempfile
from importlib.resources import files
from pathlib import Path

from matplotlib import get_data_path
from PIL import Image, ImageDraw, ImageFont

import mmil
from mmil.images.painting import heated

DOCS = Path(__file__).resolve().parents[1] / "docs"
PHOTOS = {"cat.png": "chelsea.png", "photographer.png": "camera.png"}
TOKENS = 32 * 32
FONT = ImageFont.truetype(Path(get_data_path(), "fonts/ttf/DejaVuSans.ttf"), 18)


def in_a_row(panels, path, height=320, gap=12, caption=32):
    """Save (title, image) pairs side by side."""
    panels = [(title, image.resize((image.width * height // image.height, height))) for title, image in panels]
    figure = Image.new("RGB", (sum(image.width + gap for _, image in panels) - gap, height + caption), "white")
    left = 0
    for title, image in panels:
        figure.paste(image, (left, caption))
        ImageDraw.Draw(figure).text((left, 4), title, "black", FONT)
        left += image.width + gap
    figure.save(path, quality=85)


def with_grid(photo):
    photo = photo.copy()
    for line in range(0, max(photo.size), round((photo.width * photo.height / TOKENS) ** 0.5)):
        ImageDraw.Draw(photo).line([(line, 0), (line, photo.height)], "white")
        ImageDraw.Draw(photo).line([(0, line), (photo.width, line)], "white")
    return photo


def main(model, work):
    (work / "photos").mkdir()
    for name, source in PHOTOS.items():
        shutil.copy(files("skimage") / "data" / source, work / "photos" / name)
    found = mmil.predict(work / "photos", work / "found.h5", model=model)
    mmil.export(found, work / "drawn", format="overlays", no_heat=True, side=640)
    for row in mmil.dump(found, table="objects"):
        print(*row, sep=",")
    photo = {name: Image.open(work / "photos" / name).convert("RGB") for name in PHOTOS}
    drawn = {name: Image.open(work / "drawn" / f"{name}.jpg") for name in PHOTOS}
    pairs = [(("in", photo[name]), ("out", drawn[name])) for name in PHOTOS]
    in_a_row([panel for pair in pairs for panel in pair], DOCS / "objects.jpg")

    photo, drawn = photo["cat.png"], drawn["cat.png"]
    heat = mmil.load(model).predict([photo])[0].heat_map("cat")
    steps = [("a bag", photo), ("its instances", with_grid(photo)), ("their scores", heated(photo.copy(), heat))]
    in_a_row([*steps, ("the object", drawn)], DOCS / "ideas.jpg", height=240)


def draw_report(report, work):
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, panels = browser.new_page(viewport={"width": 1100, "height": 760}), []
        for title, view in (("the summary", ""), ("a wrong label, opened", "#view=images&show=suspects")):
            page.goto(Path(report).resolve().as_uri() + view)
            if view:
                page.click("#gallery .card")
            page.wait_for_timeout(1000)
            page.screenshot(path=work / f"{len(panels)}.png")
            panels.append((title, Image.open(work / f"{len(panels)}.png")))
    in_a_row(panels, DOCS / "report.jpg", height=560)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        (draw_report if sys.argv[1].endswith(".html") else main)(sys.argv[1], Path(folder))
