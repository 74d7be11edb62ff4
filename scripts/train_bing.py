"""Learn the BING filter and its calibration that ship with mmil.

    python scripts/train_bing.py VOC_FOLDER

Only the boxes of the data set's training images are used.
"""

import sys
from pathlib import Path

import numpy as np
import scipy.sparse
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from mmil.data.voc import read_voc
from mmil.geometry.boxes import iou
from mmil.images.pictures import Picture
from mmil.regions import bing
from mmil.regions.settings import BING_WEIGHTS

catalog, rng = read_voc(Path(sys.argv[1])), np.random.default_rng(0)
images = []
for image in (bag.images[0] for bag in catalog.bags if bag.split == "train"):
    picture = Picture(Path(catalog.root, image.path).read_bytes())
    pixels = picture.resized((bing.SIDE, bing.SIDE))
    truth = np.array([thing.box for thing in image.objects]) / np.tile(picture.size, 2)
    images += [(pixels, truth), (pixels[:, ::-1].copy(), np.abs([1, 0, 1, 0] - truth[:, [2, 1, 0, 3]]))]

# The filter: the window of each shape that best fits each object, against random windows.
windows, is_object = [], []
for pixels, truth in images:
    for gradient in bing.normed_gradients(pixels):
        cells = np.array(gradient.shape[::-1])
        centred = np.clip(np.round((truth[:, :2] + truth[:, 2:]) / 2 * cells - 4), 0, cells - 8).astype(int)
        corners = np.vstack([centred, rng.integers(cells - 7)])
        fit = iou(np.hstack([corners, corners + 8]) / np.tile(cells, 2), truth).max(axis=1)
        wanted = np.append(fit[:-1] >= 0.6, fit[-1] < 0.5)
        windows += [gradient[y : y + 8, x : x + 8].ravel() for x, y in corners[wanted]]
        is_object += list(fit[wanted] >= 0.5)
weights = LinearSVC(C=1).fit(np.array(windows), is_object).coef_.reshape(8, 8).astype(np.float32)

# The calibration: log-odds of IoU >= 0.5, with a shared slope, and each shape's own slope and offset.
found = [(*bing.candidates(pixels, weights), truth) for pixels, truth in images[::2]]
matches = np.concatenate([iou(boxes, truth).max(axis=1) >= 0.5 for boxes, _, _, truth in found])
scores, shapes = (np.concatenate([each[i] for each in found]) for i in (1, 2))
one_hot = scipy.sparse.eye(len(bing.SHAPES), format="csr")[shapes]
design = scipy.sparse.hstack([one_hot, one_hot.multiply(scores[:, None]) / 4, scores[:, None]], format="csr")
model = LogisticRegression(solver="newton-cholesky").fit(design, matches)
offset, slope, shared = np.split(model.coef_[0], [len(bing.SHAPES), -1])
np.savez(BING_WEIGHTS, filter=weights, slope=slope / 4 + shared, offset=offset + model.intercept_)
