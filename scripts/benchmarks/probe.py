"""mmil beside what a user would otherwise build on the same features: a linear probe, and its class activation maps.

python scripts/benchmarks/probe.py RESULTS [--truth boxes.csv]

RESULTS is a folder that `mmil run` wrote. Both are trained and scored on the same images.

Labels: scikit-learn's logistic regression, with balanced classes, on the whole-image vector, the mean token or both.
That choice and C are made by cross-validation. Objects: the probe on the mean token scores every token (Zhou et al.,
CVPR 2016). The map is smoothed and cut at a share of its range, and each piece gets a box. The probe's C, the
smoothing, the cut and the pieces' scores are tuned on the true boxes of 200 training images, which mmil never sees.
"""

import argparse
from itertools import compress, product
from pathlib import Path

import cv2
import numpy as np
from sklearn.linear_model import LogisticRegression

from mmil.data import splits
from mmil.data.truth import with_truth
from mmil.evaluation import objects
from mmil.evaluation.classification import classification_figures
from mmil.evaluation.scoring import outcome_of, read_test_bags
from mmil.evaluation.summary import units_of
from mmil.geometry.masks import Objects
from mmil.metrics.merit import cross_validated_merit
from mmil.sources.instances import token_grids
from mmil.stores.reading import Store

# Each is C, and whether the features are standardised.
COSTS = [(0.001, True), (0.01, True), (0.1, True), (1, True), (10, True), (0.01, False), (1, False)]
MAP_COSTS = [(0.00001, True), (0.001, True), (0.1, True), (0.0001, False), (0.01, False), (1, False)]
BLURS, CUTS, BY_SIZE = (0, 1, 2), (0.4, 0.5, 0.6, 0.7, 0.8, 0.9), (0, 0.5)
TUNING_IMAGES, LIKELY, ZOOM = 200, 0.02, 3

parser = argparse.ArgumentParser()
parser.add_argument("results", type=Path)
parser.add_argument("--truth", type=Path)
given = parser.parse_args()
cv2.setNumThreads(1)

features = Store(given.results / "features.h5")
with Store(given.results / "predictions.h5") as predictions:
    items = read_test_bags(predictions, None, False, 1)[0]
    ours, test, history = outcome_of(predictions, items), np.array([*items]), predictions.header.history
    catalog = with_truth(predictions.catalog, given.truth, None, None)
assert catalog.names == features.catalog.names
train = np.flatnonzero([bag.digest in history.digests for bag in catalog.bags])
classes, member = catalog.classes, splits.strata(catalog.labels)
one_each = (member[train].sum(axis=1) == 1).all()
labels = 2 * member[:, member[train].any(axis=0)] - 1 if one_each else catalog.labels
mean_token = np.array([token_grids(features.read(i))[0].mean((0, 1), np.float32) for i in range(len(labels))])
vector = features.array("images/vector").astype(np.float32)


def fitted(x, rows, cost):
    """Weights (D, K) and biases (K,): of a softmax where each image has one label, else of each class by itself."""
    mean, spread = x[rows].mean(axis=0), x[rows].std(axis=0) ** cost[1]

    def fit(known, y):
        regression = LogisticRegression(alpha=1 / cost[0], class_weight="balanced", max_iter=300)
        return regression.fit((x[known] - mean) / spread, y)

    if one_each:
        fits = [fit(rows, labels[rows].argmax(axis=1))]
    else:
        fits = [fit(known := rows[column[rows] != 0], column[known]) for column in labels.T]
    weights = np.concatenate([each.coef_ for each in fits]).T / spread[:, None]
    return weights, np.concatenate([each.intercept_ for each in fits]) - mean @ weights


def scored(x, weights, bias):
    logits = x @ weights + bias
    return np.exp(logits - (np.logaddexp.reduce(logits, 1, keepdims=True) if one_each else np.logaddexp(0, logits)))


def out_of_fold(x, cost):
    scores = np.zeros(labels.shape)
    for number in range(fold.max() + 1):
        scores[train[fold == number]] = scored(x[train[fold == number]], *fitted(x, train[fold != number], cost))
    return scores


def maps_of(rows, all_weights):
    """For each of the weights and each image, the maps of the classes that are at all likely there."""
    maps = [[] for _ in all_weights]
    for row in rows:
        tokens = token_grids(features.read(row))[0].astype(np.float32)
        likely = np.flatnonzero(scores[row, : len(classes)] > LIKELY)
        for its, weights in zip(maps, all_weights, strict=True):
            its.append({c: tokens @ weights[:, c].astype(np.float32) for c in likely})
    return maps


def pieces_of(heat, blur, cut):
    """Boxes as shares of the image, and each one's peak and area beside the greatest."""
    heat = cv2.resize(cv2.GaussianBlur(heat, (0, 0), blur) if blur else heat, None, fx=ZOOM, fy=ZOOM)
    heat = (heat - heat.min()) / np.ptp(heat)
    count, numbered, stats, _ = cv2.connectedComponentsWithStats((above := heat >= cut).astype(np.uint8))
    np.maximum.at(peaks := np.zeros(count, np.float32), numbered[above], heat[above])
    corners = np.hstack([stats[1:, :2], stats[1:, :2] + stats[1:, 2:4]]) / np.tile(heat.shape[::-1], 2)
    return corners, peaks[1:], stats[1:, 4] / stats[1:, 4].max()


def found_in(rows, maps, blur, cut):
    """For each of BY_SIZE, each image's objects."""
    found = {by_size: [] for by_size in BY_SIZE}
    for row, its_maps in zip(rows, maps, strict=True):
        table = [np.zeros((0, 7))]
        for c, heat in its_maps.items():
            corners, peaks, areas = pieces_of(heat, blur, cut)
            boxes = corners * np.tile(catalog.bags[row].images[0].size, 2)
            table.append(np.column_stack([np.full(len(boxes), c), scores[row, c] * peaks, areas, boxes.round()]))
        table = np.concatenate(table)
        for by_size, each in found.items():
            ranks, none = table[:, 1] * table[:, 2] ** by_size, np.zeros(len(table), int)
            each.append(Objects(table[:, 0].astype(int), ranks, table[:, 3:], none, none > 0, [None] * len(table)))
    return found


def detection_scorer(rows):
    """As `mmil evaluate` works out detection mAP."""
    present = (list(compress(classes, catalog.labels[row] > 0)) for row in rows)
    bags = [
        objects.with_boxes_of_masks(catalog.bags[row], its, catalog.root)
        for row, its in zip(rows, present, strict=True)
    ]
    truths, known = objects.truths_of(bags, catalog.labels[rows], classes)
    return lambda found: objects.detection_map(truths, known, found)


def show(name, its_scores, decided, found):
    unit = units_of(ours.bags, catalog.labels[test])
    figures = classification_figures(its_scores, decided, catalog.labels[test], classes, catalog.negative_label, unit)
    shown = {
        key: (figures[key], *figures["intervals"][key]) for key in ("map", "mean_class_accuracy") if key in figures
    }
    detection = detection_scorer(test)(found)
    shown["detection_map"] = (detection.value, *detection.interval(unit))
    print(name, *("{} {:.1f} ({:.0f} to {:.0f})".format(key, *100 * np.array(each)) for key, each in shown.items()))


fold = splits.folds(catalog.labels[train], splits.units(catalog.take(train)), 3, np.random.default_rng(0))
inputs = {"the image's vector": vector, "the mean token": mean_token, "both": np.hstack([vector, mean_token])}
tried = {(name, cost): out_of_fold(x, cost) for name, x in inputs.items() for cost in COSTS}
name, cost = max(tried, key=lambda key: cross_validated_merit(tried[key][train], labels[train]))
scores = tried[name, cost]
scores[test] = scored(inputs[name][test], *fitted(inputs[name], train, cost))

tuning = np.sort(np.random.default_rng(0).permutation(train)[:TUNING_IMAGES])
weights, scorer, merits = [fitted(mean_token, train, each)[0] for each in MAP_COSTS], detection_scorer(tuning), {}
for (number, maps), blur, cut in product(enumerate(maps_of(tuning, weights)), BLURS, CUTS):
    for by_size, found in found_in(tuning, maps, blur, cut).items():
        merits[number, blur, cut, by_size] = scorer(found).value
number, blur, cut, by_size = max(merits, key=merits.get)
print(f"{len(train)} training and {len(test)} test images. Labels: {name}, (C, standardised) = {cost}.")
print(f"Maps: {MAP_COSTS[number]}, blur {blur}, cut {cut}, size to the power {by_size}.")

decided = scores[test] == scores[test].max(axis=1, keepdims=True) if one_each else scores[test] >= 0.5
found = found_in(test, maps_of(test, [weights[number]])[0], blur, cut)[by_size]
show("probe:", scores[test, : len(classes)], decided[:, : len(classes)], found)
show("mmil: ", ours.columns["scores"], ours.columns["decided"], ours.objects)
features.close()
