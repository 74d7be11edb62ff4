"""A report of many bags: the time to make it, its size, and how soon Chromium shows it and answers.

    python scripts/benchmarks/page.py [BAGS] [CLASSES]

The predictions are made up: 100,000 bags of 20 classes by default, a fifth of them test bags, each with random scores,
a heat map, and two objects with masks. Their files are the demo's pictures, enlarged to 640 x 480.
"""

import hashlib
import shutil
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import mmil_afresh
from playwright.sync_api import sync_playwright

from mmil.compute.digests import digest_of
from mmil.data.catalog import Bag, Catalog, Image
from mmil.data.samples import sample_pictures
from mmil.geometry.masks import Objects
from mmil.stores.contents import Header
from mmil.stores.writing import Writer

SIZE = 640, 480
ACTIONS = {
    "all mistakes": "view=images&show=mistakes",
    "search": "view=images&filter=123",
    "order by score": "view=images&sort=high",
    "order by name": "view=images&sort=name",
    "a threshold": "view=threshold&t:class0=0.2",
}


def made_up(folder: Path, count: int, classes: int) -> Path:
    """Each file ends in its own number, so that no two have one digest."""
    rng, photos = np.random.default_rng(0), []
    for picture, *_ in sample_pictures(8, seed=0):
        picture.resize(SIZE).save(folder / "photo.jpg", quality=40)
        photos.append((folder / "photo.jpg").read_bytes())
    true = rng.integers(classes, size=count)
    logits = rng.normal(size=(count, classes)) + 3 * np.eye(classes)[true]
    scores = np.exp(logits) / np.exp(logits).sum(axis=1, keepdims=True)
    down, across = np.mgrid[-1:1:32j, -1:1:32j]
    writer, bags = Writer(folder / "predictions.h5", "predictions"), []
    for index in range(count):
        name = f"site{index % 100}/{hashlib.md5(b'%d' % index).hexdigest()[:16]}.jpg"
        content, split = photos[index % len(photos)] + b"%d" % index, "train" if index % 5 else "test"
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_bytes(content)
        digest, best = digest_of(content), scores[index].argmax()
        bags.append(Bag(name, (Image(name, digest=digest, size=SIZE),), split=split, digest=digest))
        distance = np.hypot(down - rng.uniform(-0.5, 0.5), across - rng.uniform(-0.5, 0.5))
        boxes = np.hstack([rng.integers(200, size=(2, 2)), rng.integers(240, 480, size=(2, 2))])
        masks = [distance < 0.8, distance < 0.6]
        rows = Objects(np.array([best] * 2), rng.random(2), boxes, np.zeros(2), np.ones(2, bool), masks).rows()
        rows |= {"bags/scores": scores[[index]], "bags/predicted": np.eye(classes, dtype=np.int8)[[best]]}
        rows["bags/held_out"] = np.array([split == "train"], np.int8)
        writer.append(rows | {"images/heat": (255 * np.exp(-4 * distance**2)).astype(np.uint8)[None]})
    labels = 2 * np.eye(classes, dtype=np.int8)[true] - 1
    settings = {"classes": classes, "use_labels": False, "at_most_one": True, "thresholds": [0.5] * classes}
    catalog = Catalog(str(folder), [f"class{c}" for c in range(classes)], bags, labels)
    writer.finish(Header("predictions", {"predict": settings}), catalog)
    return folder / "predictions.h5"


def use(page_path: Path) -> None:
    """Medians of five, each in a new profile, until the next frame. The CPU's seconds are the page's main thread's."""
    seconds: dict[str, list[np.ndarray]] = {name: [] for name in ("open", *ACTIONS)}

    def clocks(session) -> np.ndarray:
        metrics = {each["name"]: each["value"] for each in session.send("Performance.getMetrics")["metrics"]}
        return np.array([time.perf_counter(), metrics["TaskDuration"]])

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for _ in range(5):
            page = browser.new_page()
            session = page.context.new_cdp_session(page)
            session.send("Performance.enable", {"timeDomain": "threadTicks"})
            page.wait_for_timeout(1000)  # a new profile is busy at first
            for name, taken in seconds.items():
                start = clocks(session)
                page.goto(f"{page_path.as_uri()}#{ACTIONS.get(name, '')}")
                page.wait_for_selector("body[data-ready]", state="attached")
                page.evaluate("() => new Promise(done => requestAnimationFrame(() => setTimeout(done)))")
                taken.append(clocks(session) - start)
            page.close()
    for name, taken in seconds.items():
        print("{}: {:.2f} s ({:.2f} s of CPU)".format(name, *np.median(taken, axis=0)))


if __name__ == "__main__":
    count, classes = [*map(int, sys.argv[1:]), *(100_000, 20)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as name:
        out = Path(name, "report.html")
        run = mmil_afresh("report", made_up(Path(name), count, classes), out=out)
        print(f"report: {run.seconds:.1f} s ({run.processor_seconds:.1f} s of CPU), {run.peak_gb:.2f} GB of memory")
        print(f"the page: {out.stat().st_size / 1e6:.1f} MB", flush=True)
        use(out)
