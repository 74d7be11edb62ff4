"""The joint model against its halves, where each image has one caption of its own among some of other images.

mmil extract VOC_FOLDER -o features.h5
python scripts/benchmarks/captions.py features.h5 CAPTIONS.csv [NOISE]...

Each seeded half of the images trains once, and the other is scored. Captions find their images by file name.
"""

import csv
import sys
import tempfile
from collections import defaultdict
from itertools import compress
from pathlib import Path

import numpy as np
from paired import Paired, scores_of

import mmil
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
halves = np.array([tested, ~tested])
paired = Paired(catalog, halves)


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


def trained(stores, name, **options):
    """A model for each half."""
    return [mmil.train_classifier(stores, split.with_suffix(f".{name}.h5"), split=split, **options) for split in splits]


def scores(stores, models):
    return np.array([scores_of(stores, model) for model in models])


with tempfile.TemporaryDirectory() as name:
    folder = Path(name)
    (folder / (top := Path(catalog.names[0]).parts[0])).symlink_to(Path(catalog.root, top))
    splits = [
        write(folder / f"{i}.csv", ("name", "split"), *zip(catalog.names, np.where(half, "test", "train"), strict=True))
        for i, half in enumerate(halves)
    ]
    regions = scores([features], trained([features], "regions", labels_only=True))
    for title in sys.argv[3:] or NOISE:
        texts = [*captions(*NOISE[title])]
        keywords = keywords_of(texts)
        words, plain = (scores([keywords], trained([keywords], layer, pooling=layer)) for layer in ("log", "none"))
        models = trained([features, keywords], "joint", labels_only=True)
        paired.show_joint(title, scores([features, keywords], models), regions, words)
        print(f"  keywords with no MIL layer, beside those with it: {paired.versus(words, plain)}", flush=True)
        if title == "clean":
            halved = [its if i % 2 else [""] for i, its in enumerate(texts)]
            for change, given in (("half missing", halved), ("all swapped", [*captions(1, 0)])):
                changed = scores([features, keywords_of(given)], models)
                print(f"  {change} at prediction only: regions {paired.versus(changed, regions)}", flush=True)
