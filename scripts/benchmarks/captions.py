"""The joint model against its halves, where each image has one caption of its own among some of other images.

mmil extract VOC_FOLDER -o features.h5
python scripts/benchmarks/captions.py features.h5 CAPTIONS.csv

A seeded half of the images trains, and the other half is scored. Captions find their images by file name.
"""

import csv
import sys
import tempfile
from collections import defaultdict
from itertools import compress
from pathlib import Path

import numpy as np

import mmil
from mmil.evaluation.summary import units_of
from mmil.metrics.intervals import resampled
from mmil.metrics.ranking import weighted_average_precision
from mmil.stores.reading import Store

# The share of images whose own caption is swapped for another's, and how many captions of others each gets besides.
NOISE = {"clean": (0, 0), "+1": (0, 1), "+3": (0, 3), "+7": (0, 7), "half swapped": (0.5, 0), "all swapped": (1, 0)}

features, sentences = Path(sys.argv[1]), defaultdict(list)
with open(sys.argv[2], newline="") as file:
    for row in csv.DictReader(file):
        sentences[Path(row["image"]).name].append(row["caption"])
with Store(features) as store:
    catalog = store.catalog
tested = np.random.default_rng(0).permutation(len(catalog.bags)) % 2 == 1
labels = catalog.labels[tested]
unit = units_of(catalog.take(np.flatnonzero(tested)).bags, labels)


def captions(swapped, extra):
    """Each image's. Those of others come from its own half."""
    rng = np.random.default_rng(1)
    own = np.array([rng.choice(sentences[Path(name).name]) for name in catalog.names], object)
    for i in range(len(own)):
        others = rng.permutation(own[(tested == tested[i]) & (np.arange(len(own)) != i)])
        yield rng.permutation([others[-1] if rng.random() < swapped else own[i], *others[:extra]])


def write(path, *rows):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerows(rows)
    return path


def keywords_of(texts):
    names = [";".join(compress(catalog.classes, row > 0)) for row in catalog.labels]
    rows = [(bag, name, text) for bag, name, its in zip(catalog.names, names, texts, strict=True) for text in its]
    return mmil.crawl_keywords(write(folder / "t.csv", ("image", "label", "caption"), *rows), folder / "keywords.h5")


def trained(stores, name="model.h5", **options):
    return mmil.train_classifier(stores, folder / name, split=split, **options)


def scores(stores, model):
    table = mmil.predict(stores, folder / "predictions.csv", model=model)
    return np.loadtxt(table, delimiter=",", skiprows=1, usecols=2 + np.arange(labels.shape[1]))[tested]


def mean_ap(values, weights=None):
    weights = np.ones((len(labels), 1)) if weights is None else weights
    return 100 * np.mean([weighted_average_precision(*c, weights)[0] for c in zip(values.T, labels.T, strict=True)], 0)


def versus(ours, theirs):
    low, high = np.percentile(resampled(lambda w: mean_ap(ours, w) - mean_ap(theirs, w), unit), [2.5, 97.5])
    return f"{mean_ap(theirs)[0]:.2f}, less by {(mean_ap(ours) - mean_ap(theirs))[0]:+.2f} ({low:+.2f} to {high:+.2f})"


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / (top := Path(catalog.names[0]).parts[0])).symlink_to(Path(catalog.root, top))
    parts = zip(catalog.names, np.where(tested, "test", "train"), strict=True)
    split = write(folder / "split.csv", ("name", "split"), *parts)
    regions = scores(features, trained(features, labels_only=True))
    for title in sys.argv[3:] or NOISE:
        texts = [*captions(*NOISE[title])]
        keywords = keywords_of(texts)
        words, plain = (scores(keywords, trained(keywords, pooling=pooling)) for pooling in ("log", "none"))
        model = trained([features, keywords], "joint.h5", labels_only=True)
        joint = scores([features, keywords], model)
        print(f"{title}: joint {mean_ap(joint)[0]:.2f}")
        for rival, theirs in (("regions", regions), ("keywords", words), ("their average", (regions + words) / 2)):
            print(f"  {rival} {versus(joint, theirs)}")
        print(f"  keywords with no MIL layer, beside those with it: {versus(words, plain)}", flush=True)
        if title == "clean":
            halved = [its if i % 2 else [""] for i, its in enumerate(texts)]
            for change, given in (("half missing", halved), ("all swapped", [*captions(1, 0)])):
                changed = scores([features, keywords_of(given)], model)
                print(f"  {change} at prediction only: {mean_ap(changed)[0]:.2f}; regions {versus(changed, regions)}")
