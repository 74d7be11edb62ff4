"""How well a model of the first ten scene classes marks the other five, and another data set, as unfamiliar.

python scripts/benchmarks/unfamiliar.py SCENE15 OTHER [--train N,N,...]

Each is DATA, or its features from `mmil extract`. The last 30% of each class test.
"""

import argparse
import csv
import tempfile
from pathlib import Path

import h5py
import numpy as np
from PIL import Image
from sklearn.metrics import roc_auc_score

import mmil

KNOWN, TESTED = 10, 0.3

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("scenes", type=Path)
parser.add_argument("other", type=Path)
parser.add_argument("--train", default="70", help="training images a class")
given = parser.parse_args()

with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / "black").mkdir()
    Image.new("RGB", (256, 256)).save(folder / "black/black.png")
    scenes = given.scenes if given.scenes.is_file() else mmil.extract(given.scenes, folder / "features.h5")
    with h5py.File(scenes) as file:
        names = file["bags/name"].asstr()[:]
    _, kind, sizes = np.unique([name.split("/")[0] for name in names], return_inverse=True, return_counts=True)
    rank = np.array([(kind[:i] == kind[i]).sum() for i in range(len(kind))])
    known, tested = kind < KNOWN, rank >= (1 - TESTED) * sizes[kind]

    def novelty(data, model):
        with h5py.File(mmil.predict(data, folder / "predictions.h5", model=model)) as file:
            return file["bags/novelty"][:]

    for each in map(int, given.train.split(",")):
        trained = names[known & ~tested & (rank < each)]
        with (split := folder / "split.csv").open("w", newline="") as file:
            csv.writer(file).writerows([("name", "split"), *((name, "train") for name in trained)])
        # Novelty depends on the features alone, so the shortest training will do.
        model = mmil.train_classifier(scenes, folder / "model.h5", split=split, labels_only=True, epochs=1)
        found = novelty(scenes, model)
        parts = {"own": found[known & tested], "new classes": found[~known]}
        parts |= {"other data": novelty(given.other, model), "black": novelty(folder / "black", model)}
        auroc = roc_auc_score(~known[scored := tested | ~known], found[scored])
        marks = ", ".join(f"{name} {(values > 1).sum()} of {len(values)}" for name, values in parts.items())
        print(f"{each} a class: AUROC {auroc:.3f}; marked: {marks}", flush=True)
