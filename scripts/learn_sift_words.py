"""Learn the 100 SIFT words that ship with mmil.

    python scripts/learn_sift_words.py VOC_FOLDER

They come from the first 300 images of VOC2007's train list, which no benchmark scores.
"""

import sys
from pathlib import Path

import numpy as np
from PIL import Image
from sklearn.cluster import KMeans

from mmil.features.paper import sift
from mmil.features.paper.layer import Layer
from mmil.features.settings import SIFT_WORDS

voc = Path(sys.argv[1])
rng = np.random.default_rng(0)
sample = []
for name in (voc / "ImageSets/Main/train.txt").read_text().split()[:300]:
    image = Image.open(voc / f"JPEGImages/{name}.jpg").convert("F")
    for shrink in (1, 2, 3):
        layer = Layer(np.asarray(image.reduce(shrink)) / 255, None, (), ())
        sample.append(rng.choice(sift.descriptors(layer), 120))
words = KMeans(sift.WORDS, n_init=1, random_state=0).fit(np.concatenate(sample)).cluster_centers_
np.save(SIFT_WORDS, words.astype(np.float16))
