"""15 Scene's mean class accuracy on each split's test images, and on those of them that no setting was chosen on.

python scripts/benchmarks/scene15_unseen.py features.h5 network|svm|mmdl SEED...

Settings were chosen on the training images of the split of seed 0.
"""

import csv
import sys
import tempfile
from pathlib import Path

import numpy as np

import mmil
from mmil.stores.reading import Store


def column(table, name):
    with open(table, newline="") as file:
        values = {row["name"]: row[name] for row in csv.DictReader(file)}
    return np.array([values.get(bag, "") for bag in catalog.names])


features, learner, rows = Path(sys.argv[1]), sys.argv[2], []
with Store(features) as store:
    catalog = store.catalog
truth = np.array(catalog.classes)[catalog.labels.argmax(axis=1)]
with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    unseen = column(mmil.split(features, folder / "split.csv", per_class=100, seed=0), "split") == "test"
    for seed in map(int, sys.argv[3:]):
        split, store = mmil.split(features, folder / "split.csv", per_class=100, seed=seed), features
        options = {"labels_only": True} if learner == "network" else {"classifier": "svm"}
        if learner == "mmdl":
            codebook = mmil.learn_codebook(features, folder / "codebook.h5", split=split, seed=seed)
            store = mmil.encode(features, folder / "encodings.h5", codebook=codebook)
        model = mmil.train_classifier(store, folder / "model.h5", split=split, seed=seed, **options)
        right = column(mmil.predict(store, folder / "predictions.csv", model=model), "label") == truth
        tested = column(split, "split") == "test"
        subsets = tested, tested & unseen
        rows.append([100 * np.mean([right[bags & (truth == c)].mean() for c in catalog.classes]) for bags in subsets])
        print(f"seed {seed}: {rows[-1][0]:.2f}; on the {subsets[1].sum()} unseen, {rows[-1][1]:.2f}", flush=True)
print(f"means {np.mean(rows, axis=0).round(2)}, deviations {np.std(rows, axis=0, ddof=len(rows) > 1).round(2)}")
