"""Learn the adjustment and ranking of `propose --method segments` that ship with mmil.

    mmil extract VOC_FOLDER --features dinov2-small -o features.h5
    python scripts/train_segment_ranking.py features.h5

Only the boxes of the data set's training images are used.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier, MLPRegressor

from mmil.geometry.boxes import iou
from mmil.regions import segments
from mmil.regions.settings import SEGMENT_WEIGHTS
from mmil.sources.instances import token_grids
from mmil.stores.reading import Store

rng, images = np.random.default_rng(0), []
with Store(Path(sys.argv[1]), "features") as store:
    for index, bag in enumerate(store.catalog.bags):
        truth = [thing.box for thing in bag.images[0].objects if not thing.difficult]
        if bag.split == "train" and truth:
            boxes, cues = segments.candidates(token_grids(store.read(index))[0])
            images.append((boxes, cues.astype(np.float32), np.array(truth) / np.tile(bag.images[0].size, 2)))
sample = np.concatenate([cues[::9] for _, cues, _ in images])
mean, deviation = sample.mean(axis=0), sample.std(axis=0)
images = [(boxes, (cues - mean) / deviation, truth) for boxes, cues, truth in images]
options = {
    "batch_size": 512,
    "learning_rate_init": 3e-3,
    "max_iter": 20,
    "tol": 1e-3,
    "n_iter_no_change": 3,
    "random_state": 0,
}

examples = []
for boxes, cues, truth in images:
    overlaps = iou(boxes, truth)
    moves = (truth[overlaps.argmax(axis=1)] - boxes) / np.tile(boxes[:, 2:] - boxes[:, :2], 2)
    near = overlaps.max(axis=1) > 0.35
    examples.append((cues[near], moves[near].astype(np.float32)))
move = MLPRegressor(hidden_layer_sizes=64, **options).fit(*map(np.concatenate, zip(*examples, strict=True)))

examples = []
for boxes, cues, truth in images:
    fits = iou(segments.nudged(boxes, move.predict(cues)), truth).max(axis=1) > 0.55
    kept = fits | (rng.random(len(fits)) < 0.1)
    examples.append((cues[kept], fits[kept]))
rank = MLPClassifier(hidden_layer_sizes=32, **options).fit(*map(np.concatenate, zip(*examples, strict=True)))

arrays = {}
for name, network in (("move", move), ("rank", rank)):
    first = network.coefs_[0] / deviation[:, None]
    layers = first, network.intercepts_[0] - mean @ first, network.coefs_[1], network.intercepts_[1]
    arrays |= {f"{name}{i}": values for i, values in enumerate(layers)}
np.savez(SEGMENT_WEIGHTS, **arrays)
