"""Each fast descriptor alone beside the literal recipe's, through the same chain on one split of 15 Scene.

python scripts/benchmarks/descriptors.py SCENE15_FOLDER BASELINE_paper_features.py CACHE.h5

The literal features take a quarter of an hour and 5 GB, so they are kept in CACHE.h5.
"""

import runpy
import sys
import tempfile
from pathlib import Path

import h5py
import numpy as np

import mmil

COLUMNS = {"hog": slice(0, 279), "lbp": slice(279, 801), "gist": slice(801, 1057), "sift": slice(1057, 1157)}
data, baseline, cache = map(Path, sys.argv[1:])


def fill_cache():
    literal, images = runpy.run_path(str(baseline)), sorted(data.glob("*/*.jpg"))
    words = literal["sift_vocabulary"]([literal["read"](str(path)) for path in images[:: len(images) // 20][:20]])
    with h5py.File(cache, "w") as file:
        for path in images:
            boxes, rows = literal["describe"](literal["read"](str(path)), words)
            file[f"{path.relative_to(data)}/boxes"] = boxes
            file[f"{path.relative_to(data)}/features"] = rows.astype(np.float16)


def swap_in_literal(features, columns):
    """Replace a store's rows by the literal ones, at unit length. Only images over 500 px have other boxes."""
    with h5py.File(features, "r+") as store, h5py.File(cache) as literal:
        bags = [literal[name] for name in store["bags/name"].asstr()]
        rows = [bag["features"][:, columns].astype(np.float32) for bag in bags]
        rows = [(x / np.maximum(np.linalg.norm(x, axis=1, keepdims=True), 1e-9)).astype(np.float16) for x in rows]
        store["bags/offsets"][:] = np.cumsum([0, *map(len, rows)])
        del store["instances"]
        store["instances/features"] = np.concatenate(rows)
        store["instances/boxes"] = np.concatenate([bag["boxes"][:] for bag in bags])
        store["instances/image"] = np.zeros(len(store["instances/boxes"]), np.int32)


def accuracy(name, literal):
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        features = mmil.extract(data, folder / "features.h5", features=name)
        if literal:
            swap_in_literal(features, COLUMNS[name])
        split = mmil.split(features, folder / "split.csv", per_class=100)
        codebook = mmil.learn_codebook(features, folder / "codebook.h5", split=split)
        encodings = mmil.encode(features, folder / "encodings.h5", codebook=codebook)
        model = mmil.train_classifier(encodings, folder / "model.h5")
        return 100 * mmil.evaluate(encodings, model=model)["mean_class_accuracy"]


if not cache.exists():
    fill_cache()
for name in COLUMNS:
    print(f"{name}: mmil {accuracy(name, False):.2f}, literal {accuracy(name, True):.2f}", flush=True)
