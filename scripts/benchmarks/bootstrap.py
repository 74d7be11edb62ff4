"""The precision and recall of pre-annotations: a VOC folder's training images, exported with --use-labels.

python scripts/benchmarks/bootstrap.py VOC_FOLDER [--features features.h5] [--model model.h5]

The model learns from image labels alone. A box is right at IoU >= 0.5 with an object of its class that no better box
has taken, and difficult objects count neither way.
"""

import argparse
import json
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np

import mmil
from mmil.data.datasets import read_data
from mmil.evaluation.objects import TrueObjects, match

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("--features", type=Path, help="its features, if they are extracted already")
parser.add_argument("--model", type=Path, help="a model of its training images, if there is one")
given = parser.parse_args()

truth = defaultdict(list)  # by image and class
trained = [image for bag in read_data(given.data, {}).bags if bag.split == "train" for image in bag.images]
for image in trained:
    for thing in image.objects:
        truth[image.path, thing.label].append(thing)
paths, wanted = {image.path for image in trained}, sum(not t.difficult for things in truth.values() for t in things)


def score(exported):
    files = {image["id"]: image["file_name"] for image in exported["images"]}
    names = {category["id"]: category["name"] for category in exported["categories"]}
    found, verdicts = defaultdict(list), Counter()
    for each in exported["annotations"]:  # each image's best first
        x, y, width, height = each["bbox"]
        if files[each["image_id"]] in paths:
            found[files[each["image_id"]], names[each["category_id"]]].append((x, y, x + width, y + height))
    for key, boxes in found.items():
        true = TrueObjects(np.array([t.box for t in truth[key]]), np.array([t.difficult for t in truth[key]]))
        verdicts.update(match(np.array(boxes), true).tolist() if truth[key] else [-1] * len(boxes))
    right, claimed = verdicts[1], verdicts[1] + verdicts[-1]
    return f"{claimed} boxes, precision {right / claimed:.1%}, recall {right / wanted:.1%}"


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    features = given.features or mmil.extract(given.data, folder / "features.h5")
    model = given.model or mmil.train_classifier(features, folder / "model.h5")
    store = mmil.predict(features, folder / "predictions.h5", model=model, use_labels=True)
    print(f"{len(trained)} training images with {wanted} objects")
    for least in (None, 0.5, 0.1):
        exported = json.loads(mmil.export(store, folder / "boxes.json", format="coco", least_score=least).read_text())
        print(f"{f'--least-score {least}' if least else 'default'}: {score(exported)}", flush=True)
