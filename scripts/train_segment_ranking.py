"""Learn the ranking of `propose --method segments` that ships with mmil.

    mmil extract VOC_FOLDER --features dinov2-small -o features.h5
    python scripts/train_segment_ranking.py features.h5

Only the boxes of the data set's training images are used.
"""

import sys
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

from mmil.regions import segments
from mmil.regions.boxes import iou
from mmil.regions.settings import SEGMENT_WEIGHTS
from mmil.stores.reading import Store

rng, rows, is_object = np.random.default_rng(0), [], []
with Store(Path(sys.argv[1]), "features") as store:
    for index, bag in enumerate(store.catalog.bags):
        if bag.split == "train":
            boxes, cues = segments.candidates(store.column("instances/features", index))
            truth = np.array([thing.box for thing in bag.images[0].objects]) / np.tile(bag.images[0].size, 2)
            fits = iou(boxes, truth).max(axis=1) > 0.6
            kept = fits | (rng.random(len(fits)) < 0.15)
            rows.append(cues[kept])
            is_object.append(fits[kept])
cues = np.concatenate(rows)
mean, deviation = cues.mean(axis=0), cues.std(axis=0)
model = MLPClassifier(32, batch_size=512, learning_rate_init=3e-3, early_stopping=True, max_iter=40, random_state=0)
model.fit((cues - mean) / deviation, np.concatenate(is_object))
first = model.coefs_[0] / deviation[:, None]
np.savez(SEGMENT_WEIGHTS, first=first, bias=model.intercepts_[0] - mean @ first, second=model.coefs_[1][:, 0])
