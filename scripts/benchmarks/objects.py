"""`mmil run` with default settings, scored on every object of the test images, and what true boxes add.

python scripts/benchmarks/objects.py DATA OUT [--truth boxes.csv] [--negative-label NAME] [--shares 0.1 1]

It then times `run` again with one label corrected. With --shares, it trains again with the true boxes of those shares
of the training images, drawn at random. A share that is given twice is drawn twice.
"""

import argparse
import csv
import json
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
from measuring import timed

import mmil
from mmil.data.truth import with_truth
from mmil.images.pictures import Picture
from mmil.stores.reading import Store

parser = argparse.ArgumentParser()
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--truth", type=Path)
parser.add_argument("--negative-label")
parser.add_argument("--shares", type=float, nargs="*", default=[])
given = parser.parse_args()
features = given.out / "features.h5"


def show(title, result):
    names = [name for name in ("detection_map", "dice", "corloc", "map", "mean_class_accuracy") if name in result]
    cells = [
        "{} {:.2f} ({:.0f} to {:.0f})".format(n, *100 * np.array([result[n], *result["intervals"][n]])) for n in names
    ]
    print(f"{title}: {', '.join(cells)}", flush=True)


def boxes_of(share, draw):
    with Store(features) as store:
        catalog = with_truth(store.catalog, given.truth, None, None)
    training = [bag for bag in catalog.bags if bag.split == "train"]
    chosen = np.random.default_rng(draw).permutation(len(training))[: round(share * len(training))]
    images = [image for index in chosen for image in training[index].images]
    with (path := given.out.with_suffix(".csv")).open("w", newline="") as file:
        rows = [(image.path, one.label, *one.box) for image in images for one in image.objects if not one.difficult]
        csv.writer(file).writerows([("image", "label", "x0", "y0", "x1", "y1"), *rows])
    return path


def prediction_over_backbone():
    """The processor's time for `model.predict`, less decoding, over that for the features alone."""
    model = mmil.load(given.out / "model.h5")
    with Store(features) as store:
        paths = [Path(store.catalog.root, path) for path in store.catalog.paths[:: len(store.catalog.paths) // 20]]
    seconds = np.zeros(2)
    for number, path in enumerate([paths[0], *paths]):
        picture = Picture.of(path)
        pixels, ticks = picture.resized(picture.size), [time.process_time()]
        with model.inputs.given([pixels], None, {}, 1) as bags:
            bags.read(0)
        ticks.append(time.process_time())
        model.predict([pixels])
        seconds += np.diff([*ticks, time.process_time()]) * (number > 0)
    return seconds[1] / seconds[0]


def run_corrected():
    """In a folder of its own that has the same features."""
    with Store(features) as store, tempfile.TemporaryDirectory(dir=given.out.parent) as folder:
        name = next(bag.name for bag in store.catalog.bags if bag.split == "train")
        (table := Path(folder, "corrections.csv")).write_text(f"name,action,label\n{name},changed,\n")
        again = shutil.copytree(given.out, Path(folder, "results"))
        return timed("-m", "mmil", "run", given.data, "-o", again, "--corrections", table, *options).seconds


options = [
    *["--truth", given.truth] * bool(given.truth),
    *["--negative-label", given.negative_label] * bool(given.negative_label),
]
ran = timed("-m", "mmil", "run", given.data, "-o", given.out, "--json", *options)
show(f"image labels alone, in {ran.seconds:.0f} s", json.loads(ran.output))
print(f"a prediction takes {prediction_over_backbone():.2f}x the time of its features", flush=True)
print(f"with a correction, the same run takes {run_corrected():.0f} s", flush=True)
for number, share in enumerate(given.shares):
    boxes = boxes_of(share, draw=given.shares[:number].count(share))
    model = mmil.train_classifier(features, given.out.with_suffix(".h5"), true_boxes=boxes)
    show(f"true boxes on {share:.0%}", mmil.evaluate(features, model=model, truth=given.truth))
